/* fentry, fexit and rawtracepoint, whose context is an array of arguments that BTF describes. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_fentry, probe_type_fexit, probe_type_rawtracepoint;
