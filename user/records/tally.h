/* The totals of the waits and the samples, which are kept apart from those of the hits. */
#pragma once

#include "records/record.h"
#include "util/json.h"

/* For one source and destination, these add up to all that the source has made. */
struct record_totals {
	uint64_t records;
	uint64_t lost;
	uint64_t overwritten;
};

struct kernel_tally {
	struct record_totals of[KERNEL_SOURCE_COUNT];
};

static inline const char *kernel_source_name(enum kernel_source source)
{
	static const char *const names[KERNEL_SOURCE_COUNT] = {
		[SOURCE_WAITS] = "waits", [SOURCE_SAMPLES] = "samples"
	};

	return names[source];
}

/* KERNEL_SOURCE_COUNT for a record that none of these totals counts. */
enum kernel_source record_kernel_source(const struct record *record);
/* Counts a wait, a sample or their loss, and ignores any other record. */
void kernel_tally_count(struct kernel_tally *tally, const struct record *record);
void kernel_tally_add(struct kernel_tally *sum, const struct kernel_tally *more);
bool kernel_tally_is_empty(const struct kernel_tally *tally);

/* An object with the three members. */
void record_totals_add_json(struct json *json, const char *key, const struct record_totals *totals);
/* An object with one of those for each source. */
void kernel_tally_add_json(struct json *json, const char *key, const struct kernel_tally *tally);
/* Each gives lines as text_add_field does, and the second none for a source that made nothing. */
void record_totals_add_field(const char *label, const char *what,
			     const struct record_totals *totals, struct buffer *out);
void kernel_tally_add_fields(const char *what, const struct kernel_tally *tally,
			     struct buffer *out);
