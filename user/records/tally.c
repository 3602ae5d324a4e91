#include "records/tally.h"

#include "util/text.h"

enum kernel_source record_kernel_source(const struct record *record)
{
	if (record->kind == RECORD_KERNEL_LOSS)
		return record->loss.source;
	return record->kind == RECORD_WAIT     ? SOURCE_WAITS
	       : record->kind == RECORD_SAMPLE ? SOURCE_SAMPLES
					       : KERNEL_SOURCE_COUNT;
}

void kernel_tally_count(struct kernel_tally *tally, const struct record *record)
{
	const enum kernel_source source = record_kernel_source(record);

	if (record->kind == RECORD_KERNEL_LOSS)
		tally->of[source].lost += record->loss.count;
	else if (source < KERNEL_SOURCE_COUNT)
		tally->of[source].records++;
}

void kernel_tally_add(struct kernel_tally *sum, const struct kernel_tally *more)
{
	for (size_t i = 0; i < KERNEL_SOURCE_COUNT; i++) {
		sum->of[i].records += more->of[i].records;
		sum->of[i].lost += more->of[i].lost;
		sum->of[i].overwritten += more->of[i].overwritten;
	}
}

bool kernel_tally_is_empty(const struct kernel_tally *tally)
{
	return memcmp(tally, &(struct kernel_tally){ 0 }, sizeof(*tally)) == 0;
}

void record_totals_add_json(struct json *json, const char *key, const struct record_totals *totals)
{
	json_open_object(json, key);
	json_unsigned(json, "records", totals->records);
	json_unsigned(json, "lost", totals->lost);
	json_unsigned(json, "overwritten", totals->overwritten);
	json_close_object(json);
}

void kernel_tally_add_json(struct json *json, const char *key, const struct kernel_tally *tally)
{
	json_open_object(json, key);
	for (enum kernel_source i = 0; i < KERNEL_SOURCE_COUNT; i++)
		record_totals_add_json(json, kernel_source_name(i), &tally->of[i]);
	json_close_object(json);
}

void record_totals_add_field(const char *label, const char *what,
			     const struct record_totals *totals, struct buffer *out)
{
	text_add_field(out, label, "%s%s%llu, with %llu lost and %llu overwritten", what,
		       *what ? ": " : "", (unsigned long long)totals->records,
		       (unsigned long long)totals->lost, (unsigned long long)totals->overwritten);
}

void kernel_tally_add_fields(const char *what, const struct kernel_tally *tally, struct buffer *out)
{
	for (enum kernel_source i = 0; i < KERNEL_SOURCE_COUNT; i++) {
		const struct record_totals *totals = &tally->of[i];

		if (totals->records || totals->lost || totals->overwritten)
			record_totals_add_field(kernel_source_name(i), what, totals, out);
	}
}
