/* A software perf event on each online CPU, which runs a BPF program. It needs no counters. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

/* Set the first three, and zero the rest. */
struct cpu_events {
	int program;
	uint64_t event;  /* a PERF_COUNT_SW_ value */
	uint64_t period; /* in ns for a clock, and otherwise in events */
	VECTOR(int) fds; /* by CPU; 0 for none */
};

/* Opens those that are missing, and closes those of offline CPUs. Returns a negative errno. */
int cpu_events_update(struct cpu_events *events, unsigned int cpu_count);
void cpu_events_close(struct cpu_events *events);
