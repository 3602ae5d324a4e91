#include "analysis/stack_profile.h"

#include "records/activity.h"

static const char *name_of(const struct frame *frame, struct buffer *name)
{
	if (frame->function)
		return frame->function;
	name->length = 0;
	buffer_printf(name, "[%s]", frame->object ? basename(frame->object) : "unknown");
	return buffer_string(name);
}

/* A wait ends in a frame of its own that says what it was for, as [file /var/log/shop]. */
static const char *name_of_end(const struct record *record, struct buffer *name)
{
	const struct activity *activity = record->activity;

	name->length = 0;
	buffer_printf(name, "[%s%s%s]",
		      record->kind == RECORD_WAIT ? cause_name(activity->cause) : "no stack",
		      activity->detail ? " " : "", activity->detail ? activity->detail : "");
	return buffer_string(name);
}

static struct tn_node *find_leaf(struct stack_counter *counter, const struct record *record)
{
	const bool has_end = record->kind == RECORD_WAIT || !record->stack_depth;
	struct node_key key = { &counter->profile->root };
	struct tn_node *node = NULL;

	for (size_t left = record->stack_depth + has_end; left; left--) {
		const struct frame *frame =
			left > has_end ? record->stack[left - 1 - has_end] : NULL;
		const uint32_t line = frame && counter->keeps_lines ? frame->line : 0;
		struct tn_node *child;

		key.own_line = left == 1 ? line : 0;
		child = profile_find_frame(counter->profile, key,
					   frame ? name_of(frame, &counter->name)
						 : name_of_end(record, &counter->name),
					   frame ? frame->file : NULL);
		counter->shortened += !child;
		if (!child)
			break;
		key = (struct node_key){ .parent = node = child, .line = line };
	}
	return node;
}

static void count_record(struct span_sink *sink, const struct mark *mark)
{
	struct stack_counter *counter = container_of(sink, struct stack_counter, sink);
	const struct record *record = mark->record;
	struct tn_node *leaf;

	if (record->kind != (counter->kind == PROFILE_OF_WAITS ? RECORD_WAIT : RECORD_SAMPLE) ||
	    (counter->needs_span && !mark->span))
		return;
	counter->counted++;
	leaf = find_leaf(counter, record);
	if (!leaf)
		return;
	leaf->count += record->kind == RECORD_WAIT ? record->activity->count : 1;
	leaf->self.time += record->activity->duration;
}

struct span_sink *stack_counter_start(struct stack_counter *counter)
{
	counter->sink.marked = count_record;
	return &counter->sink;
}
