#include "records/kinds.h"

#include "os/clock.h"
#include "records/activity_entry.h"
#include "records/activity_line.h"
#include "records/hit.h"
#include "records/loss.h"
#include "records/record_json.h"

/* Digits of a second. */
#define LIVE_TIME_DIGITS 3
#define FORMATTED_TIME_DIGITS 9

#define ACTIVITY_TYPE(entry)                                                                  \
	{                                                                                     \
		entry, activity_encode, activity_decode, activity_add_text, activity_add_json \
	}

const struct record_type record_types[RECORD_KIND_COUNT] = {
	[RECORD_HIT] = { ENTRY_FIRST_HIT, hit_encode, hit_decode, hit_add_text, hit_add_json },
	[RECORD_LOSS] = { ENTRY_LOSS, loss_encode, loss_decode, loss_add_text, loss_add_json },
	[RECORD_KERNEL_LOSS] = { ENTRY_KERNEL_LOSS, loss_encode, loss_decode, loss_add_text,
				 loss_add_json },
	[RECORD_WAIT] = ACTIVITY_TYPE(ENTRY_WAIT),
	[RECORD_SAMPLE] = ACTIVITY_TYPE(ENTRY_SAMPLE),
	[RECORD_STATE] = ACTIVITY_TYPE(ENTRY_STATE),
	[RECORD_CRASH] = ACTIVITY_TYPE(ENTRY_CRASH),
};

static void add_json_line(const struct record *record, struct buffer *scratch, struct buffer *out)
{
	struct json json = { out };

	json_open_object(&json, NULL);
	json_timestamp(&json, "time", record_wall_time(record));
	json_quoted_unsigned(&json, "time_ns", record_wall_time(record));
	record_types[record->kind].add_json(&json, record, scratch);
	json_close_object(&json);
	json_end_line(&json);
}

void record_add_line(struct line_layout *layout, const struct record *record, struct buffer *out)
{
	layout->scratch.length = 0;
	if (layout->style == PRINT_JSON) {
		add_json_line(record, &layout->scratch, out);
		return;
	}
	clock_add_time_of_day(out, record_wall_time(record),
			      layout->style == PRINT_LIVE ? LIVE_TIME_DIGITS
							  : FORMATTED_TIME_DIGITS);
	record_types[record->kind].add_text(layout, record, out);
	buffer_add_char(out, '\n');
}
