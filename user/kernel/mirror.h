/*
 * Loads a BPF object against a mirror: the kernel's version of the structures that the object
 * declares, with only their members. That is all that libbpf needs to relocate it.
 */
#pragma once

#include <bpf/libbpf.h>

#include "os/file.h"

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
