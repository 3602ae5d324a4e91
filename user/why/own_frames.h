/* Finds the frames of a stack that a reader cares about: the program's own, not the C library's. */
#pragma once

#include "why/evidence.h"

bool frame_is_system(const struct frame *frame);
/* The index of the innermost frame of the program's own. It is 0 if there is none. */
size_t stack_first_own(const struct call_stack *stack);
/* The same, but past any that have no name, as in a stripped library. */
size_t stack_first_named(const struct call_stack *stack);
/*
 * One past the last frame that names a place: two own frames, or else up to the first that has a
 * line, as outside a library with no debug information. If none has a line, it is four.
 */
size_t stack_place_end(const struct call_stack *stack);
/* Whether its place is in code that has no lines, and ends at a line of the program's. */
bool stack_is_in_library(const struct call_stack *stack);
/* As strcmp. With `by_line`, two lines of a function differ. NULL comes last. */
int frames_compare(const struct frame *a, const struct frame *b, bool by_line);
/* Whether their innermost named frames are in one function. */
bool stacks_share_function(const struct call_stack *a, const struct call_stack *b);
/* Whether the frames that name their places agree: in the function, and with `by_line` in the line.
 */
bool stacks_share_place(const struct call_stack *a, const struct call_stack *b, bool by_line);
