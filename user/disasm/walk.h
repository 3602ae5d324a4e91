/* A function's code as it is being decoded, which function.c and cases.c share. */
#pragma once

#include "disasm/function.h"
#include "dwarf/eh_frame.h"

enum mark {
	MARK_START = 1,
	MARK_INSIDE = 2,
	MARK_TARGET = 4,
	MARK_CASE = 8,        /* a table or a label says that a computed jump may land here */
	MARK_GUESSED = 16,    /* no direct flow reaches it */
	MARK_AFTER_CALL = 32, /* which may never return */
};

/* The function's own range, or its cold part. */
struct part {
	uint64_t start;
	uint64_t size;
	uint8_t *bytes;
	uint8_t *marks;
};

struct transfer {
	uint64_t address;
	struct instruction instruction;
	bool leaves;
	bool is_doubtful;
};

/* An address in the function that its code reads, or takes for anything but a jump. */
struct data_use {
	uint64_t address;
	bool is_read;
};

struct walk {
	struct code_file *code;
	struct part parts[MAX_FUNCTION_PARTS];
	size_t part_count;
	code_address_vector pending;
	VECTOR(struct transfer) transfers;
	VECTOR(struct data_use) data_uses;
	code_address_vector tables; /* what it refers to elsewhere, and is not yet read */
	size_t cases_read;
	bool has_computed_jump;
	bool has_exclusive;
	bool is_guessing;
	bool is_doubtful; /* no table names what is being decoded */
};

static inline struct part *part_at(struct walk *walk, uint64_t address)
{
	for (struct part *part = walk->parts; part < walk->parts + walk->part_count; part++) {
		if (address - part->start < part->size)
			return part;
	}
	return NULL;
}

static inline bool decode(const struct part *part, uint64_t address,
			  struct instruction *instruction)
{
	const uint64_t offset = address - part->start;

	return offset < part->size &&
	       (HOST_MACHINE == EM_X86_64 ? instruction_decode_x86 : instruction_decode_arm64)(
		       part->bytes + offset, part->size - offset, address, instruction);
}

/* cases.c */
void cases_note_reference(struct walk *walk, uint64_t address,
			  const struct instruction *instruction);
/* Whether a computed jump is known to land there. */
bool cases_include(struct walk *walk, uint64_t address);
/* Whether bytes that were decoded may be data after all. */
bool cases_overlap_data(struct walk *walk);
