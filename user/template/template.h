/*
 * Parses printf templates and checks them against their arguments. Nothing here allocates, so
 * libtracenote links it too.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEMPLATE_MAX_ARGUMENTS 12
#define TEMPLATE_MAX_LENGTH 4096
/* For widths and precisions. A larger one given through `*` is reduced to this. */
#define TEMPLATE_MAX_WIDTH 4096

#define KIND_CLASS_MASK 0xf0
#define KIND_SIZE_MASK 0x0f

/* An argument's kind is its class plus its size in bytes, as in the ELF note. */
enum argument_class {
	CLASS_SIGNED = 0x10,
	CLASS_UNSIGNED = 0x20,
	CLASS_FLOAT = 0x30,
	CLASS_POINTER = 0x40,
	CLASS_BOOL = 0x50,
	CLASS_STRING = 0x60, /* a pointer that its template reads with %s */
};

static inline enum argument_class kind_class(uint8_t kind)
{
	return kind & KIND_CLASS_MASK;
}

static inline unsigned int kind_size(uint8_t kind)
{
	return kind & KIND_SIZE_MASK;
}

static inline bool kind_is_integer(uint8_t kind)
{
	return kind_class(kind) == CLASS_SIGNED || kind_class(kind) == CLASS_UNSIGNED ||
	       kind_class(kind) == CLASS_BOOL;
}

bool kind_is_valid(uint8_t kind);
/* int32, uint8, double, string and so on. */
const char *kind_name(uint8_t kind);

/* Cuts a number to `size` bytes, then extends it to 8. */
static inline uint64_t integer_extend(uint64_t bits, unsigned int size, bool is_signed)
{
	const unsigned int unused = 64 - 8 * size;

	return is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused)
			 : bits << unused >> unused;
}

enum {
	FIELD_ABSENT = -1,
	FIELD_FROM_ARGUMENT = -2,
};

struct conversion {
	uint16_t start; /* where its % is */
	uint16_t end;
	int16_t width; /* a number, or a FIELD_ value */
	int16_t precision;
	char flags[8];
	char letter;
	uint8_t size;     /* of the integer that the length modifier names */
	uint8_t argument; /* the one that it shows; those for `*` come just before */
};

struct parsed_template {
	const char *text; /* borrowed */
	uint8_t conversion_count;
	uint8_t argument_count;
	/* What printf would take for each argument. An integer's sign is only a hint. */
	uint8_t kinds[TEMPLATE_MAX_ARGUMENTS];
	struct conversion conversions[TEMPLATE_MAX_ARGUMENTS];
};

/* Returns NULL, or what is wrong. */
const char *template_parse(struct parsed_template *parsed, const char *text);
/* Whether printf could take an argument of that kind in that place. */
bool template_accepts(const struct parsed_template *parsed, size_t argument, uint8_t kind);
/* The conversion that shows an argument, or NULL for a width or a precision. */
const struct conversion *template_conversion_of(const struct parsed_template *parsed,
						size_t argument);
