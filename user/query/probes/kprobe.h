/* kprobe and kretprobe: any function of the kernel, with its registers. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_kprobe, probe_type_kretprobe;
