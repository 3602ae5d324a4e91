/*
 * Encodes BPF instructions and resolves their labels. r6 holds the context and r7 the frame, r8
 * and r9 live across the helper calls of one IR instruction, and no other value stays in a
 * register. A term that must be in a register is loaded through r5.
 */
#pragma once

#include <linux/bpf.h>

#include "query/bpf/globals.h"

enum {
	R0 = 0,
	R1 = 1,
	R2 = 2,
	R3 = 3,
	R4 = 4,
	R5 = 5,
	CONTEXT = 6,
	FRAME = 7,
	R8 = 8,
	R9 = 9,
	STACK = 10
};

/* The slots below FRAME_RESERVED. */
enum {
	SLOT_COOKIE = 0,             /* of the thread's last hit */
	SLOT_IS_TAKEN = SLOT_COOKIE, /* in a CPU's frame */
	SLOT_PID = WORD,
	SLOT_TID = 2 * WORD,
	SLOT_SPARE = 3 * WORD
};

struct jump {
	uint32_t from;
	uint32_t label;
};

/* Fill in the first, and zero the rest. */
struct assembler {
	int globals_map;
	VECTOR(struct bpf_insn) code;
	VECTOR(int64_t)
	labels; /* the index of each one's instruction; negative until it is placed */
	VECTOR(struct jump) jumps;
};

void emit_raw(struct assembler *out, uint8_t code, int to, int from, int offset, int32_t number);
void emit_call(struct assembler *out, enum bpf_func_id helper);
void emit_return(struct assembler *out, int32_t value);
void emit_atomic(struct assembler *out, int32_t operation, int base, int offset, int from);

/* These set register `to`. An operation is BPF_ADD or the like, on 64 bits. */
void emit_term(struct assembler *out, int to, struct term value);
void emit_load(struct assembler *out, int to, int base, uint32_t offset);
void emit_math(struct assembler *out, uint8_t operation, int to, struct term value);
void emit_between(struct assembler *out, uint8_t operation, int to, int from);
/* These three give the address of a slot, of a map, and of a GLOBAL(). */
void emit_address(struct assembler *out, int to, uint32_t slot);
void emit_map(struct assembler *out, int to, int fd);
void emit_global(struct assembler *out, int to, size_t offset);

/* r0 = the thread's value in that map, which is made if need be; or 0. */
void emit_thread_storage(struct assembler *out, int map);

/* These set slots. */
void emit_store(struct assembler *out, uint32_t slot, int from);
void emit_set(struct assembler *out, uint32_t slot, struct term value);
void emit_zero(struct assembler *out, uint32_t slot, uint32_t size);
void emit_copy(struct assembler *out, uint32_t slot, int base, uint32_t offset, uint32_t size);
/* Adds one to a GLOBAL(), through r1 and r2. */
void emit_count(struct assembler *out, size_t offset);

/* Labels are numbered from 0. */
uint32_t emit_new_label(struct assembler *out);
void emit_label(struct assembler *out, uint32_t label);
void emit_jump(struct assembler *out, uint32_t label);
void emit_branch(struct assembler *out, uint8_t test, int left, struct term right, uint32_t label);
/* Has the next instruction, a jump or a reference to a function, lead to the label. */
void emit_refer(struct assembler *out, uint32_t label);
/* Whether anything leads to a label that has not been placed yet. */
bool assembler_awaits_label(const struct assembler *out, uint32_t label);

/* Resolves the labels. Returns false if the program is too long for the kernel. */
bool assembler_link(struct assembler *out);
void assembler_free(struct assembler *out);
