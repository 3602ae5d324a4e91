/* The BPF objects that bpftool has embedded. */
#pragma once

#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
#include <stdlib.h>
/* The analyzer assumes that a system header's function frees nothing. */
#define bpf_object__destroy_skeleton free
#endif

#include <tracenote/activity_wire.h>

#include "capture.skel.h"
#include "lifecycle.skel.h"
