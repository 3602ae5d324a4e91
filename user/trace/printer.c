#include "trace/printer.h"

#include "base/clock.h"
#include "base/text.h"
#include "trace/frames.h"
#include "trace/record_json.h"

#define MAX_SHOWN_DEPTH 100
/* Past this the oldest is forgotten, since a trace does not say when a thread ends. */
#define MAX_INDENTED_THREADS 16384
#define NAME_WIDTH 20

static const struct {
	const char *title;
	char live_mark;
	char formatted_mark;
} looks[TYPE_COUNT] = {
	[TYPE_EVENT] = { "Event     ", '-', ' ' },
	[TYPE_EXCEPTION] = { "Exception ", '*', ' ' },
	[TYPE_ENTRY] = { "Entry     ", '>', '>' },
	[TYPE_EXIT] = { "Exit      ", '<', '<' },
	[TYPE_EXCEPTION_EXIT] = { "Exit      ", '<', '<' },
	[TYPE_TAG] = { "Tag       ", '#', ' ' },
	[TYPE_LINK_OUT] = { "Link out  ", '~', ' ' },
	[TYPE_LINK_IN] = { "Link in   ", '~', ' ' },
	[TYPE_COUNTER] = { "Counter   ", '=', ' ' },
	[TYPE_ALLOC] = { "Alloc     ", '+', ' ' },
};

/* Only threads inside a span have one. */
struct thread_depth {
	uint32_t tid;
	size_t depth;
	const struct tracepoint *entries[MAX_SHOWN_DEPTH]; /* the outermost that are open */
	uint64_t stack_pointers[MAX_SHOWN_DEPTH];
	UT_hash_handle hh;
};

static struct thread_depth *find_depth(const struct printer *printer, uint32_t tid)
{
	struct thread_depth *found;

	HASH_FIND_INT(printer->depths, &tid, found);
	return found;
}

void printer_forget_thread(struct printer *printer, uint32_t tid)
{
	struct thread_depth *found = find_depth(printer, tid);

	if (found) {
		HASH_DEL(printer->depths, found);
		free(found);
	}
}

/* The calls that are too deep to be kept are over once the stack is back at one that is kept. */
static void close_abandoned(struct thread_depth *thread, uint64_t stack_pointer, bool is_entering)
{
	for (size_t i = thread->depth < MAX_SHOWN_DEPTH ? thread->depth : MAX_SHOWN_DEPTH;
	     i-- > 0;) {
		const uint64_t at_entry = thread->stack_pointers[i];

		if (call_was_abandoned(at_entry, stack_pointer, is_entering)) {
			thread->depth = i;
		} else if (at_entry) {
			if (at_entry == stack_pointer && thread->depth > MAX_SHOWN_DEPTH)
				thread->depth = i + 1;
			return;
		}
	}
}

/* An exit may close several spans, and any inside them. One that names none closes the last. */
static size_t depth_after(const struct thread_depth *thread, const struct tracepoint *exit,
			  uint64_t stack_pointer)
{
	size_t depth = thread->depth;

	for (size_t i = 0; thread->depth <= MAX_SHOWN_DEPTH && i < exit->spans.count; i++) {
		for (size_t open = depth; open-- > 0;) {
			if (tracepoint_opens(thread->entries[open], exit->component,
					     exit->spans.items[i]) &&
			    call_may_pair(thread->stack_pointers[open], stack_pointer)) {
				depth = open;
				break;
			}
		}
	}
	if (depth < thread->depth || !depth || (stack_pointer && depth <= MAX_SHOWN_DEPTH))
		return depth;
	return depth - 1;
}

/* An exit lowers the depth before it is shown, and an entry raises it after. */
static size_t advance_depth(struct printer *printer, const struct record *record)
{
	const enum tracepoint_type type = record->site->tracepoint->type;
	struct thread_depth *thread = find_depth(printer, record->thread->tid);
	const uint64_t stack_pointer = record_stack_pointer(record);
	size_t shown;

	if (thread && stack_pointer)
		close_abandoned(thread, stack_pointer, type == TYPE_ENTRY);
	shown = thread ? thread->depth : 0;
	if (type == TYPE_ENTRY && !thread) {
		if (HASH_COUNT(printer->depths) == MAX_INDENTED_THREADS)
			printer_forget_thread(printer, printer->depths->tid);
		thread = memory_zeroed(1, sizeof(*thread));
		thread->tid = record->thread->tid;
		HASH_ADD_INT(printer->depths, tid, thread);
	}
	if (type == TYPE_ENTRY && thread->depth++ < MAX_SHOWN_DEPTH) {
		thread->entries[shown] = record->site->tracepoint;
		thread->stack_pointers[shown] = stack_pointer;
	}
	if (type_is_exit(type) && thread) {
		shown = thread->depth =
			depth_after(thread, record->site->tracepoint, stack_pointer);
		if (!shown)
			printer_forget_thread(printer, record->thread->tid);
	}
	return shown < MAX_SHOWN_DEPTH ? shown : MAX_SHOWN_DEPTH;
}

