#include "spans/printer.h"

#include "records/kinds.h"

/* Past these the oldest thread is forgotten, since a trace does not say when a thread ends. */
#define MAX_INDENTED_THREADS 16384
#define MAX_OPEN_SPANS 262144

struct indented_span {
	struct open_entry open;
	size_t depth_inside; /* how many chosen spans are open, up to and including this one */
};

struct indented_thread {
	struct span_node node;
	struct open_entry *innermost;
};

static const struct trace_source live_source = { .index = 0 };

static struct indented_thread *thread_of(struct span_node *node)
{
	return node ? container_of(node, struct indented_thread, node) : NULL;
}

static size_t depth_of(const struct indented_thread *thread)
{
	return thread && thread->innermost
		       ? container_of(thread->innermost, struct indented_span, open)->depth_inside
		       : 0;
}

static void pop_spans(struct printer *printer, struct indented_thread *thread, uint32_t count)
{
	for (; count && thread->innermost; count--, printer->open_spans--) {
		struct open_entry *entry = thread->innermost;

		thread->innermost = entry->outer;
		free(container_of(entry, struct indented_span, open));
	}
}

static void forget_thread(struct printer *printer, struct span_node *node)
{
	pop_spans(printer, thread_of(node), SPAN_MAX_DEPTH);
	span_table_remove(&printer->threads, node);
	free(thread_of(node));
}

static struct indented_thread *add_thread(struct printer *printer, const struct span_key *key)
{
	struct indented_thread *thread = memory_zeroed(1, sizeof(*thread));

	thread->node.key = *key;
	span_table_add(&printer->threads, &thread->node);
	span_table_activate(&printer->threads, &thread->node);
	return thread;
}

static void push_span(struct printer *printer, struct indented_thread *thread,
		      const struct record *entry, bool is_chosen)
{
	struct indented_span *span = memory_resize(NULL, 1, sizeof(*span));

	*span = (struct indented_span){ open_entry_of(entry, thread->innermost),
					depth_of(thread) + is_chosen };
	thread->innermost = &span->open;
	printer->open_spans++;
}

/* Threads with no open span go first. Half of all go at once, so that this is seldom needed. */
static void make_room(struct printer *printer)
{
	struct span_node *node, *next;

	HASH_ITER(hh, printer->threads.nodes, node, next) {
		if (!thread_of(node)->innermost)
			forget_thread(printer, node);
	}
	while (HASH_COUNT(printer->threads.nodes) > MAX_INDENTED_THREADS ||
	       printer->open_spans > MAX_OPEN_SPANS)
		forget_thread(printer, printer->threads.nodes);
}

/* Returns the depth of its line, which for an entry or an exit is the depth outside its span. */
static size_t match_hit(struct printer *printer, const struct span_key *key,
			const struct record *hit, bool is_chosen)
{
	struct indented_thread *thread = thread_of(span_table_find(&printer->threads, key));
	const struct span_match match = span_match(thread ? thread->innermost : NULL, hit);
	size_t depth;

	if (thread)
		pop_spans(printer, thread, match.cut + match.closed);
	depth = depth_of(thread);
	if (!match.opens)
		return depth;
	push_span(printer, thread ? thread : add_thread(printer, key), hit, is_chosen);
	if (HASH_COUNT(printer->threads.nodes) == 2 * MAX_INDENTED_THREADS ||
	    printer->open_spans == (size_t)2 * MAX_OPEN_SPANS)
		make_room(printer);
	return depth;
}

static void end_thread(struct printer *printer, const struct span_key *key)
{
	struct span_node *node = span_table_find(&printer->threads, key);

	if (node)
		forget_thread(printer, node);
}

static void follow_spans(struct printer *printer, const struct trace_source *source,
			 const struct record *record, enum choice choice)
{
	struct span_node *node;
	struct span_key key;
	uint32_t pid;

	if (record_breaks_process(source, record, &pid)) {
		while ((node = span_table_first_active(&printer->threads, source->index, pid)))
			forget_thread(printer, node);
	}
	if (record->kind != RECORD_HIT)
		return;
	key = span_key_of(source->index, record->thread);
	if (choice != OUT_OF_RANGE)
		printer->layout.depth = match_hit(printer, &key, record, choice == CHOSEN);
	else if (record->flags & RECORD_AFTER_BREAK)
		end_thread(printer, &key);
}

void printer_take(struct printer *printer, const struct trace_source *source,
		  const struct record *record, enum choice choice, struct buffer *out)
{
	if (printer->indent && printer->style != PRINT_JSON)
		follow_spans(printer, source, record, choice);
	if (choice != CHOSEN)
		return;
	printer->layout.style = printer->style;
	printer->layout.indent = printer->indent;
	record_add_line(&printer->layout, record, out);
}

void printer_add(struct printer *printer, const struct record *record, struct buffer *out)
{
	printer_take(printer, &live_source, record, CHOSEN, out);
}

void printer_end_thread(struct printer *printer, const struct thread *thread)
{
	const struct span_key key = span_key_of(live_source.index, thread);

	end_thread(printer, &key);
}

void printer_free(struct printer *printer)
{
	while (printer->threads.nodes)
		forget_thread(printer, printer->threads.nodes);
	span_table_free(&printer->threads);
	buffer_free(&printer->layout.scratch);
}
