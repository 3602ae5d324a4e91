/* Which spans got slower or faster between two traces, and in which kind of time. */
#include "analysis/comparison.h"
#include "report/columns.h"
#include "report/report.h"
#include "util/text.h"

#define KIND_COUNT 4U
#define MAX_UNKNOWN_DIVISOR 10

struct diff_view {
	struct view view;
	struct span_sink sink;
};

static const char *const verdicts[] = {
	[VERDICT_SLOWER] = "slower", [VERDICT_FASTER] = "faster",   [VERDICT_NEW] = "new",
	[VERDICT_GONE] = "gone",     [VERDICT_TOO_FEW] = "too few", [VERDICT_SAME] = "same",
};

static const char *const kinds[KIND_COUNT] = { "running", "runnable", "blocked", "queued" };

/* For the mean span. Returns false unless nearly all of the time is known in both traces. */
static bool find_changes(const struct compared_name *name, double changes[KIND_COUNT])
{
	const struct span_sample *before = &name->before, *after = &name->after;
	const struct time_split *from = &before->split, *to = &after->split;

	changes[0] = sample_mean(after, to->running) - sample_mean(before, from->running);
	changes[1] = sample_mean(after, to->runnable) - sample_mean(before, from->runnable);
	changes[2] = sample_mean(after, to->blocked) - sample_mean(before, from->blocked);
	changes[3] = sample_mean(after, to->queued) - sample_mean(before, from->queued);
	return from->unknown < before->durations.sum / MAX_UNKNOWN_DIVISOR &&
	       to->unknown < after->durations.sum / MAX_UNKNOWN_DIVISOR;
}

static bool has_changed(const struct compared_name *name)
{
	return name->verdict == VERDICT_SLOWER || name->verdict == VERDICT_FASTER;
}

/* The kind of time that did most to make it slower or faster, or NULL. */
static const char *main_kind(const struct compared_name *name)
{
	const double sign = name->verdict == VERDICT_SLOWER ? 1 : -1;
	double changes[KIND_COUNT];
	size_t most = 0;

	if (!has_changed(name) || !find_changes(name, changes))
		return NULL;
	for (size_t i = 1; i < KIND_COUNT; i++)
		most = sign * changes[i] > sign * changes[most] ? i : most;
	return kinds[most];
}

static double mean_of(const struct span_sample *sample)
{
	return sample_mean(sample, sample->durations.sum);
}

static void add_line(struct buffer *out, const struct compared_name *name, bool shows_queued)
{
	const struct span_sample *before = &name->before, *after = &name->after;
	const char *kind = main_kind(name);
	double changes[KIND_COUNT];
	const bool has_changes = find_changes(name, changes);

	buffer_printf(out, "%-7s", verdicts[name->verdict]);
	column_microseconds(out, WIDE, (uint64_t)mean_of(before));
	column_microseconds(out, WIDE, (uint64_t)mean_of(after));
	if (before->durations.sum && after->durations.count)
		buffer_printf(out, " %+*.0f%%", NARROW - 2,
			      100 * (mean_of(after) / mean_of(before) - 1));
	else
		buffer_fill(out, ' ', NARROW);
	for (size_t i = 0; i < KIND_COUNT - !shows_queued; i++) {
		if (has_changes)
			buffer_printf(out, " %+*.1f", WIDE - 1, changes[i] / MICROSECOND);
		else
			buffer_fill(out, ' ', WIDE);
	}
	column_number(out, NARROW, before->durations.count);
	column_number(out, NARROW, after->durations.count);
	buffer_add_string(out, "  ");
	text_escape_string(out, name->text);
	if (kind)
		buffer_printf(out, "  [%s %s time]",
			      name->verdict == VERDICT_SLOWER ? "more" : "less", kind);
	buffer_add_char(out, '\n');
}

/* The kinds of time are those of the mean span. */
static void add_sample(struct json *json, const char *key, const struct span_sample *sample)
{
	const struct time_split *split = &sample->split;
	const uint64_t count = sample->durations.count;

	if (!count) {
		json_null(json, key);
		return;
	}
	json_open_object(json, key);
	json_unsigned(json, "count", count);
	json_unsigned(json, "mean_ns", sample->durations.sum / count);
	json_unsigned(json, "p50_ns", histogram_percentile(&sample->durations, 50));
	json_unsigned(json, "p99_ns", histogram_percentile(&sample->durations, 99));
	time_split_add_json(json,
			    &(struct time_split){ split->running / count, split->runnable / count,
						  split->blocked / count, split->unknown / count,
						  split->queued / count });
	json_close_object(json);
}

static void add_object(struct json *json, const struct compared_name *name)
{
	json_open_object(json, NULL);
	json_string(json, "name", name->text);
	json_string(json, "verdict", verdicts[name->verdict]);
	json_string(json, "kind", main_kind(name));
	add_sample(json, "before", &name->before);
	add_sample(json, "after", &name->after);
	json_close_object(json);
}

static void write_comparison(struct view_request *request)
{
	struct json json = { &request->out->pending };
	bool lacks_kind = false, has_queued = false;

	for (const struct compared_name *name = request->comparison->names; name;
	     name = name->hh.next)
		has_queued |= name->before.split.queued || name->after.split.queued;
	if (request->as_json)
		json_open_array(&json, NULL);
	else
		buffer_printf(json.out, "%-7s%*s%*s%*s%*s%*s%*s%*s%*s%*s  span\n", "", WIDE,
			      "mean us", WIDE, "to us", NARROW, "change", WIDE, "running us", WIDE,
			      "runnable us", WIDE, "blocked us", has_queued ? WIDE : 0,
			      has_queued ? "queued us" : "", NARROW, "count", NARROW, "to count");
	for (const struct compared_name *name = request->comparison->names; name;
	     name = name->hh.next) {
		if (request->as_json)
			add_object(&json, name);
		else
			add_line(json.out, name, has_queued);
		lacks_kind |= has_changed(name) && !main_kind(name);
		file_out_flush_if_full(request->out);
	}
	if (request->as_json) {
		json_close_array(&json);
		json_end_line(&json);
	}
	if (lacks_kind)
		vector_push(&request->notes, string_copy(REPORT_NO_TIMES));
	notes_add(&request->notes, request->comparison->left_out,
		  "spans left out, as there are too many names", "narrow it with --only");
}

static void take_span(struct span_sink *sink, struct span *span)
{
	comparison_add(container_of(sink, struct diff_view, sink)->view.request->comparison, span);
}

static void finish(struct view *view)
{
	struct comparison *comparison = view->request->comparison;

	if (comparison->is_after) {
		comparison_judge(comparison);
		write_comparison(view->request);
	}
	comparison->is_after = true;
	free(container_of(view, struct diff_view, view));
}

struct view *report_diff(struct view_request *request)
{
	struct diff_view *diff = memory_zeroed(1, sizeof(*diff));

	*diff = (struct diff_view){ { &diff->sink, request, finish }, { .closed = take_span } };
	return &diff->view;
}
