/* Where a value is when a probe fires: in a register, in memory, or a constant. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "elf/registers.h"

/* No process has memory below this address, so a smaller number is not an address. */
#define LOWEST_ADDRESS 0x10000

enum operand_form {
	OPERAND_UNREADABLE,
	OPERAND_VALUE,  /* the sum itself: a register or a constant */
	OPERAND_MEMORY, /* `size` bytes at the sum */
	OPERAND_FORM_COUNT
};

enum index_width {
	INDEX_64,
	INDEX_UNSIGNED_32,
	INDEX_SIGNED_32,
};

/*
 * sum = (base >> base_shift) + (index << index_shift) + displacement. The result is then cut to
 * `size` bytes and extended. An operand that names a symbol is relative to the program counter,
 * taken as the address in the site's note.
 */
struct operand {
	enum operand_form form;
	enum index_width index_width;
	uint8_t size;
	bool is_signed;
	bool is_float;
	bool is_thread_local; /* the thread pointer is added to the sum */
	uint8_t base;
	uint8_t base_shift; /* 8 for %ah, %bh, %ch and %dh */
	uint8_t index;
	uint8_t index_shift;
	int64_t displacement;
};

/* The word that is a register plus a number, or the one in memory at that sum. */
static inline struct operand operand_from(enum operand_form form, uint8_t base,
					  int64_t displacement)
{
	return (struct operand){ form, .size = 8, .base = base, .index = REGISTER_NONE,
				 .displacement = displacement };
}

static inline struct operand operand_in_register(uint8_t number)
{
	return operand_from(OPERAND_VALUE, number, 0);
}

/* What it takes to parse one. */
struct operand_context {
	uint16_t machine; /* EM_X86_64 or EM_AARCH64 */
	uint64_t site_address;
	bool (*find_symbol)(void *symbols, const char *name, uint64_t *address);
	void *symbols;
};
