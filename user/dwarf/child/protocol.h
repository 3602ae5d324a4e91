/*
 * What the tracer and its DWARF child send each other. Both are the same executable, so structures
 * pass as they are. A reply is a uint64_t size and that many bytes.
 */
#pragma once

#include <stdint.h>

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
};

/* How many general registers DWARF numbers. */
#ifdef __x86_64__
#define DWARF_REGISTER_COUNT 17
#else
#define DWARF_REGISTER_COUNT 32
#endif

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
