/* The probe types. To add one, define its row in a file here, and list it in table.c. */
#pragma once

#include "query/tree/probe_type.h"

/* For script.probe_types. */
extern const struct probe_type *const probe_types[];
