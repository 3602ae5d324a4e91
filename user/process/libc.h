/* The functions through which a process forks and executes, in its C library. */
#pragma once

#include "process/loader.h"

/*
 * Appends their offsets, and returns the file that has them, or a negative errno. A static program
 * is its own C library.
 */
int libc_find_process_calls(pid_t thread, bool includes_forks, offset_vector *offsets);
