/*
 * An `iter/` or `tp_btf/` program is loaded with the id of its hook's type. This gives it that id,
 * for which libbpf would parse all the kernel's types.
 */
#pragma once

#include <bpf/libbpf.h>

#include "kernel/kernel_types.h"

/* Call it before the load. It does nothing to a program of another kind. */
int typed_hook_set(const struct kernel_types *types, struct bpf_program *program);
