/* Turns what a dead tracer left into a trace. */
#pragma once

#include "recorder/home.h"

/*
 * Writes to `*path`, or if that is NULL to a new snap's name in the working directory, which the
 * caller frees. Removes the folder only once that has worked.
 */
int home_recover(const struct home *home, char **path, struct error *error);
