/* The tracer's side of the maps that probes are updating. */
#pragma once

#include "query/bpf/kernel.h"
#include "query/engine/store.h"

/* `kernel` need not be open yet. */
struct store *kernel_store_new(struct query_kernel *kernel);
