#include "cli/filter.h"

#include <stdio.h>
#include <time.h>

#include "os/clock.h"
#include "util/number.h"
#include "util/text.h"

#define EPOCH_YEAR 70 /* 1970, as struct tm counts */
/* A smaller number is more likely to be a duration whose unit was forgotten. */
#define MIN_TIME_NS ((int64_t)(365 * DAY))

/* Reads what may follow the seconds: a fraction, and Z or an offset such as +01:00. */
static bool parse_fraction_and_zone(const char *rest, __int128 *time)
{
	struct tm zone = { 0 };

	if (*rest == '.') {
		rest++;
		for (uint64_t scale = SECOND / 10; *rest >= '0' && *rest <= '9'; scale /= 10)
			*time += (*rest++ - '0') * scale;
	}
	if (*rest)
		rest = strptime(rest, "%z", &zone);
	*time -= (__int128)zone.tm_gmtoff * SECOND;
	return rest && !*rest;
}

static bool parse_clock_time(const char *text, uint64_t start, uint64_t *time)
{
	static const char *const formats[] = { "%Y-%m-%dT%T", "%Y-%m-%d %T", "%Y-%m-%dT%R",
					       "%Y-%m-%d %R", "%Y-%m-%d",    "%T",
					       "%R" };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct tm parts = { .tm_year = EPOCH_YEAR, .tm_mday = 1 };
		const char *rest = strptime(text, formats[i], &parts);
		const int day = parts.tm_mday;
		__int128 exact; /* a date can be outside the range of a time_ns */

		if (!rest)
			continue;
		exact = (__int128)timegm(&parts) * SECOND;
		/* timegm moves a day that its month does not have into the next. */
		if (parts.tm_mday != day || !parse_fraction_and_zone(rest, &exact))
			return false;
		/* A time of day is the nearest to the start, so a trace can run past midnight. */
		if (formats[i][1] != 'Y')
			exact += (start + DAY / 2 - exact) / DAY * DAY;
		*time = exact < 0 ? 0 : exact > UINT64_MAX ? UINT64_MAX : (uint64_t)exact;
		return true;
	}
	return false;
}

static int parse_time(const char *flag, const char *text, uint64_t start, uint64_t *time,
		      struct error *error)
{
	int64_t nanoseconds;

	if (!text || parse_clock_time(text, start, time))
		return 0;
	if (number_parse_duration(text + (*text == '+'), time))
		*time += start;
	else if (number_parse(text, MIN_TIME_NS, INT64_MAX, &nanoseconds))
		*time = nanoseconds;
	else
		return error_set(
			error, -EINVAL,
			"%s %s is not a time; give 1.5s after the first record, 09:30:05.120 in UTC, 2026-12-25T09:30:05Z, or a time_ns",
			flag, text);
	return 0;
}

static void parse_threads(struct record_filter *filter)
{
	char *list = string_copy(filter->threads), *rest = list;
	int64_t tid;

	for (char *item; (item = strsep(&rest, ","));) {
		item = text_trim(item);
		vector_push(&filter->thread_patterns, number_parse(item, 0, INT32_MAX, &tid)
							      ? string_format("%d", (int)tid)
							      : string_copy(item));
	}
	free(list);
}

int record_filter_prepare(struct record_filter *filter, uint64_t start, struct error *error)
{
	int result = parse_time("--since", filter->since, start, &filter->first_time, error);

	filter->last_time = UINT64_MAX;
	parse_threads(filter);
	if (!result)
		result = parse_time("--until", filter->until, start, &filter->last_time, error);
	if (!result && filter->only)
		result = selectors_parse(&(struct syntax){ filter->only, error },
					 piece_of(filter->only), &filter->selectors);
	return result;
}

static bool is_wanted_thread(const struct record_filter *filter, const struct thread *thread)
{
	char tid[sizeof("4294967295")];

	snprintf(tid, sizeof(tid), "%u", thread->tid);
	vector_for_each(pattern, &filter->thread_patterns) {
		if (strcmp(*pattern, tid) == 0 || text_matches(*pattern, thread->name))
			return true;
	}
	return false;
}

static bool is_removed(const selector_vector *selectors, const struct tracepoint *tracepoint)
{
	vector_for_each(selector, selectors) {
		if (selector->removes && selector_matches(selector, tracepoint))
			return true;
	}
	return false;
}

enum choice record_filter_choose(const struct record_filter *filter, const struct record *record)
{
	const bool is_hit = record->kind == RECORD_HIT;

	if (record_wall_time(record) < filter->first_time ||
	    record_wall_time(record) > filter->last_time ||
	    ((is_hit || record->activity) && filter->threads &&
	     !is_wanted_thread(filter, record->thread)))
		return OUT_OF_RANGE;
	if (!is_hit || !filter->selectors.count ||
	    selectors_match(&filter->selectors, record->site->tracepoint))
		return CHOSEN;
	return is_removed(&filter->selectors, record->site->tracepoint) ? REMOVED : NOT_CHOSEN;
}

void record_filter_free(struct record_filter *filter)
{
	string_vector_free(&filter->thread_patterns);
	vector_free(&filter->selectors);
}
