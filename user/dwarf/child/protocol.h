/*
 * What the tracer and its DWARF child send each other. Both are the same executable, so structures
 * pass as they are. A reply is a uint64_t size and that many bytes.
 */
#pragma once

#include <stdint.h>

#include "elf/registers.h"
#include "util/number.h"

#define DWARF_CHILD_NAME "tracenote-dwarf"
/* The tracer stops the child when its resident memory passes this. */
#define DWARF_MAX_MEMORY (2 * GIB)
/* For .eh_frame, its index, and the table of exception handlers. */
#define MAX_FRAME_TABLE_SIZE (256 * MIB)

/* Limits on a reply. */
#define DWARF_MAX_NESTING 128
#define DWARF_MAX_TEXT_LENGTH 4096
#define DWARF_MAX_FRAME_OPERATIONS 128
#define DWARF_MAX_HANDLERS (1 << 20)
#define DWARF_MAX_REPLY_SIZE (16 * MIB)

enum dwarf_request_kind {
	/*
	 * Reply: a function's symbol, a file's name and a line, as in util/varint.h, for the code
	 * at `address` and then for each call that it was inlined at. Unknown ones are empty or 0.
	 */
	DWARF_REQUEST_PLACES,
	/* Reply: a struct call_frame for `address`, or nothing. */
	DWARF_REQUEST_FRAME,
	/*
	 * Reply: the addresses of the landing pads of the function at `address`, as varints ending
	 * in a 0. Nothing if its table cannot be read.
	 */
	DWARF_REQUEST_HANDLERS,
	/*
	 * Reply: a struct unwind_row for each change of rule from `address` on, and one at the end.
	 */
	DWARF_REQUEST_UNWIND_ROWS,
	/*
	 * Reply: a varint that is 1 if all of the DWARF was read. Then, for each function that was
	 * inlined, its symbol, the number of copies, and the address of one that is not inlined, or
	 * 0.
	 */
	DWARF_REQUEST_INLINED,
	/* Reply: the prototype of the function at `address`, as in prototype.h, or nothing. */
	DWARF_REQUEST_PROTOTYPE,
	/* Reply: nothing. */
	DWARF_REQUEST_CLOSE,
};

/* The descriptors that come with the first request about a file. */
enum dwarf_descriptor {
	DWARF_FD_CODE = 0,
	DWARF_FD_DEBUG = 1,  /* the file that holds its DWARF, which may be the same one */
	DWARF_FD_SHARED = 2, /* dwz's shared file, if there is one */
};

struct dwarf_request {
	enum dwarf_request_kind kind;
	uint32_t file; /* the number of the tracer's descriptor for it */
	uint64_t address;
	uint64_t entry_offset; /* for handlers: of the function's entry in .eh_frame */
	uint64_t end;          /* for rows: they may stop before this */
	bool is_copy;          /* for a prototype: the compiler may have changed how it is called */
	bool is_global; /* for a prototype: other files can call it, so it has lost no parameter */
	bool follows_pointers; /* for a prototype: the types that they lead to are wanted too */
	char root[32];         /* with the descriptors: as in struct elf_file, or empty */
};

/* How much room dwarf_frame_register needs for an expression that it makes up. */
#define LIBDW_RULE_OPERATIONS 3

/* The general registers, by DWARF's numbers. */
#ifdef __x86_64__
#define DWARF_REGISTER_COUNT 17
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#else
#define DWARF_REGISTER_COUNT 32
#define DWARF_FRAME_POINTER 29
#define DWARF_STACK_POINTER 31
#endif

/* Its number in elf/registers.h. */
static inline uint8_t register_from_dwarf(unsigned int number)
{
#ifdef __x86_64__
	static const uint8_t saved_at[DWARF_REGISTER_COUNT] = {
		REGISTER_X86_AX,  REGISTER_X86_DX,  REGISTER_X86_CX,  REGISTER_X86_BX,
		REGISTER_X86_SI,  REGISTER_X86_DI,  REGISTER_X86_BP,  REGISTER_X86_SP,
		REGISTER_X86_R8,  REGISTER_X86_R9,  REGISTER_X86_R10, REGISTER_X86_R11,
		REGISTER_X86_R12, REGISTER_X86_R13, REGISTER_X86_R14, REGISTER_X86_R15,
		REGISTER_X86_IP,
	};

	return saved_at[number];
#else
	return number;
#endif
}

enum frame_rule_kind {
	FRAME_RULE_UNREADABLE,
	FRAME_RULE_UNDEFINED,
	FRAME_RULE_SAME_VALUE,
	FRAME_RULE_EXPRESSION,
};

struct frame_rule {
	uint16_t kind;
	/* An expression's place in the frame's operations. */
	uint16_t first;
	uint16_t count;
};

struct frame_operation {
	uint64_t atom; /* a DW_OP_ value */
	uint64_t number;
	uint64_t number2;
};

/* How to find the caller's registers, at the addresses from `start` to before `end`. */
struct call_frame {
	uint64_t start; /* the one that was asked about, as libdw's start of the row can be too low
			 */
	uint64_t end;
	uint32_t return_register;
	uint32_t is_signal;              /* the kernel made the frame, to run a signal's handler */
	struct frame_rule frame_address; /* the CFA */
	struct frame_rule registers[DWARF_REGISTER_COUNT];
	struct frame_operation operations[];
};

enum unwind_base {
	UNWIND_UNKNOWN, /* so frame pointers are followed */
	UNWIND_FROM_STACK_POINTER,
	UNWIND_FROM_FRAME_POINTER,
	UNWIND_OUTERMOST,
};

/* A struct call_frame cut down to what a BPF program needs to step to the caller. */
struct unwind_row {
	uint32_t start;       /* from the address that was asked for; it lasts until the next row */
	int32_t frame_offset; /* the CFA, from the base */
	int32_t return_offset; /* where the return address is, from the CFA; 0 for the link register
				*/
	int16_t saved_offset; /* where the frame pointer is, from the return address; 0 if unchanged
			       */
	uint8_t base;         /* enum unwind_base */
	uint8_t is_signal;    /* the caller's stack pointer is not the CFA, but stored there */
};
