/*
 * A way out of libdw, which has none. A signal's handler cannot just jump, as it may have
 * interrupted malloc. It takes away the right to run libdw's code, and the fault that follows makes
 * the jump.
 */
#pragma once

#include <stdbool.h>

/* Calls `work`, and returns false if that was left half done. Only one thread may use libdw. */
bool libdw_run(void (*work)(void *context), void *context);
/* For a signal's handler: ends the work at libdw's next instruction. */
void libdw_exit_soon(void);
