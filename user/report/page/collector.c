#include "report/page/collector.h"

#include "analysis/notes.h"
#include "records/activity_line.h"

static uint32_t number_thread(struct collector *collector, const struct span_thread *thread)
{
	return items_number_thread(&collector->items, thread->source, &thread->identity);
}

static struct item *add_named(struct collector *collector, struct item item, const char *name)
{
	struct item *added = items_add(&collector->items, item);

	item_set_name(&collector->items, added, name, strlen(name));
	return added;
}

static void add_number(struct collector *collector, struct item *item, const char *key,
		       uint64_t number)
{
	collector->text.length = 0;
	buffer_add_decimal(&collector->text, number, 0);
	item_add_field(&collector->items, item, key, buffer_string(&collector->text));
}

void collector_open_span(struct collector *collector, struct span *span)
{
	const struct item item = { .parent = span->parent ? span->parent->number : 0,
				   .start = span->start,
				   .end = span->start,
				   .flags = ITEM_PENDING };

	span->number = items_add(&collector->items, item)->id;
}

static void set_split(struct item *item, struct time_split split)
{
	item->span.running = split.running;
	item->span.runnable = split.runnable;
	item->span.blocked = split.blocked;
	item->span.queued = split.queued;
}

/* A request's stints may overlap, so its split is left to its explanation. */
void collector_mark_open(struct item *item, const struct subject *subject)
{
	item->flags = (item->flags & ~ITEM_NO_END) | ITEM_OPEN;
	item->end = subject->window.end;
	if (!subject->is_keyed && subject->stints.count)
		set_split(item, subject->stints.items[0].split);
}

struct item *collector_close_span(struct collector *collector, const struct span *span)
{
	struct item *item = items_find(&collector->items, span->number);
	const struct time_split split = span->cut ? (struct time_split){ 0 } : time_split_of(span);

	item->end = span->end;
	item->thread = number_thread(collector, span->thread);
	item->flags = (span->has_failed ? ITEM_FAILED : 0) | (span->is_keyed ? ITEM_KEYED : 0) |
		      (span->cut == SPAN_NO_START ? ITEM_NO_START : 0) |
		      (span->cut == SPAN_NO_END ? ITEM_NO_END : 0);
	set_split(item, split);
	annotations_of_span(&collector->annotations, span);
	item_set_name(&collector->items, item, span->name.data, span->name.length);
	item_add_annotations(&collector->items, item, &collector->annotations);
	return item;
}

struct item *collector_add_subject(struct collector *collector, const struct subject *subject)
{
	struct item *item = add_named(
		collector,
		(struct item){ .start = subject->window.start,
			       .end = subject->window.end,
			       .thread = items_number_thread(&collector->items, subject->source,
							     &subject->thread),
			       .flags = (subject->is_open ? ITEM_OPEN : 0) |
					(subject->has_failed ? ITEM_FAILED : 0) |
					(subject->is_keyed ? ITEM_KEYED : 0) },
		subject->name->text);

	if (subject->is_keyed)
		add_number(collector, item, SPAN_ID_KEY, subject->id);
	item_add_field(&collector->items, item, "text", *subject->text ? subject->text : NULL);
	return item;
}

void collector_leave_scope(struct collector *collector, const struct scope *scope)
{
	collector->text.length = 0;
	buffer_add_string(&collector->text, "in ");
	buffer_add(&collector->text, scope->span->name.data, scope->span->name.length);
	add_named(collector,
		  (struct item){ .kind = ITEM_SCOPE,
				 .parent = scope->span->number,
				 .start = scope->start,
				 .end = scope->end,
				 .thread = number_thread(collector, scope->thread) },
		  buffer_string(&collector->text));
}

static void locate_link(void *unused, const struct mark *mark, struct link_end *end)
{
	(void)unused;
	end->span = mark->span->number;
}

static void add_link_end(struct collector *collector, enum item_kind kind,
			 const struct link_end *end, uint64_t linked, const char *name)
{
	const struct item *span = items_find(&collector->items, end->span);

	if (span)
		add_named(collector,
			  (struct item){ .kind = kind,
					 .parent = span->id,
					 .start = end->time,
					 .end = end->time,
					 .linked = linked },
			  name);
}

static void add_link(void *collector, const struct link_end *from, const struct link_end *to,
		     const struct tracepoint *tracepoint)
{
	add_link_end(collector, ITEM_LINK_OUT, from, to->span, tracepoint->link);
	add_link_end(collector, ITEM_LINK_IN, to, from->span, tracepoint->link);
}

