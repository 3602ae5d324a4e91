#include "trace/printer.h"

#include <sys/param.h>

#include "os/clock.h"
#include "trace/frames.h"
#include "trace/record_json.h"
#include "util/text.h"

#define MAX_SHOWN_DEPTH 100
/* Past this the oldest is forgotten, since a trace does not say when a thread ends. */
#define MAX_INDENTED_THREADS 16384
#define NAME_WIDTH 20
#define LIVE_COMPONENT_WIDTH 15
#define FORMATTED_COMPONENT_WIDTH 12
#define ID_WIDTH 7 /* with its dot */
#define MAX_COLUMN_WIDTH 40
#define ELLIPSIS "..."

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
	struct printed_thread key;
	size_t depth;
	const struct tracepoint *entries[MAX_SHOWN_DEPTH]; /* the outermost that are open */
	uint64_t stack_pointers[MAX_SHOWN_DEPTH];
	UT_hash_handle hh;
};

static struct printed_thread thread_of(const struct record *record)
{
	return (struct printed_thread){ record->site->object->catalog, record->thread->pid,
					record->thread->tid };
}

static struct thread_depth *find_depth(const struct printer *printer, struct printed_thread key)
{
	struct thread_depth *found;

	HASH_FIND(hh, printer->depths, &key, sizeof(key), found);
	return found;
}

static void forget_depth(struct printer *printer, struct thread_depth *thread)
{
	HASH_DEL(printer->depths, thread);
	free(thread);
}

void printer_forget_thread(struct printer *printer, const struct catalog *catalog,
			   const struct thread *thread)
{
	struct thread_depth *found =
		find_depth(printer, (struct printed_thread){ catalog, thread->pid, thread->tid });

	if (found)
		forget_depth(printer, found);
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
	struct thread_depth *thread = find_depth(printer, thread_of(record));
	const uint64_t stack_pointer = record_stack_pointer(record);
	size_t shown;

	if (thread && stack_pointer)
		close_abandoned(thread, stack_pointer, type == TYPE_ENTRY);
	shown = thread ? thread->depth : 0;
	if (type == TYPE_ENTRY && !thread) {
		if (HASH_COUNT(printer->depths) == MAX_INDENTED_THREADS)
			forget_depth(printer, printer->depths);
		thread = memory_zeroed(1, sizeof(*thread));
		thread->key = thread_of(record);
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
		HASH_ADD(hh, printer->depths, key, sizeof(thread->key), thread);
	}
	if (type == TYPE_ENTRY && thread->depth++ < MAX_SHOWN_DEPTH) {
		thread->entries[shown] = record->site->tracepoint;
		thread->stack_pointers[shown] = stack_pointer;
	}
	if (type_is_exit(type) && thread) {
		shown = thread->depth =
			depth_after(thread, record->site->tracepoint, stack_pointer);
		if (!shown)
			forget_depth(printer, thread);
	}
	return shown < MAX_SHOWN_DEPTH ? shown : MAX_SHOWN_DEPTH;
}

static void add_thread(struct printer *printer, const struct record *record, unsigned int digits,
		       struct buffer *out)
{
	const struct printed_thread thread = thread_of(record);

	buffer_add_string(out,
			  memcmp(&thread, &printer->last_thread, sizeof(thread)) ? "*0x" : " 0x");
	buffer_add_hex(out, thread.tid, digits);
	buffer_add_char(out, ' ');
	printer->last_thread = thread;
}

/* Indentation can be read only if it starts in one column, so then the longest text sets that. */
static size_t column_width(const struct printer *printer, size_t usual, size_t longest)
{
	return printer->indent ? MIN(MAX(usual, longest), MAX_COLUMN_WIDTH) : usual;
}

/* Pads what is past `start`. When indenting, what is too long for that loses its beginning. */
static void end_column(const struct printer *printer, size_t start, size_t width,
		       struct buffer *out)
{
	if (printer->indent && out->length - start > width) {
		size_t kept = width - strlen(ELLIPSIS);

		/* No character is split. */
		while (kept && (out->data[out->length - kept] & 0xc0) == 0x80)
			kept--;
		memmove(out->data + start + strlen(ELLIPSIS), out->data + out->length - kept, kept);
		out->length = start;
		buffer_add(out, ELLIPSIS, strlen(ELLIPSIS));
		out->length += kept;
	}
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

static void add_names(const struct printer *printer, const struct site *site, struct buffer *out)
{
	const struct catalog *catalog = site->object->catalog;
	const bool is_live = printer->style == PRINT_LIVE;
	const size_t width =
		column_width(printer, is_live ? LIVE_COMPONENT_WIDTH : FORMATTED_COMPONENT_WIDTH,
			     catalog->longest_component);
	size_t start = out->length;

	if (is_live)
		buffer_fill(out, ' ', width - MIN(width, site_component_length(site)));
	add_identifier(site, out);
	end_column(printer, start, width + ID_WIDTH, out);
	start = out->length;
	text_escape_string(out, site->tracepoint->name);
	end_column(printer, start, column_width(printer, NAME_WIDTH, catalog->longest_name), out);
}

static void add_live_columns(struct printer *printer, const struct record *record,
			     struct buffer *out)
{
	const enum tracepoint_type type = record->site->type;

	add_thread(printer, record, 0, out);
	add_names(printer, record->site, out);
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

	buffer_add_char(out, ' ');
	add_thread(printer, record, 16, out);
	add_names(printer, record->site, out);
	buffer_add_string(out, looks[type].title);
	if (printer->indent)
		buffer_fill(out, ' ', 2 * advance_depth(printer, record));
	buffer_add_string(out, type_is_exception(type) ? " *" : " ");
	buffer_add_char(out, looks[type].formatted_mark);
}

static void add_loss(const struct loss *loss, struct buffer *out)
{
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

void printer_add_heading(const struct printer *printer, const struct catalog *catalog,
			 struct buffer *out)
{
	const size_t component =
		column_width(printer, FORMATTED_COMPONENT_WIDTH, catalog->longest_component);

	buffer_printf(out, "%-19s %-18s %-*s %-*s %-11s %s\n", "Time (UTC)", "Thread ID",
		      (int)component + ID_WIDTH, "Tracepoint ID",
		      (int)column_width(printer, NAME_WIDTH, catalog->longest_name), "Name", "Type",
		      "Tracepoint Data");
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
