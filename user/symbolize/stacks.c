#include "symbolize/stacks.h"

#include "dwarf/lines.h"
#include "util/text.h"

#define MAX_KNOWN_PLACES 65536
/* The function that tracenote.h inlines where a TN_SCOPE ends. */
#define SCOPE_CLEANUP "tn_i_leave"

/* It is the table's first frame, so that it exists even when the table is full. */
static const struct frame *incomplete(struct stacks *stacks)
{
	if (!stacks->frames.frames.count)
		frame_table_add(&stacks->frames, &(struct frame){ INCOMPLETE_STACK });
	return stacks->frames.frames.items[0];
}

static const struct frame *add_frame(struct stacks *stacks, const struct frame *frame)
{
	const struct frame *otherwise = incomplete(stacks);

	return frame_table_add(&stacks->frames, frame) ?: otherwise;
}

static struct known_place *find_place(struct stacks *stacks, struct mapped_file *file,
				      uint64_t offset)
{
	struct known_place *place;
	place_vector sources;
	uint64_t address;

	HASH_FIND(hh, file->places, &offset, sizeof(offset), place);
	if (place || !elf_file_address(&file->code->elf, offset, &address))
		return place;
	if (stacks->place_count++ == MAX_KNOWN_PLACES) {
		mapped_files_forget_places(stacks->address_spaces.files);
		stacks->place_count = 0;
	}
	place = memory_copy(&(struct known_place){ offset, address }, sizeof(*place));
	HASH_ADD(hh, file->places, offset, sizeof(offset), place);
	sources = code_file_places(file->code, address);
	vector_for_each(source, &sources)
		vector_push(&place->frames,
			    add_frame(stacks, &(struct frame){ source->function, source->file,
							       file->code->elf.path, address,
							       source->line }));
	places_free(&sources);
	return place;
}

struct caller_plan stacks_plan_caller(struct stacks *stacks, const struct site *site)
{
	struct mapped_file *file = address_spaces_add_file(
		&stacks->address_spaces, site->object->fd, site->object->path, NULL);
	const struct known_place *place = file ? find_place(stacks, file, site->offset) : NULL;

	/* A registered probe is called from libtracenote, whoever asked for it. */
	if (!place || site->object->is_registered)
		return (struct caller_plan){ 0 };
	if (place->frames.count > 1 && !site->tracepoint->is_function)
		return (struct caller_plan){ .inlined_at = place->frames.items[1] };
	return (struct caller_plan){ code_file_caller_rule(file->code, site->address) };
}

static struct known_place *place_for(struct stacks *stacks, const struct record *record,
				     uint64_t address, struct file_location *location)
{
	*location = address_spaces_find(&stacks->address_spaces, (pid_t)record->thread->pid,
					record->time, address);
	return location->file ? find_place(stacks, location->file, location->offset) : NULL;
}

static const struct frame *add_generated_frame(struct stacks *stacks, const char *name)
{
	return add_frame(stacks, &(struct frame){ name, .object = GENERATED_CODE });
}

const struct frame *stacks_find_caller(struct stacks *stacks, const struct record *record,
				       uint64_t return_address)
{
	struct file_location location = { 0 };
	const struct known_place *place =
		return_address ? place_for(stacks, record, call_before(return_address), &location)
			       : NULL;
	const struct frame *frame = place ? place->frames.items[0]
				    : location.generated
					    ? add_generated_frame(stacks, location.generated)
					    : NULL;

	return frame && frame->index ? frame : NULL;
}

/* Returns how to unwind from there, if that is known. */
static const struct call_frame *add_frames_at(struct stacks *stacks, const struct record *record,
					      uint64_t address)
{
	struct file_location location;
	struct known_place *place = place_for(stacks, record, address, &location);
	/* A function's first instruction can belong to another that was inlined into it. */
	const bool is_boundary =
		!stacks->walked.count && record->site && record->site->tracepoint->is_function;

	if (location.generated) {
		vector_push(&stacks->walked, add_generated_frame(stacks, location.generated));
		return NULL;
	}
	/* Samples of code that is made at run time would fill the table with their addresses. */
	if (!place) {
		vector_push(
			&stacks->walked,
			add_frame(stacks, &(struct frame){ .offset = record->kind == RECORD_SAMPLE
									     ? 0
									     : address }));
		return NULL;
	}
	for (size_t i = is_boundary ? place->frames.count - 1 : 0; i < place->frames.count; i++) {
		const struct frame *frame = place->frames.items[i];

		if (i + 1 == place->frames.count || !frame->function ||
		    strcmp(frame->function, SCOPE_CLEANUP) != 0)
			vector_push(&stacks->walked, frame);
	}
	if (!place->has_sought_unwinding)
		place->unwinding = mapped_file_call_frame(location.file, place->address);
	place->has_sought_unwinding = true;
	return place->unwinding;
}

