/*
 * Runs the capture program (bpf/capture.bpf.c) on chosen sites, and gives their records in time
 * order.
 */
#pragma once

#include "follow/follower.h"
#include "symbolize/stacks.h"

/* A thread that has sent a record and has not exited. */
struct live_thread {
	struct thread identity;
	void *data;              /* the user's */
	struct buffer pieces;    /* of a hit that is not whole yet */
	uint64_t return_address; /* these two are for the hit that comes next */
	struct stack_copy stack;
	bool has_vanished;
	bool has_shifts;
	struct clock_shifts shifts;
	UT_hash_handle hh;
};

struct trigger_firing {
	unsigned int slot;
	uint64_t count; /* of firings that this stands for */
	/* The rest is known only when `site` is. */
	const struct site *site;
	uint32_t pid;
	uint32_t tid;
	uint64_t duration; /* of a slow span */
	bool still_open;
};

/* These are called from capture_drain, which they must not call. */
struct capture_events {
	/* `thread` is NULL for a loss. */
	void (*record)(void *context, struct record *record, struct live_thread *thread,
		       unsigned int destinations);
	void (*thread_ended)(void *context, struct live_thread *thread);
	void (*fired)(void *context, const struct trigger_firing *firing);
	void (*requested)(void *context, const struct request_message *request);
	/* Those from `first` on have not been in any record yet. */
	void (*new_frames)(void *context, const frame_vector *frames, size_t first);
	/* Called from the loop when a ring is filling up. */
	void (*wants_drain)(void *context);
	void *context;
};

struct capture_options {
	struct loop *loop;
	const struct features *features;
	const struct follower *follower;
	size_t ring_size; /* for each CPU; 0 for the default */
	struct capture_events events;
};

/* What a tracepoint's hits do. With nothing set, it is not attached. */
struct capture_plan {
	uint32_t destinations;
	uint32_t triggers;
	uint32_t slow_triggers;
	bool is_paired; /* both ends of its span are attached, so slow triggers can rely on them */
	bool is_runtime_call; /* libtracenote's control probe */
	bool only_raises_semaphore;
	bool records_caller;
};

struct capture;

int capture_new(const struct capture_options *options, struct capture **capture,
		struct error *error);
void capture_free(struct capture *capture);

/* Fails if these cannot all be selected. It uses up nothing, as trying would. */
int capture_check_room(const struct capture *capture, const struct site *const *sites, size_t count,
		       struct error *error);
/* Takes effect at once on the sites that are attached. Follow it with capture_attach. */
int capture_set_plan(struct capture *capture, const struct tracepoint *tracepoint,
		     const struct capture_plan *plan, struct error *error);
/* Brings an object's links into line with the plans. Returns as attach_set_update does. */
int capture_attach(struct capture *capture, const struct object *object, struct error *error);
bool capture_is_on(const struct capture *capture, const struct site *site);
void capture_detach(struct capture *capture, const struct object *object);
/* Ends all recording at once, and starts to close the links. */
void capture_stop(struct capture *capture);
/* As attach_set_when_closed and attach_set_when_settled. */
void capture_when_closed(struct capture *capture, void (*done)(void *context), void *context);
void capture_when_settled(struct capture *capture, void (*done)(void *context), void *context);

/* The settings that the program reads at each hit. They may be written at any time. */
struct capture_state *capture_state(const struct capture *capture);
/* Tell its `spaces` what the processes map, for as long as stacks or callers are recorded. */
struct stacks *capture_stacks(struct capture *capture);
/* Adds to a thread's suspend count, or with `resets` starts it again from the initial one. */
int capture_change_thread(const struct capture *capture, pid_t tid, int32_t adjustment,
			  bool resets);

/*
 * Gives every message from before this call. False if it was stopped by one that is half written.
 */
bool capture_drain(struct capture *capture);
/* Looks for spans that hang, for firings that sent no notice, and for the clock being set. */
void capture_tick(struct capture *capture);
/* A loss that is dated after all that has been given so far. */
struct record capture_make_loss(struct capture *capture, struct loss loss);
struct live_thread *capture_threads(const struct capture *capture);

unsigned int capture_cpu_count(const struct capture *capture);
size_t capture_ring_size(const struct capture *capture);
/* Whether it has ever had a destination. */
bool capture_has_counted(const struct capture *capture, const struct tracepoint *tracepoint);
/* Straight from the kernel. */
uint64_t capture_hits_on_cpu(const struct capture *capture, const struct tracepoint *tracepoint,
			     unsigned int cpu);
/*
 * Leaves out hits that are still in the rings, so that it agrees with the records and losses given.
 */
uint64_t capture_hits_given(const struct capture *capture, const struct tracepoint *tracepoint);

/* Points a mangled type's name at `text`. Leaves one that it cannot make sense of as it is. */
void value_demangle(struct value *value, char text[STRING_MAX_LENGTH]);
