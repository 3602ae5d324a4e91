/*
 * The builtins, in groups by topic. To add one, add a row to its group. To add a group, define it
 * in a file here and list it in table.c.
 */
#pragma once

#include "query/tree/builtin.h"

/* For script.builtin_groups. */
extern const struct builtin *const builtin_groups[];
