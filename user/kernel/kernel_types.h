/*
 * The layout of a few of the kernel's structures, from its BTF. libbpf would parse all 6 MB of
 * that, and search it once for each type, which takes longer than all the rest of starting.
 */
#pragma once

#include <stdint.h>

/* Its inode number. Inside it, a task's pid needs no lookup by namespace. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

struct btf;
struct kernel_types;

/* NULL, with errno set, if the kernel's BTF cannot be read. */
struct kernel_types *kernel_types_open(void);
void kernel_types_close(struct kernel_types *types);

/* `path` is a member, as in `pid` or `thread.fsbase`. Both give -ENOENT for what is not there. */
int64_t kernel_types_offset(const struct kernel_types *types, const char *structure,
			    const char *path);
int64_t kernel_types_size(const struct kernel_types *types, const char *structure);

/*
 * Writes to `fd` a mirror: the kernel's version of the structures in bpf/kernel.h, with only the
 * members that a program's own BTF has. That is all that libbpf needs, as its btf_custom_path.
 */
int kernel_types_write_mirror(const struct btf *program, int fd);
