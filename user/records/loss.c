#include "records/loss.h"

#include "os/clock.h"
#include "records/tally.h"
#include "util/text.h"

/* Its entry holds no time, so a clock always comes first. */
void loss_encode(struct codec *codec, const struct record *record, enum entry_kind entry,
		 struct buffer *out)
{
	const struct loss *loss = &record->loss;
	size_t start;

	codec_encode_clock(codec, record, out);
	start = entry_begin(out, entry);
	wire_add_number(out, loss->count);
	wire_add_number(out, loss->gap);
	wire_add_number(out, loss->pid);
	wire_add_string(out, loss->cause);
	if (record_is_kernel(record))
		wire_add_number(out, loss->source);
	wire_prefix_size(out, start);
}

void loss_decode(struct codec *codec, struct cursor *fields, struct record *record)
{
	record->loss.count = cursor_number(fields);
	record->loss.gap = cursor_number(fields);
	record->loss.pid = cursor_number(fields);
	record->loss.cause = codec_decode_text(codec, fields);
	if (record_is_kernel(record))
		record->loss.source = cursor_number(fields);
}

void loss_add_text(struct line_layout *layout, const struct record *record, struct buffer *out)
{
	const struct loss *loss = &record->loss;

	(void)layout;
	if (loss->gap) {
		if (loss->pid)
			buffer_printf(out, " *** gap: process %u was", loss->pid);
		else
			buffer_add_string(out, " *** gap: some processes were");
		buffer_add_string(out, " not watched for up to ");
		clock_add_duration(out, loss->gap);
	} else {
		buffer_printf(out, " *** lost %llu record%s", (unsigned long long)loss->count,
			      loss->count == 1 ? "" : "s");
	}
	if (record_is_kernel(record))
		buffer_printf(out, " of %s", kernel_source_name(loss->source));
	buffer_add_string(out, " (");
	text_escape_string(out, loss->cause);
	buffer_add_string(out, ") ***");
}

void loss_add_json(struct json *json, const struct record *record, struct buffer *scratch)
{
	const struct loss *loss = &record->loss;

	(void)scratch;
	json_string(json, "type", record_is_kernel(record) ? "kernel_lost" : "lost");
	if (record_is_kernel(record))
		json_string(json, "source", kernel_source_name(loss->source));
	json_unsigned(json, "count", loss->count);
	if (loss->pid)
		json_unsigned(json, "pid", loss->pid);
	else
		json_null(json, "pid");
	json_null(json, "tid");
	json_string(json, "cause", loss->cause);
	if (loss->gap)
		json_unsigned(json, "gap_ns", loss->gap);
}
