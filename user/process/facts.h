/*
 * What BPF programs otherwise tell about a process, read from /proc. None of these reads can block.
 */
#pragma once

#include <stdbool.h>

#include "os/clock.h"

/* Whether it is in another pid namespace than ours. */
bool process_has_own_pids(pid_t pid);
/* The thread's number in its own pid namespace, or 0. */
uint32_t process_own_tid(pid_t tid);
struct clock_shifts process_clock_shifts(pid_t pid);
/*
 * Of one that has ended, as wait gives it. Once it is reaped that needs Linux 6.15, or else is 0.
 */
int process_exit_status(pid_t pid, int pidfd);
