/* Finds the library that has a function, for a user who has looked for it in another. */
#pragma once

#include <sys/types.h>

/*
 * The name of a file that the thread maps and that exports the function, such as libc.so.6; or
 * NULL. With no thread it tries the tracer's own libraries. The caller frees it.
 */
char *function_find_exporter(pid_t thread, const char *function);
