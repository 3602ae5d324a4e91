/* Finds the frames of a stack that a reader cares about: the program's own, not the C library's. */
#pragma once

#include "why/evidence.h"

bool frame_is_system(const struct frame *frame);
/* The index of the innermost frame of the program's own. It is 0 if there is none. */
size_t stack_first_own(const struct call_stack *stack);
/* Whether their first `count` own frames agree: in the function, and with `by_line` in the line. */
bool stacks_agree(const struct call_stack *a, const struct call_stack *b, size_t count,
		  bool by_line);