/* clang can give a site's nop the line of a neighbouring statement, so the note's line is used. */
static const struct frame *with_line_of(struct stacks *stacks, const struct frame *frame,
					const struct site *site)
{
	struct frame corrected = *frame;

	if (!site->file || !site->line || !frame->object || frame->line == site->line)
		return frame;
	corrected.line = site->line;
	if (!frame->file || !text_ends_with(frame->file, site->file))
		corrected.file = site->file;
	return add_frame(stacks, &corrected);
}

/*
 * Whether the innermost frame, which has no call frame information, has not touched the stack: a
 * call through a wild pointer, or glibc's clone, which leaves that out around its system call.
 */
static bool is_leaf(const struct frame *frame, const struct record *record)
{
	return frame->object ? !record->site && strstr(frame->object, "/libc.so")
			     : record->kind == RECORD_CRASH;
}

/* On x86-64, Python's trampolines keep one word on the stack, and set up no frame pointer. */
static bool is_python_trampoline(const struct frame *frame)
{
	return HOST_MACHINE == EM_X86_64 && frame->function &&
	       text_starts_with(frame->function, "py::");
}

static enum unwind_result step_to_caller(const frame_vector *walked, const struct record *record,
					 struct unwinding *unwinding,
					 const struct call_frame *frame)
{
	const struct frame *last = walked->items[walked->count - 1];

	if (!frame && is_python_trampoline(last)) {
		unwinding->registers[DWARF_STACK_POINTER] += sizeof(uint64_t);
		return unwind_leaf(unwinding);
	}
	return !frame && walked->count == 1 && is_leaf(last, record)
		       ? unwind_leaf(unwinding)
		       : unwind_step(unwinding, frame);
}

void stacks_walk(struct stacks *stacks, struct stack_copy *copy, bool finds_end,
		 struct record *record)
{
	const bool is_limited = stacks->depth && stacks->depth < MAX_STACK_DEPTH;
	const size_t limit = is_limited ? stacks->depth : MAX_STACK_DEPTH - 1;
	struct unwinding unwinding = unwind_start(copy);
	frame_vector *walked = &stacks->walked;
	enum unwind_result result;
	bool is_whole;

	walked->count = 0;
	if (record->site && record->site->is_scope_exit)
		unwind_leaf(&unwinding);
	do {
		const struct call_frame *frame = add_frames_at(stacks, record, unwinding.address);

		result = step_to_caller(walked, record, &unwinding, frame);
	} while (result == UNWOUND && walked->count < (finds_end ? MAX_STACK_DEPTH : limit));
	if (record->site && !record->site->is_scope_exit)
		walked->items[0] = with_line_of(stacks, walked->items[0], record->site);
	is_whole = (result == UNWIND_AT_END && walked->count <= limit) ||
		   (is_limited && walked->count >= limit);
	if (walked->count > limit)
		walked->count = limit;
	if (!is_whole)
		vector_push(walked, incomplete(stacks));
	record->stack = walked->items;
	record->stack_depth = walked->count;
}

void stacks_free(struct stacks *stacks)
{
	address_spaces_free(&stacks->address_spaces);
	frame_table_free(&stacks->frames);
	vector_free(&stacks->walked);
}

void stack_copy_add(struct stack_copy *copy, const struct stack_message *piece)
{
	uint64_t offset;

	if (!copy->bytes.length)
		copy->start = piece->address;
	offset = piece->address - copy->start;
	if (offset < copy->bytes.length || offset > STACK_COPY_SIZE)
		return;
	buffer_fill(&copy->bytes, 0, offset - copy->bytes.length);
	buffer_add(&copy->bytes, piece->bytes, sizeof(piece->bytes));
}
