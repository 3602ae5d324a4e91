/*
 * IFUNCs, such as memcpy: the loader runs a resolver, which picks one of several implementations.
 *
 * All that the resolver can pick are probed, as a probe is on a file and outlasts an exec, and a
 * library may be probed before it is relocated. A process calls only the one that it was given.
 */
#pragma once

#include <sys/types.h>

#include "dwarf/code.h"
#include "elf/symbols.h"

/* Fill in the first two, and zero the rest. */
struct indirect_file {
	struct code_file *code;
	pid_t thread; /* of a process that maps it, or 0 */
	bool has_sought_mapping;
	bool is_mapped;
	uint64_t bias; /* what the process adds to the file's addresses */
};

struct implementations {
	symbol_vector functions; /* they have no names */
	uint64_t used; /* the address of the one that the process has, or 0 if that is unknown */
	const char *problem; /* why there are none, as words that follow "an IFUNC" */
};

struct implementations indirect_resolve(struct indirect_file *file, const struct symbol *indirect);

enum sharing {
	SHARES_NOTHING,
	SHARES_END, /* it jumps into the middle, and so leaves by the same returns */
	SHARES_ALL, /* as memmove does with memcpy */
};

/* How much of these implementations another IFUNC's calls run through. */
enum sharing indirect_find_sharing(const struct indirect_file *file,
				   const struct implementations *own, const struct symbol *other);