static struct item item_at(const struct mark *mark, enum item_kind kind, uint32_t thread)
{
	return (struct item){ .kind = kind,
			      .parent = mark->span ? mark->span->number : 0,
			      .start = mark->time,
			      .end = mark->time,
			      .thread = thread };
}

static void add_loss(struct collector *collector, const struct mark *mark)
{
	const struct loss *loss = &mark->record->loss;
	struct item item = item_at(mark, ITEM_LOSS, 0), *added;
	struct buffer *name = &collector->text;

	item.start = time_since(item.end, (int64_t)loss->gap);
	name->length = 0;
	if (loss->gap)
		buffer_add_string(name, "gap");
	else
		buffer_printf(name, "lost %llu", (unsigned long long)loss->count);
	if (record_is_kernel(mark->record))
		buffer_printf(name, " %s", kernel_source_name(loss->source));
	added = add_named(collector, item, buffer_string(name));
	item_add_field(&collector->items, added, "cause", loss->cause);
	if (loss->pid)
		add_number(collector, added, "pid", loss->pid);
}

static void add_other_thread(struct collector *collector, struct item *item, const char *key,
			     const struct thread *thread)
{
	if (!thread->name[0])
		return;
	collector->text.length = 0;
	thread_add_label(thread, &collector->text);
	item_add_field(&collector->items, item, key, buffer_string(&collector->text));
}

/*
 * Short waits have other states between them, so they are an event. So are a crash and a state
 * whose start is not known.
 */
static void add_activity(struct collector *collector, const struct mark *mark)
{
	const struct record *record = mark->record;
	const struct activity *activity = record->activity;
	const bool is_runnable = cause_is_runnable(activity->cause);
	struct items *items = &collector->items;
	struct item item = item_at(mark, ITEM_EVENT,
				   items_number_thread(items, mark->source, record->thread)),
		    *added;
	const char *name = activity->between ? "short waits" : activity_type_name(record->kind);

	item.start = item.end = mark_activity_end(mark);
	item.flags = record->kind == RECORD_CRASH ? ITEM_FAILED : 0;
	item.activity.stack = items_keep_stack(items, record, &collector->text);
	if (record->kind == RECORD_SAMPLE) {
		item.kind = ITEM_SAMPLE;
	} else if (activity->duration && !activity->between) {
		item.kind = ITEM_WAIT;
		item.start = time_since(item.end, (int64_t)activity->duration);
		item.activity.ran = activity->ran;
		if (activity->by.tid && !is_runnable)
			item.activity.waker =
				items_number_thread(items, mark->source, &activity->by);
		name = cause_name(activity->cause);
	}
	added = add_named(collector, item, name);
	if (item.kind == ITEM_EVENT && record->kind != RECORD_CRASH)
		item_add_field(items, added, "kind", cause_name(activity->cause));
	item_add_field(items, added, record->kind == RECORD_CRASH ? "signal" : "call",
		       activity->call);
	item_add_field(items, added, "detail", activity->detail);
	if (activity->between) {
		add_number(collector, added, "count", activity->count);
		add_number(collector, added, "ns in all", activity->duration);
	}
	add_other_thread(collector, added, "held by", &activity->holder);
	add_other_thread(collector, added, is_runnable ? "CPU used by" : "woken by", &activity->by);
}

static void add_event(struct collector *collector, const struct mark *mark)
{
	struct item *item;

	collector->text.length = 0;
	mark_add_name(mark->record, &collector->text);
	item = add_named(collector,
			 item_at(mark, ITEM_EVENT, number_thread(collector, mark->thread)),
			 buffer_string(&collector->text));
	annotations_of_event(&collector->annotations, mark->record);
	item_add_annotations(&collector->items, item, &collector->annotations);
}

void collector_take_mark(struct collector *collector, const struct mark *mark)
{
	const struct record *record = mark->record;

	if (record_is_loss(record))
		add_loss(collector, mark);
	else if (record_has_activity(record))
		add_activity(collector, mark);
	else if (record->kind == RECORD_HIT && record->site->type != TYPE_COUNTER &&
		 !links_take(collector->links, mark, locate_link))
		add_event(collector, mark);
}

void collector_start(struct collector *collector)
{
	collector->links = links_new(add_link, collector);
}

void collector_finish(struct collector *collector, string_vector *notes)
{
	links_finish(collector->links, notes);
	notes_add(notes, collector->items.without_thread,
		  "records of threads past the page's limit",
		  "they are not on its timeline, so choose some with --threads");
	notes_add(notes, collector->items.without_stack, "stacks past the page's limit",
		  "only its flame graphs have them, so narrow it with --since");
	annotations_free(&collector->annotations);
	buffer_free(&collector->text);
}
