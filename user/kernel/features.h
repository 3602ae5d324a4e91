/* What this kernel, and our privileges, allow. Each is found by trying it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

struct features {
	bool has_bpf; /* without it, only the next two mean anything */
	bool lane;
	bool steady_counter; /* the CPU's can be the lane's clock */
	bool multi_link; /* one link for all of a file's sites, rather than a perf event for each */
	bool long_nop;   /* a probe on the 10-byte nop becomes a call, rather than a trap */
	bool mapping_notices; /* try to watch mmap calls, which costs each on the host a little */
	uint32_t perf_event_type; /* of uprobe events, where there is no multi link; 0 if unknown */
};

/*
 * Fails if BPF cannot be used. $TRACENOTE_DISABLE may list multi-link, long-nop,
 * mapping-notices, return-probe, lane and counter.
 */
int features_detect(struct features *features, struct error *error);
/* Whether a recorder would have only lanes. Unlike features_detect, it changes no limit. */
bool features_have_only_lanes(void);
/*
 * From Linux 6.11 the return probe makes a system call in the process. Until 6.12.14 and 6.13.3 a
 * seccomp filter can refuse that call, which kills the process.
 */
bool features_can_replace_returns(void);
/* What a uprobe program must be loaded with for an attach set to take it. */
unsigned int features_attach_type(const struct features *features);
struct bpf_program;
/* Sets that for one of a skeleton's programs, before it is loaded. */
void features_prepare_uprobe(const struct features *features, struct bpf_program *program);
/* A uprobe's or a kprobe's program that does nothing. Returns its descriptor. */
int empty_program_load(unsigned int attach_type, bool is_sleepable);
/* Whether $TRACENOTE_DISABLE lists it. */
bool features_disable(const char *feature);
/* The number in a `type` file of /sys/bus/event_source, or 0. */
uint32_t features_read_event_type(const char *path);
/* Describes a failure to load or attach the tracer's own programs. */
int features_explain(int code, const char *what, struct error *error);
/* As strerror, for an error of bpf() or perf_event_open(). */
const char *features_describe_error(int number);
