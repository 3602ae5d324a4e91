#include "records/hit.h"

#include "os/clock.h"
#include "records/record_json.h"
#include "util/text.h"

void hit_encode(struct codec *codec, const struct record *hit, enum entry_kind entry,
		struct buffer *out)
{
	uint32_t slot;

	(void)entry;
	if (!codec_knows_clock(codec, hit))
		codec_encode_clock(codec, hit, out);
	slot = codec_encode_thread(codec, hit->thread, out);
	codec_encode_times(codec, hit->thread, out);
	if (record_has_origin(hit))
		codec_encode_origin(hit, out);
	codec_add_hit(codec, hit, slot, out);
}

static void add_explicit_time(const struct record *record, struct buffer *out)
{
	int64_t time;

	if (!record_explicit_time(record, &time))
		return;
	buffer_add_string(out, " (at ");
	clock_add_timestamp(out, (uint64_t)time + (uint64_t)record->wall_offset);
	buffer_add_char(out, ')');
}

static void add_span_id(const struct record *hit, bool follows_text, struct buffer *out)
{
	uint64_t id;

	if (!record_span_id(hit, &id))
		return;
	buffer_add_string(out, follows_text ? " (span " : "(span ");
	buffer_add_decimal(out, id, 0);
	buffer_add_char(out, ')');
}

void hit_add_text(struct line_layout *layout, const struct record *hit, struct buffer *out)
{
	layout_add_columns(layout, hit, out);
	record_add_text(hit, &layout->scratch);
	text_escape(out, layout->scratch.data, layout->scratch.length);
	if (hit->site->is_timed)
		add_explicit_time(hit, out);
	if (hit->site->is_keyed)
		add_span_id(hit, layout->scratch.length, out);
	if (hit->caller) {
		buffer_add_string(out, " <- ");
		frame_add_escaped(hit->caller, &layout->scratch, out);
	}
	stack_add_lines(hit->stack, hit->stack_depth, &layout->scratch, out);
}

/* It is null for a clock that cannot be converted. */
static void add_explicit_time_json(struct json *json, const struct record *hit,
				   const struct value *time)
{
	if (time->status == VALUE_OK)
		json_quoted_unsigned(json, "at_ns", time->bits + (uint64_t)hit->wall_offset);
	else if (time->status != VALUE_NULL)
		json_null(json, "at_ns");
}

static void add_arguments_json(struct json *json, const struct site *site,
			       const struct value *values)
{
	const size_t count = site->parsed.argument_count;
	bool all_whole = true;

	if (!values) {
		json_null(json, "args");
		return;
	}
	json_open_array(json, "args");
	for (size_t i = 0; i < count; i++) {
		value_add_json(json, NULL, site->arguments[i].kind, &values[i]);
		all_whole &= values[i].status == VALUE_OK;
	}
	json_close_array(json);
	if (all_whole)
		return;
	json_open_array(json, "arg_status");
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, value_status_name(values[i].status));
	json_close_array(json);
}

static void add_origin_json(struct json *json, const struct record *hit)
{
	if (hit->caller)
		frame_add_json(json, "caller", hit->caller);
	if (hit->stack_depth)
		stack_add_json(json, hit->stack, hit->stack_depth, NULL);
}

void hit_add_json(struct json *json, const struct record *hit, struct buffer *scratch)
{
	const struct site *site = hit->site;
	struct record_values storage;
	const struct value *values = record_unpack(hit, &storage);
	uint64_t id;

	thread_add_json(json, hit->thread);
	json_unsigned(json, "cpu", hit->cpu);
	json_string(json, "component", site->tracepoint->component);
	json_string(json, "container", site->container);
	tracepoint_add_json(json, site->tracepoint, site->type);
	json_string(json, "template", site->text);
	add_arguments_json(json, site, values);
	template_format(&site->parsed, values, scratch);
	json_bytes(json, "text", scratch->data, scratch->length);
	counter_add_json(json, site);
	if (site->is_timed && values)
		add_explicit_time_json(json, hit, &values[site->parsed.argument_count]);
	if (record_span_id(hit, &id))
		json_quoted_unsigned(json, SPAN_ID_KEY, id);
	else if (site->is_keyed)
		json_null(json, SPAN_ID_KEY);
	add_origin_json(json, hit);
}
