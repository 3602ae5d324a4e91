/*
 * Turns a routine into BPF. r6 holds the context and r7 the frame, r8 and r9 live across the calls
 * of one instruction, and nothing else is kept in a register. The verifier does not track what is
 * in a frame, so paths merge again at once and its work grows only with the length of the code.
 */
#pragma once

#include <linux/bpf.h>

#include "query/bpf/kernel.h"

enum {
	R0,
	R1,
	R2,
	R3,
	R4,
	R5,
	CONTEXT,
	FRAME,
	R8,
	R9,
	STACK
};

/* The reserved slots. */
enum {
	SLOT_COOKIE = 0,
	SLOT_PID = WORD,
	SLOT_TID = 2 * WORD,
	SLOT_SPARE = 3 * WORD
};

#define GLOBAL(member) offsetof(struct query_globals, member)

struct jump {
	uint32_t from;
	uint32_t label;
};

/* Fill in the first five, and zero the rest. */
struct emitter {
	const struct query_kernel *kernel;
	struct probe_site *const *sites;
	size_t site_count;
	uint32_t first_cookie;
	int frame_map;

	VECTOR(struct bpf_insn) code;
	VECTOR(struct bpf_func_info) functions;
	/* The routine's labels come first, by index. Each has its place, or one of LABEL_*. */
	VECTOR(int64_t) labels;
	VECTOR(struct jump) jumps;
	VECTOR(struct jump) loops; /* the index of each, and the label of its callback */
	bool may_sleep;
	/* While an argument is fetched: the slot in which a failure sets `argument_bit`, or 0. */
	uint32_t unreadable_slot;
	uint64_t argument_bit;
};

enum {
	LABEL_UNUSED = -2,
	LABEL_WANTED = -1
};

/* Returns false if the program is too long. */
bool emit_program(struct emitter *emitter);
void emitter_free(struct emitter *emitter);

/* assembler.c. A term's slot is loaded through r5 where an operand must be a register. */
void emit_raw(struct emitter *emitter, uint8_t code, int to, int from, int offset, int32_t number);
void emit_load(struct emitter *emitter, int to, int base, uint32_t offset);
void emit_store(struct emitter *emitter, uint32_t slot, int from);
void emit_set(struct emitter *emitter, uint32_t slot, struct term value);
void emit_term(struct emitter *emitter, int to, struct term value);
void emit_math(struct emitter *emitter, uint8_t operation, int to, struct term value);
void emit_between(struct emitter *emitter, uint8_t operation, int to, int from);
void emit_address(struct emitter *emitter, int to, uint32_t slot);
void emit_map(struct emitter *emitter, int to, int fd);
void emit_global(struct emitter *emitter, int to, size_t offset);
void emit_call(struct emitter *emitter, enum bpf_func_id helper);
void emit_atomic(struct emitter *emitter, int32_t operation, int base, int offset, int from);
/* Adds one to a global, through r1 and r2. */
void emit_count(struct emitter *emitter, size_t offset);
void emit_zero(struct emitter *emitter, uint32_t slot, uint32_t size);
void emit_copy(struct emitter *emitter, uint32_t slot, int base, uint32_t offset, uint32_t size);
void emit_return(struct emitter *emitter, int32_t value);
uint32_t emit_new_label(struct emitter *emitter);
void emit_label(struct emitter *emitter, uint32_t label);
void emit_jump(struct emitter *emitter, uint32_t label);
void emit_branch(struct emitter *emitter, uint8_t test, int left, struct term right,
		 uint32_t label);
/* Makes a jump, or a reference to a function, of the next instruction. */
void emit_refer(struct emitter *emitter, uint32_t label);
bool emit_link(struct emitter *emitter);

/* emit_entry.c: finds the frame, passes over hits that are not ours, and fills in the inputs. */
void emit_entry(struct emitter *emitter, uint32_t done);
/* At a return instruction, where the function is about to go. */
void emit_return_address(struct emitter *emitter, uint32_t slot);
/* emit_memory.c */
void emit_read_failure(struct emitter *emitter, enum fault fault);
void emit_read(struct emitter *emitter, const struct instruction *step);
void emit_read_string(struct emitter *emitter, const struct instruction *step);
void emit_builtin(struct emitter *emitter, const struct instruction *step);
/* emit_maps.c */
void emit_map_use(struct emitter *emitter, const struct instruction *step);
void emit_loop(struct emitter *emitter, const struct instruction *step, uint32_t callback);
void emit_callback_start(struct emitter *emitter, const struct instruction *loop);
void emit_send(struct emitter *emitter, const struct instruction *step);