static void add_thread(struct printer *printer, uint32_t tid, unsigned int digits,
		       struct buffer *out)
{
	buffer_add_string(out, tid == printer->last_tid ? " 0x" : "*0x");
	buffer_add_hex(out, tid, digits);
	buffer_add_char(out, ' ');
	printer->last_tid = tid;
}

static void add_column(struct buffer *out, const char *text, size_t width)
{
	const size_t start = out->length;

	text_escape_string(out, text);
	buffer_pad(out, start, width);
	buffer_add_char(out, ' ');
}

static void add_identifier(const struct site *site, struct buffer *out)
{
	text_escape_string(out, site->tracepoint->component);
	if (site->container) {
		buffer_add_char(out, '(');
		text_escape_string(out, site->container);
		buffer_add_char(out, ')');
	}
	buffer_add_char(out, '.');
	buffer_add_decimal(out, site->tracepoint->id, 0);
}

static void add_live_columns(struct printer *printer, const struct record *record,
			     struct buffer *out)
{
	const struct site *site = record->site;
	const enum tracepoint_type type = site->type;
	const size_t component_width = strlen(site->tracepoint->component) +
				       (site->container ? strlen(site->container) + 2 : 0);
	size_t start;

	add_thread(printer, record->thread->tid, 0, out);
	start = out->length;
	buffer_fill(out, ' ', component_width < 15 ? 15 - component_width : 0);
	add_identifier(site, out);
	buffer_pad(out, start, 15 + 1 + 6);
	buffer_add_char(out, ' ');
	add_column(out, site->tracepoint->name, NAME_WIDTH);
	buffer_add_string(out, type_is_exception(type) ? "* " : "  ");
	if (printer->indent)
		buffer_fill(out, ' ', advance_depth(printer, record) + 1);
	buffer_add_char(out, looks[type].live_mark);
	buffer_add_char(out, ' ');
}

static void add_formatted_columns(struct printer *printer, const struct record *record,
				  struct buffer *out)
{
	const enum tracepoint_type type = record->site->type;
	size_t start;

	buffer_add_char(out, ' ');
	add_thread(printer, record->thread->tid, 16, out);
	start = out->length;
	add_identifier(record->site, out);
	buffer_pad(out, start, 19);
	buffer_add_char(out, ' ');
	add_column(out, record->site->tracepoint->name, NAME_WIDTH);
	buffer_add_string(out, looks[type].title);
	if (printer->indent)
		buffer_fill(out, ' ', 2 * advance_depth(printer, record));
	buffer_add_string(out, type_is_exception(type) ? " *" : " ");
	buffer_add_char(out, looks[type].formatted_mark);
}

static void add_loss(const struct loss *loss, struct buffer *out)
{
	if (loss->gap) {
		buffer_printf(out, " *** gap: process %u was not watched for up to ", loss->pid);
		clock_add_duration(out, loss->gap);
	} else {
		buffer_printf(out, " *** lost %llu record%s", (unsigned long long)loss->count,
			      loss->count == 1 ? "" : "s");
	}
	buffer_add_string(out, " (");
	text_escape_string(out, loss->cause);
	buffer_add_string(out, ") ***");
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

static void add_frame(struct printer *printer, const struct frame *frame, struct buffer *out)
{
	printer->text.length = 0;
	frame_add_text(frame, &printer->text);
	text_escape(out, printer->text.data, printer->text.length);
}

/* A stack's frames are lines of their own, which start with spaces. */
static void add_origin(struct printer *printer, const struct record *record, struct buffer *out)
{
	if (record->caller) {
		buffer_add_string(out, " <- ");
		add_frame(printer, record->caller, out);
	}
	for (size_t i = 0; i < record->stack_depth; i++) {
		buffer_printf(out, "\n    [%zu] ", i + 1);
		add_frame(printer, record->stack[i], out);
	}
}

void printer_add_heading(struct buffer *out)
{
	buffer_printf(out, "%-19s %-18s %-19s %-*s %-11s %s\n", "Time (UTC)", "Thread ID",
		      "Tracepoint ID", NAME_WIDTH, "Name", "Type", "Tracepoint Data");
}

void printer_add(struct printer *printer, const struct record *record, struct buffer *out)
{
	printer->text.length = 0;
	if (printer->style == PRINT_JSON) {
		record_add_json(record, &printer->text, out);
		return;
	}
	clock_add_time_of_day(out, record_wall_time(record), printer->style == PRINT_LIVE ? 3 : 9);
	if (record->site) {
		(printer->style == PRINT_LIVE ? add_live_columns
					      : add_formatted_columns)(printer, record, out);
		record_add_text(record, &printer->text);
		text_escape(out, printer->text.data, printer->text.length);
		if (record->site->is_timed)
			add_explicit_time(record, out);
		add_origin(printer, record, out);
	} else {
		add_loss(&record->loss, out);
	}
	buffer_add_char(out, '\n');
}

void printer_free(struct printer *printer)
{
	hash_release_all(printer->depths, free);
	buffer_free(&printer->text);
}
