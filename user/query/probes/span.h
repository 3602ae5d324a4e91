/* span:[PATH:]PROVIDER:NAME, which runs at a span's exit with the arguments of its entry. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_span;
