#include "why/own_frames.h"

#include "util/text.h"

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

static bool texts_agree(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool stacks_agree(const struct call_stack *a, const struct call_stack *b, size_t count,
		  bool by_line)
{
	size_t in_a, in_b;

	if (a == b || !a || !b)
		return a == b;
	in_a = stack_first_own(a);
	in_b = stack_first_own(b);
	for (; count && in_a < a->depth && in_b < b->depth; count--) {
		const struct frame *one = a->frames[in_a++], *other = b->frames[in_b++];

		if (!texts_agree(one->function, other->function) ||
		    !texts_agree(one->object, other->object) ||
		    (by_line &&
		     (one->line != other->line || (!one->line && one->offset != other->offset))))
			return false;
	}
	return true;
}
