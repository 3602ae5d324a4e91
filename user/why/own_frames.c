#include "why/own_frames.h"

#include <sys/param.h>

#include "util/text.h"

#define PLACE_FRAMES 2
#define PLACE_FRAMES_WITHOUT_LINES 4

bool frame_is_system(const struct frame *frame)
{
	static const char *const libraries[] = { "libc.so", "libpthread", "libm.so",  "libstdc++",
						 "libc++",  "libgcc_s",   "ld-linux", "[vdso]" };

	for (size_t i = 0; frame->object && i < ARRAY_SIZE(libraries); i++) {
		if (text_starts_with(basename(frame->object), libraries[i]))
			return true;
	}
	/* What was inlined from a system header, such as std::mutex::lock. */
	return frame->file && (text_starts_with(frame->file, "/usr/include/") ||
			       strstr(frame->file, "/include/c++/"));
}

size_t stack_first_own(const struct call_stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->object && !frame_is_system(frame))
			return i;
	}
	return 0;
}

size_t stack_first_named(const struct call_stack *stack)
{
	const size_t first = stack_first_own(stack);

	for (size_t i = first; i < stack->depth && !frame_is_system(stack->frames[i]); i++) {
		if (stack->frames[i]->function)
			return i;
	}
	return first;
}

size_t stack_place_end(const struct call_stack *stack)
{
	const size_t first = stack_first_own(stack);

	if (stack->frames[first]->line)
		return MIN(first + PLACE_FRAMES, stack->depth);
	for (size_t i = first; i < stack->depth; i++) {
		if (stack->frames[i]->line && !frame_is_system(stack->frames[i]))
			return i + 1;
	}
	return MIN(first + PLACE_FRAMES_WITHOUT_LINES, stack->depth);
}

bool stack_is_in_library(const struct call_stack *stack)
{
	const struct frame *last = stack->frames[stack_place_end(stack) - 1];

	return !stack->frames[stack_first_own(stack)]->line && last->line && !frame_is_system(last);
}

int frames_compare(const struct frame *a, const struct frame *b, bool by_line)
{
	if (a == b || !a || !b)
		return compare_numbers(!a, !b);
	return strcmp(a->function ?: "", b->function ?: "") ?: strcmp(a->object ?: "", b->object ?: "")
	       ?: !by_line ? 0
	       : a->line || b->line ? compare_numbers(a->line, b->line) : compare_numbers(a->offset, b->offset);
}

bool stacks_share_function(const struct call_stack *a, const struct call_stack *b)
{
	if (a == b || !a || !b)
		return a == b;
	return !frames_compare(a->frames[stack_first_named(a)], b->frames[stack_first_named(b)],
			       false);
}

bool stacks_share_place(const struct call_stack *a, const struct call_stack *b, bool by_line)
{
	const size_t in_a = stack_first_own(a), in_b = stack_first_own(b),
		     end_a = stack_place_end(a);

	/* Within a library that has no lines, the way from the program's call does not matter. */
	if (stack_is_in_library(a))
		return !frames_compare(a->frames[in_a], b->frames[in_b], false) &&
		       !frames_compare(a->frames[end_a - 1], b->frames[stack_place_end(b) - 1],
				       by_line);
	for (size_t i = 0; in_a + i < end_a && in_b + i < b->depth; i++) {
		if (frames_compare(a->frames[in_a + i], b->frames[in_b + i], by_line))
			return false;
	}
	return true;
}
