/*
 * The layout of a few of the kernel's structures, from its BTF. libbpf would parse all 6 MB of
 * that, and search it once for each type, which takes longer than all the rest of starting.
 */
#pragma once

#include <bpf/btf.h>
#include <stdint.h>

#include "util/vector.h"

/* Its inode number. Inside it, a task's pid needs no lookup by namespace. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

struct kernel_types {
	const char *bytes;
	size_t size;
	const char *names; /* a `name_off` counts from here */
	uint32_t count;
	VECTOR(const struct btf_type *) index;
	VECTOR(const struct btf_type *) structures; /* those that have a name */
};

struct kernel_member {
	const struct btf_type *type; /* NULL if there is none */
	uint32_t bit_offset;
	uint32_t bit_width;
};

/* NULL, with errno set, if the kernel's BTF cannot be read. */
struct kernel_types *kernel_types_open(void);
void kernel_types_close(struct kernel_types *types);

/* `path` is a member, as in `pid` or `thread.fsbase`. Both give -ENOENT for what is not there. */
int64_t kernel_types_offset(const struct kernel_types *types, const char *structure,
			    const char *path);
int64_t kernel_types_size(const struct kernel_types *types, const char *structure);

/* `kind` is a BTF_KIND_. Gives -ENOENT if there is no such type. */
int kernel_types_id(const struct kernel_types *types, uint32_t kind, const char *name);
/* The type without its qualifiers and typedefs, or NULL for void. */
const struct btf_type *kernel_types_plain(const struct kernel_types *types, uint32_t id);
/* Searches anonymous members too. */
struct kernel_member kernel_types_member(const struct kernel_types *types,
					 const struct btf_type *whole, const char *name);
