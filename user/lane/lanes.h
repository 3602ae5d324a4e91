/*
 * The lanes of a recorder's processes: finds them, keeps them in step with the capture's plans, and
 * adds their records to its merge. This is the folder's interface to the recorder.
 *
 * With BPF, a TN_FAST site has a uprobe like any other, which takes each hit that the lane does
 * not. So nothing is missed while a lane is being found. Without BPF, the lanes are all there is.
 */
#pragma once

#include "capture/capture.h"

struct lanes_options {
	struct capture *capture;
	const struct features *features;
	size_t ring_size;
	bool heeds_program; /* its calls to suspend and resume */
	bool is_announced;  /* its processes wait for lanes_answer as they load and fork */
	/* These are called only from lanes_work. */
	void (*gap)(void *context, pid_t pid, uint64_t since, const char *cause);
	void (*warn)(void *context, const char *text);
	void (*forked)(void *context, uint64_t since); /* may be NULL */
	void *context;
};

/* The ways that a tracepoint's hits go. */
enum way {
	WAY_LANE = 1,
	WAY_KERNEL = 2,
};

struct lanes;

size_t lanes_default_ring_size(const struct capture *capture, bool has_output,
			       bool has_many_processes);
struct lanes *lanes_new(const struct lanes_options *options);
void lanes_free(struct lanes *lanes);

/* For the follower's events. */
void lanes_take_objects(struct lanes *lanes, pid_t pid, const mapped_vector *objects);
/* With no `parent`, the process has a new program or has ended. Returns whether it had a lane. */
bool lanes_replace_memory(struct lanes *lanes, pid_t pid, pid_t parent);
void lanes_answer(struct lanes *lanes, pid_t pid);
/* Ends the start. Without BPF, it fails if there are TN_FAST sites and no lane can be used. */
int lanes_begin(struct lanes *lanes, struct error *error);

bool lanes_were_found(const struct lanes *lanes);

/* Call it after any change to the capture's plans or its state. Only without BPF can it fail. */
int lanes_apply(struct lanes *lanes, struct error *error);
/* With BPF: from now on every hit goes to the kernel, which alone knows who is suspended. */
void lanes_keep_in_kernel(struct lanes *lanes);
/* As capture_change_thread. False if it cannot be done. */
bool lanes_change_thread(struct lanes *lanes, pid_t pid, pid_t tid, int32_t change);
/* Switches every lane off. One more drain gives the last of their records. */
void lanes_stop(struct lanes *lanes);

/*
 * The destinations whose records must all be read. Those only for the history may be overwritten.
 */
void lanes_set_streamed(struct lanes *lanes, unsigned int destinations);
/* Has the next drain bring the counts up to date too. */
void lanes_request_count(const struct lanes *lanes);
/* When lanes_work or a drain is next needed. */
uint64_t lanes_next_due(const struct lanes *lanes);
bool lanes_need_drain(const struct lanes *lanes, uint64_t now);
/* Whether drains should be put off, as they have been taking too much CPU time. */
bool lanes_are_resting(const struct lanes *lanes, uint64_t now);
void lanes_work(struct lanes *lanes, uint64_t now);

/* enum way, for each tracepoint of the catalog. The caller frees it. */
uint8_t *lanes_find_ways(const struct lanes *lanes, const struct catalog *catalog);
