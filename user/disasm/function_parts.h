/* The bytes of a function that is being decoded, with a mark on each for what is known of it. */
#pragma once

#include "disasm/instruction.h"
#include "elf/file.h"

enum mark {
	MARK_START = 1,       /* the first byte of an instruction */
	MARK_INSIDE = 2,      /* one of its other bytes */
	MARK_TARGET = 4,      /* a direct jump lands here */
	MARK_CASE = 8,        /* a table or a label says that a computed jump may land here */
	MARK_GUESSED = 16,    /* no direct flow reaches it */
	MARK_AFTER_CALL = 32, /* it follows a call, which may never return */
	MARK_UNVERIFIED = 64, /* as in struct transfer */
};

struct part {
	uint64_t start;
	uint64_t size;
	uint8_t *bytes;
	uint8_t *marks;
};

/* The function's own range, and then its cold part if it has one. */
struct parts {
	struct part items[MAX_FUNCTION_PARTS];
	size_t count;
};

#define PROBLEM_UNDECODABLE "some of its code cannot be decoded"
#define PROBLEM_HOLDS_DATA "some of its bytes may be data, which a probe would change"

/* Returns why the function cannot be traced, or NULL. */
const char *parts_add(struct parts *parts, const struct elf_file *file, uint64_t start,
		      uint64_t size);
void parts_free(struct parts *parts);
/* The part that holds `address`, or NULL. */
const struct part *parts_find(const struct parts *parts, uint64_t address);
/* Fails outside the part, and for bytes that are no instruction. */
bool part_decode(const struct part *part, uint64_t address, struct instruction *instruction);
