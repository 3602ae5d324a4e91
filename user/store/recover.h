/* Turns what a dead tracer left into a trace. */
#pragma once

#include "store/runtime_dir.h"

/*
 * Writes to `*path`, or if that is NULL to a new snap's name in the working directory, which the
 * caller frees. Removes the folder only once that has worked.
 */
int runtime_dir_recover(const struct runtime_dir *dir, char **path, struct error *error);
