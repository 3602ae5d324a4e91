/*
 * A function's parameters and their types, as the child sends them: a struct prototype, and then
 * its types, their members and the strings. A name is an offset in those strings, and 0 is "".
 */
#pragma once

#include "elf/operand_types.h"

#define PROTOTYPE_MAX_PARAMETERS 32
#define PROTOTYPE_MAX_TYPES 4096
#define PROTOTYPE_MAX_MEMBERS 65536
#define PARAMETER_MAX_WORDS 2

enum type_kind {
	KIND_VOID, /* type 0 is this */
	KIND_SIGNED,
	KIND_UNSIGNED,
	KIND_BOOL,
	KIND_CHAR, /* a pointer to it, or an array of it, is a string */
	KIND_FLOAT,
	KIND_POINTER, /* or a reference */
	KIND_ARRAY,
	KIND_STRUCT, /* or a class, or a union */
	KIND_OTHER,  /* such as long double, a vector, or a struct whose members are not known */
	TYPE_KIND_COUNT
};

/* Whether a value of that kind is more than a number or a pointer. */
static inline bool type_kind_is_compound(uint32_t kind)
{
	return kind == KIND_ARRAY || kind == KIND_STRUCT || kind == KIND_OTHER;
}

/* With its typedefs and qualifiers taken off. What it holds by value has a lower index. */
struct source_type {
	uint32_t kind;
	uint32_t size;
	uint32_t name;
	uint32_t target; /* the type that it points to, or that of its elements */
	uint32_t count;  /* of its elements or members */
	uint32_t first_member;
	uint32_t value_names;            /* of an enum, as in struct argument */
	uint32_t is_passed_by_reference; /* as a C++ class with a destructor is */
};

struct source_member {
	uint32_t name; /* none for a base class, or an anonymous struct or union */
	uint32_t type;
	uint32_t offset;
	uint16_t bit_offset;
	uint16_t bit_width; /* 0 unless it is a bit field */
};

/* Where a value is at its function's first instruction, or for a result at the last. */
enum value_place {
	PLACE_UNKNOWN,
	PLACE_OPTIMISED_OUT,
	PLACE_FLOAT_REGISTER, /* which BPF cannot read */
	PLACE_WORDS,          /* each of its words is given */
	PLACE_INDIRECT,       /* the first word is its address */
	PLACE_COUNT
};

struct parameter {
	uint32_t name;
	uint32_t type;
	uint32_t spelling; /* of the type, as in the source */
	uint32_t place;
	/* The program counter in these stands for the function's address. */
	struct operand words[PARAMETER_MAX_WORDS];
};

struct prototype {
	uint32_t parameter_count;
	uint32_t type_count;
	uint32_t member_count;
	uint16_t takes_more;      /* it is variadic, or has too many parameters to list */
	uint16_t may_lack_result; /* the compiler drops one that its callers know or ignore */
	struct parameter result;
	struct parameter parameters[PROTOTYPE_MAX_PARAMETERS];
};
