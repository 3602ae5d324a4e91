/* A perf event that runs a BPF program. */
#pragma once

#include <linux/perf_event.h>

/* It is for every process, on one CPU. Returns its descriptor, or a negative errno. */
int perf_event_open_with(const struct perf_event_attr *attributes, int cpu, int program);
