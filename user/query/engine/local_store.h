/* Maps in the tracer's own memory, for a query that has no probe in the kernel. */
#pragma once

#include "query/engine/store.h"

struct store *local_store_new(const struct script *script);
