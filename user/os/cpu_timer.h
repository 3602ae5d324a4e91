/* Interrupts the calling thread each time that it has used so much CPU time. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct cpu_timer {
	bool is_running;
	timer_t timer;
	struct sigaction old_action;
	sigset_t old_mask;
};

/*
 * `period` is under a second. The handler finds `value` in the signal's si_value. If no timer can
 * be made, it is never called.
 */
void cpu_timer_start(struct cpu_timer *timer, uint64_t period,
		     void (*handler)(int number, siginfo_t *signal, void *context), void *value);
/* Also after a jump out of the handler. */
void cpu_timer_stop(struct cpu_timer *timer);
