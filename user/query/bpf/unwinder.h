/*
 * BPF that walks the thread's user stack, by the rows in query/bpf/unwind_tables.h, and by frame
 * pointers where there are none.
 */
#pragma once

#include "query/bpf/emitter.h"

/* A walk's state is in these words, from slot `a` of each instruction on. */
enum walk_word {
	WALK_ADDRESS, /* of the next frame; 0 at the end */
	WALK_STACK_POINTER,
	WALK_FRAME_POINTER,
	WALK_LINK,        /* arm64's link register */
	WALK_DEPTH,       /* how many addresses have been stored */
	WALK_IS_RETURN,   /* 1 if the address follows a call, whose row is the one that applies */
	WALK_IS_AT_ENTRY, /* the function has not touched the stack */
	/* These are for one step. The first four are the fields of a struct unwind_row. */
	WALK_FRAME,
	WALK_RETURN_OFFSET,
	WALK_SAVED_OFFSET,
	WALK_IS_SIGNAL,
	WALK_SOUGHT,
	WALK_LOW,
	WALK_END,
	WALK_PROBE,
	WALK_WORDS,
};

/* The state must be zeroed. */
void emit_walk_start(struct emitter *emitter, const struct instruction *step);
/* Adds the address to the `size` bytes at slot `to`, and moves to the caller. */
void emit_walk_step(struct emitter *emitter, const struct instruction *step);
