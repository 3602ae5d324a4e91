/* The kernel's tracepoints, whose records tracefs describes. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_tracepoint;
