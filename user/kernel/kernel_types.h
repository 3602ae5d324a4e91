/*
 * The layout of a few of the kernel's structures, from its BTF. libbpf would parse all 6 MB of
 * that, and search it once for each type, which takes longer than all the rest of starting.
 */
#pragma once

#include <bpf/libbpf.h>

#include "os/file.h"

/* Its inode number. Inside it, a task's pid needs no lookup by namespace. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

struct kernel_types;

/* NULL, with errno set, if the kernel's BTF cannot be read. */
struct kernel_types *kernel_types_open(void);
void kernel_types_close(struct kernel_types *types);

/* `path` is a member, as in `pid` or `thread.fsbase`. Both give -ENOENT for what is not there. */
int64_t kernel_types_offset(const struct kernel_types *types, const char *structure,
			    const char *path);
int64_t kernel_types_size(const struct kernel_types *types, const char *structure);

/*
 * A mirror is the kernel's version of the structures that a BPF object declares, with only their
 * members. That is all that libbpf needs to relocate the object.
 */
struct mirror {
	int fd;
	struct descriptor_path path;
	struct bpf_object_open_opts options;
};

/* Open the skeleton with these options. Then call one of the next two. */
const struct bpf_object_open_opts *mirror_begin(struct mirror *mirror);
int mirror_load(struct mirror *mirror, struct bpf_object_skeleton *skeleton);
/* Returns `failure`. */
int mirror_abandon(struct mirror *mirror, int failure);
