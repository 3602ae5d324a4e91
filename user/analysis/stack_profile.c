#include "analysis/stack_profile.h"

#include "records/activity.h"
#include "spans/time_split.h"

/* A wait that a snap found. It is counted last, as a later record may have more of it. */
struct ongoing_wait {
	struct thread_key key;
	struct tn_node *leaf;
	uint64_t duration;
	int64_t seen_at;
	UT_hash_handle hh;
};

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
		      record->kind != RECORD_SAMPLE ? cause_name(activity->cause) : "no stack",
		      activity->detail ? " " : "", activity->detail ? activity->detail : "");
	return buffer_string(name);
}

static struct tn_node *find_leaf(struct stack_counter *counter, const struct record *record)
{
	const bool has_end = record->kind != RECORD_SAMPLE || !record->stack_depth;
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

static bool is_counted(const struct stack_counter *counter, const struct record *record)
{
	if (counter->kind == PROFILE_OF_SAMPLES)
		return record->kind == RECORD_SAMPLE;
	return record->kind == RECORD_WAIT ||
	       (record->kind == RECORD_STATE && record->activity->duration &&
		record->activity->cause != CAUSE_CPU);
}

/* `leaf` is NULL if the record does not count. */
static void update_ongoing(struct stack_counter *counter, const struct mark *mark,
			   struct tn_node *leaf)
{
	const struct record *record = mark->record;
	const struct thread_key key = span_key_of(mark->source->index, record->thread).thread;
	const int64_t end = mark_activity_end(mark);
	struct ongoing_wait *wait;

	HASH_FIND(hh, counter->ongoing, &key, sizeof(key), wait);
	if (wait && end > wait->seen_at)
		wait->leaf = NULL;
	if (record->kind != RECORD_STATE || !leaf)
		return;
	if (!wait) {
		wait = memory_copy(&(struct ongoing_wait){ key }, sizeof(*wait));
		HASH_ADD(hh, counter->ongoing, key, sizeof(key), wait);
	}
	*wait = (struct ongoing_wait){ key, leaf, record->activity->duration, end, wait->hh };
}

static void count_record(struct span_sink *sink, const struct mark *mark)
{
	struct stack_counter *counter = container_of(sink, struct stack_counter, sink);
	const struct record *record = mark->record;
	struct tn_node *leaf;

	if (!is_counted(counter, record))
		return;
	leaf = counter->needs_span && !mark->span ? NULL : find_leaf(counter, record);
	counter->counted += leaf != NULL;
	if (record->kind != RECORD_SAMPLE)
		update_ongoing(counter, mark, leaf);
	if (!leaf || record->kind == RECORD_STATE)
		return;
	leaf->count += record->kind == RECORD_WAIT ? record->activity->count : 1;
	leaf->self.time += record->activity->duration;
	counter->recorded_in_spans += mark->span ? record->activity->duration : 0;
}

static void count_span(struct span_sink *sink, struct span *span)
{
	const struct time_split split =
		span->parent ? (struct time_split){ 0 } : time_split_of(span);

	container_of(sink, struct stack_counter, sink)->waited_in_spans +=
		split.runnable + split.blocked;
}

struct span_sink *stack_counter_start(struct stack_counter *counter)
{
	counter->sink.marked = count_record;
	counter->sink.closed = counter->kind == PROFILE_OF_WAITS ? count_span : NULL;
	return &counter->sink;
}

static void count_ongoing(struct ongoing_wait *wait)
{
	if (wait->leaf) {
		wait->leaf->count++;
		wait->leaf->self.time += wait->duration;
	}
	free(wait);
}

void stack_counter_finish(struct stack_counter *counter)
{
	hash_release_all(counter->ongoing, count_ongoing);
	buffer_free(&counter->name);
}
