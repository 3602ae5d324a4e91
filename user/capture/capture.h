/*
 * Runs the capture program (bpf/capture.bpf.c) on chosen sites, and gives their records, and those
 * of every other source, in time order. This is the folder's interface to the recorder.
 */
#pragma once

#include "capture/events.h"
#include "capture/slots.h"
#include "capture/source.h"
#include "capture/threads.h"
#include "follow/follower.h"
#include "records/activity.h"
#include "trace/type_names.h"

struct capture_options {
	struct loop *loop;
	const struct features *features;
	const struct follower *follower;
	size_t ring_size; /* for each CPU; 0 for the default */
	struct capture_events events;
};

struct capture;

int capture_new(const struct capture_options *options, struct capture **capture,
		struct error *error);
void capture_free(struct capture *capture);

/* Fails if too few slots are left for these sites. Unlike attaching them, it takes no slot. */
int capture_check_room(const struct capture *capture, const struct site *const *sites, size_t count,
		       struct error *error);
/* Takes effect at once on the sites that are attached. Follow it with capture_attach. */
void capture_set_plan(struct capture *capture, const struct tracepoint *tracepoint,
		      const struct capture_plan *plan);
/* Attaches the object's sites that are on, and no others. Returns as attach_set_update does. */
int capture_attach(struct capture *capture, const struct object *object, struct error *error);
/*
 * Goes up when capture_attach turns a site off before its twin is attached, so hits may be missed.
 */
uint64_t capture_twin_switches(const struct capture *capture);
/* Entries of keyed spans that slow{} could not time, as too many were open. */
uint64_t capture_untimed_requests(const struct capture *capture);
/* Whether the site has a uprobe, or is about to. */
bool capture_is_on(const struct capture *capture, const struct site *site);
/* Detaches from an object whose file is about to be closed. Its slots can then be used again. */
void capture_retire(struct capture *capture, const struct object *object);
/* Ends all recording at once, and starts to close the links. */
void capture_stop(struct capture *capture);
/* As attach_set_when_closed and attach_set_when_settled. */
void capture_when_closed(struct capture *capture, void (*done)(void *context), void *context);
void capture_when_settled(struct capture *capture, void (*done)(void *context), void *context);

/* The settings that the program reads at each hit. They may be written at any time. */
struct capture_state *capture_state(const struct capture *capture);
/* Keep its address spaces up to date. */
struct stacks *capture_stacks(struct capture *capture);
/* Adds to a thread's suspend count, or with `resets` starts it again from the initial one. */
int capture_change_thread(const struct capture *capture, pid_t tid, int32_t adjustment,
			  bool resets);

/* Whether hits have their thread's times. Drain before turning that off. */
void capture_keep_times(struct capture *capture, bool keeps);

/* These are for the other sources, in user/activity and user/lane. */
const struct slots *capture_slots(const struct capture *capture);
struct live_threads *capture_live_threads(struct capture *capture);
const struct capture_program *capture_program(const struct capture *capture);
void capture_add_source(struct capture *capture, struct record_source *source);
void capture_remove_source(struct capture *capture, const struct record_source *source);
const struct record_stream *capture_stream(const struct capture *capture);
/*
 * Gives a record of something that ended at `ended`, and sets the activity's `ago` to match. Its
 * own time is the earliest that it can be from `time` on.
 */
void capture_give_activity(struct capture *capture, struct record *record,
			   struct activity *activity, uint64_t time, uint64_t ended);

/*
 * Gives every record from before this call. Returns false if a source is not complete yet, as when
 * a message is half written; then call it again soon.
 */
bool capture_drain(struct capture *capture);
/* Call it regularly. It finds spans that hang, firings that sent no message, and clock steps. */
void capture_tick(struct capture *capture);
/* A loss record, timed after every record that has been given. */
struct record capture_make_loss(struct capture *capture, struct loss loss);
/* The first of them; `hh.next` is the next. */
struct live_thread *capture_threads(const struct capture *capture);

unsigned int capture_cpu_count(const struct capture *capture);
unsigned int capture_ring_count(const struct capture *capture);
size_t capture_ring_size(const struct capture *capture);
/* Whether it has ever had a destination. */
bool capture_has_counted(const struct capture *capture, const struct tracepoint *tracepoint);
/* As the kernel has counted them, including hits that are still in the rings. */
uint64_t capture_hits_on_cpu(const struct capture *capture, const struct tracepoint *tracepoint,
			     unsigned int cpu);
/*
 * Leaves out hits that are still in the rings, so that it agrees with the records and losses given.
 */
uint64_t capture_hits_given(const struct capture *capture, const struct tracepoint *tracepoint);
