/* Walks a copy of a thread's stack, by call frame information or else by frame pointers. */
#pragma once

#include <tracenote/wire.h>

#include "dwarf/code.h"
#include "elf/registers.h"

/* How many words of struct pt_regs are needed. */
#ifdef __x86_64__
#define SAVED_REGISTER_COUNT (REGISTER_X86_SP + 1)
#else
#define SAVED_REGISTER_COUNT (REGISTER_ARM64_PC + 1)
#endif

struct stack_copy {
	uint64_t registers[SAVED_REGISTER_COUNT];
	uint64_t start;
	struct buffer bytes;
	uint64_t needed; /* how far from `start` unwinding has tried to read, within STACK_COPY_SIZE
			  */
};

struct unwinding {
	struct stack_copy *stack;
	uint64_t registers[DWARF_REGISTER_COUNT];
	uint64_t address; /* within the instruction that this frame is at */
};

enum unwind_result {
	UNWOUND,
	UNWIND_AT_END,
	UNWIND_STUCK,
};

/* How to find the caller's registers at `address`, or NULL. The caller frees it. */
struct call_frame *code_file_frame(struct code_file *code, uint64_t address);

uint64_t stack_copy_pointer(const struct stack_copy *stack);
struct unwinding unwind_start(struct stack_copy *stack);
/* Moves to the caller of code that has not touched the stack, or the link register. */
enum unwind_result unwind_leaf(struct unwinding *unwinding);
/* Moves to the caller. `frame` is for the current address, or NULL. */
enum unwind_result unwind_step(struct unwinding *unwinding, const struct call_frame *frame);

/* An address within the call that a return address follows. */
uint64_t call_before(uint64_t return_address);
/* Where the return address is while the instruction at `address` is next. */
struct caller_rule code_file_caller_rule(struct code_file *code, uint64_t address);
