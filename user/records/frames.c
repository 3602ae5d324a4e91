#include "records/frames.h"

#include "records/entry.h"
#include "util/text.h"

/* These limits let the definitions for the deepest stack fit in one chunk. */
#define MAX_FUNCTION_LENGTH 1024
#define MAX_PATH_LENGTH 512

struct stored_frame {
	struct frame frame;
	UT_hash_handle hh;
	char fields[]; /* its key, which its strings point into */
};

static void add_terminated(struct buffer *out, const char *text, size_t length)
{
	buffer_add(out, text, length);
	buffer_add_char(out, '\0');
}

/* A long path keeps its end, which has the name of the file. */
static void add_path(struct buffer *out, const char *path)
{
	const size_t length = path ? strlen(path) : 0;
	const size_t kept = length < MAX_PATH_LENGTH ? length : MAX_PATH_LENGTH;

	add_terminated(out, path ? path + length - kept : "", kept);
}

static struct buffer key_of(const struct frame *frame)
{
	struct buffer key = { 0 };

	add_terminated(&key, frame->function,
		       frame->function ? strnlen(frame->function, MAX_FUNCTION_LENGTH) : 0);
	add_path(&key, frame->file);
	add_path(&key, frame->object);
	wire_add_number(&key, frame->offset);
	wire_add_number(&key, frame->line);
	return key;
}

static const char *take_string(struct cursor *key)
{
	const char *text = cursor_terminated(key);

	return *text ? text : NULL;
}

static struct stored_frame *store(struct frame_table *table, const struct buffer *key,
				  uint32_t index)
{
	struct stored_frame *stored = memory_zeroed(1, sizeof(*stored) + key->length);
	struct cursor fields =
		cursor_over(memcpy(stored->fields, key->data, key->length), key->length);

	stored->frame.function = take_string(&fields);
	stored->frame.file = take_string(&fields);
	stored->frame.object = take_string(&fields);
	stored->frame.offset = cursor_number(&fields);
	stored->frame.line = cursor_number(&fields);
	stored->frame.index = index;
	vector_reach(&table->frames, index);
	table->frames.items[index] = &stored->frame;
	return stored;
}

const struct frame *frame_table_add(struct frame_table *table, const struct frame *frame)
{
	struct buffer key = key_of(frame);
	struct stored_frame *stored;

	HASH_FIND(hh, table->by_fields, key.data, key.length, stored);
	if (!stored && table->frames.count < MAX_FRAMES) {
		stored = store(table, &key, table->frames.count);
		HASH_ADD_KEYPTR(hh, table->by_fields, stored->fields, key.length, stored);
	}
	buffer_free(&key);
	return stored ? &stored->frame : NULL;
}

void frame_encode(const struct frame *frame, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_FRAME);

	wire_add_number(out, frame->index);
	wire_add_string(out, frame->function);
	wire_add_string(out, frame->file);
	wire_add_number(out, frame->line);
	wire_add_string(out, frame->object);
	wire_add_number(out, frame->offset);
	wire_prefix_size(out, start);
}

bool frame_table_define(struct frame_table *table, uint32_t index, struct cursor *fields)
{
	char *function = cursor_string(fields), *file = cursor_string(fields);
	const uint32_t line = cursor_number(fields);
	char *object = cursor_string(fields);
	struct buffer key =
		key_of(&(struct frame){ function, file, object, cursor_number(fields), line });

	if (!fields->failed)
		store(table, &key, index);
	buffer_free(&key);
	free(function);
	free(file);
	free(object);
	return !fields->failed;
}

void frame_table_free(struct frame_table *table)
{
	HASH_CLEAR(hh, table->by_fields);
	vector_for_each(frame, &table->frames)
		free((void *)*frame);
	vector_free(&table->frames);
}

void frame_add_text(const struct frame *frame, struct buffer *out)
{
	const char *path = frame->file ? frame->file : frame->object;
	const char *slash = path ? strrchr(path, '/') : NULL;

	buffer_add_string(out, frame->function ? frame->function : "??");
	if (frame->file)
		buffer_printf(out, " (%s:%u)", slash ? slash + 1 : path, frame->line);
	else if (frame->object && !frame->offset)
		buffer_printf(out, " (%s)", slash ? slash + 1 : path);
	else if (frame->object)
		buffer_printf(out, " (%s+0x%llx)", slash ? slash + 1 : path,
			      (unsigned long long)frame->offset);
	else if (frame->offset)
		buffer_printf(out, " (0x%llx)", (unsigned long long)frame->offset);
}

void frame_add_escaped(const struct frame *frame, struct buffer *scratch, struct buffer *out)
{
	scratch->length = 0;
	frame_add_text(frame, scratch);
	text_escape(out, scratch->data, scratch->length);
}

void stack_add_lines(const struct frame *const *stack, size_t depth, struct buffer *scratch,
		     struct buffer *out)
{
	for (size_t i = 0; i < depth; i++) {
		buffer_printf(out, "\n    [%zu] ", i + 1);
		frame_add_escaped(stack[i], scratch, out);
	}
}
