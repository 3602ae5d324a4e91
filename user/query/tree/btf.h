/* The kernel's types as the language's. Nothing is read until something is looked up. */
#pragma once

#include "query/tree/parameters.h"

/* The kernel itself, or one of its modules. */
struct btf_unit {
	const char *name;
	struct btf *btf;
	const struct type **types; /* by id; each is NULL until it is converted */
	uint32_t first_id;         /* a module shares those before it with the kernel */
	int fd;                    /* the kernel's own handle for a module's, or 0 */
};

/* Fill in the first, and zero the rest. With no source, nothing is ever found. */
struct kernel_btf {
	struct source *source;
	VECTOR(struct btf_unit *) units;
	bool has_sought_kernel;
	bool has_sought_modules;
};

/* The first is the kernel, and the rest are its modules. NULL past the last. */
struct btf_unit *kernel_btf_unit(struct kernel_btf *kernel, size_t index);
/* `kind` is BTF_KIND_STRUCT or the like. Returns the id, which is in `*unit`, or 0. */
uint32_t kernel_btf_find(struct kernel_btf *kernel, uint32_t kind, const char *name,
			 struct btf_unit **unit);
const struct type *kernel_btf_type(struct kernel_btf *kernel, struct btf_unit *unit, uint32_t id);
/* The two above together. NULL if there is none. */
const struct type *kernel_btf_find_type(struct kernel_btf *kernel, uint32_t kind, const char *name);
/* Returns the enum that has this name for a value, or NULL. */
const struct type *kernel_btf_find_enumerator(struct kernel_btf *kernel, const char *name,
					      uint64_t *value);
/* As C would write the type. */
const char *kernel_btf_spell(struct kernel_btf *kernel, const struct btf_unit *unit, uint32_t id);
/* A module's descriptor, to load a program for one of its functions; 0 for the kernel. */
int btf_unit_descriptor(struct btf_unit *unit);
void kernel_btf_free(struct kernel_btf *kernel);
