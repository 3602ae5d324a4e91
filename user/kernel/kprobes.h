/* Links from a BPF program to the kernel's functions. Each is a descriptor, or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kprobe_target {
	int program;
	bool is_return;
	uint64_t first_cookie;
};

/* The type of perf event that a kprobe is, or 0 if this kernel has none. */
uint32_t kprobes_event_type(void);
/* Whether one link can take many functions, and so be closed at once. */
bool kprobes_have_multi_link(void);
/* `function` may start with a module and a colon. */
int kprobes_link_one(const struct kprobe_target *target, const char *function, uint64_t offset);
int kprobes_link_many(const struct kprobe_target *target, const char **functions, size_t count);
/*
 * The hits that the kernel has missed on a link; 0 for any other descriptor, and before Linux 6.7.
 */
uint64_t kprobes_count_missed(int link);
