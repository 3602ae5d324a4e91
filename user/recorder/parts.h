/* What the files behind recorder.h share. */
#pragma once

#include "capture/capture.h"
#include "recorder/functions.h"
#include "recorder/recorder.h"
#include "recorder/throttle.h"
#include "spans/stack.h"
#include "store/history.h"
#include "store/image.h"
#include "store/output.h"

#define RECENT_MESSAGE_COUNT 8
#define TO_HISTORY (TO_BUFFER | TO_EXCEPTION)

/* The `data` of a struct live_thread. */
struct thread_history {
	struct chain chain;
	struct span_stack spans;
	uint64_t generation; /* the recorder's, at its last record */
	unsigned int untold; /* the destinations that have yet to hear of a break */
};

/* A thread that ended inside spans, kept for a moment in case its whole process is dying. */
struct cut_thread {
	struct thread thread;
	struct span_stack spans;
	uint64_t time;
};

struct selection {
	uint64_t plan;             /* as settings_plan gives it */
	bool is_paired;            /* its span's entry and an exit are both attached */
	bool is_paired_in_history; /* and both go there */
};

struct snaps {
	VECTOR(struct snap *) waiting; /* for memory */
	size_t writing;
	size_t writing_bytes;
	unsigned int sequence;
	uint64_t written;
	bool has_failed_for_death;
	struct throttle automatic;
	struct throttle deaths;
	struct throttle requested; /* by the program */
	/* The automatic ones that are being held back, to be taken as one. */
	char *held_reason;
	uint64_t held_count;
	pid_t held_dead_pid;
};

struct recorder {
	struct recorder_options options;
	struct settings *settings;
	struct features features;
	struct catalog *catalog;
	struct follower *follower;
	struct capture *capture;
	struct runtime_dir home;
	struct session session;
	uint64_t start_time;
	pid_t pid;     /* the process that was named, or 0 */
	char *command; /* its latest */

	bool is_live;     /* selections are attached as they come */
	bool has_applied; /* the settings, since then */
	bool is_stopping;
	bool is_detached;    /* every link is closed */
	bool is_impatient;   /* it was interrupted while it was stopping */
	bool has_been_ready; /* a command has been let past its start */
	bool has_all_records;
	bool has_moved_old_history;
	bool names_are_checked;
	bool wants_drain;
	int refusal_code;
	struct error refusal;
	uint64_t deadline;
	uint64_t kept_since; /* this step has been waiting for links; or 0 */
	uint64_t next_tick;
	uint64_t next_flush;

	VECTOR(struct selection) selections; /* by tracepoint */
	VECTOR(bool) retired;                /* by object */
	site_vector declared;                /* by index, or NULL */
	size_t planned_sites;
	uint64_t generation; /* spans are not paired from one into the next */
	bool spans_have_changed;
	struct clock_offsets clocks;
	uint64_t clocks_read_at;
	uint64_t trigger_serials[MAX_TRIGGERS];
	bool watches_code;
	bool has_told_of_code_limits;
	struct function_set functions;

	struct history *history;
	int definitions_fd;
	struct trace_writer *definitions;
	VECTOR(struct cut_thread) cut_threads;
	struct output output;
	struct output exception_output;
	bool has_told_of_write_failure;
	struct line_stream *messages;
	struct line_stream *print; /* may be the same */
	VECTOR(struct line_stream *) listeners;
	string_vector recent_messages;
	uint64_t lost;
	uint64_t gaps;

	struct snaps snaps;
	VECTOR(struct request_message) app_requests;
	size_t app_requests_in_progress;
	bool has_runtime;
};

/* running.c */
/* Takes in every hit made before now, unless a stalled thread holds up a ring for long. */
void recorder_drain(struct recorder *recorder);
/* Does all but look at processes and change links, while the kernel is slow to make one. */
bool recorder_keep_up(void *recorder);

/* messages.c */
void recorder_say_rendered(struct recorder *recorder, const struct buffer *text);

/* routing.c: where records go */
extern const struct capture_events recorder_capture_events;
void recorder_mark_gap(void *recorder, pid_t pid, uint64_t since, const char *cause);
/* Breaks the spans of one thread, or with 0 of all, after the hits made so far. */
void recorder_begin_generation(struct recorder *recorder, uint32_t tid);
void recorder_flush_streams(struct recorder *recorder);
void recorder_forget_unpaired_spans(struct recorder *recorder);
void recorder_forget_cut_threads(struct recorder *recorder, uint64_t before);

/* times.c */
/* Puts a timed record's explicit time on the trace's clock. It lasts until the next call. */
void recorder_convert_time(struct recorder *recorder, const struct live_thread *thread,
			   struct record *record);

/* processes.c: what the follower reports */
extern const struct follower_events recorder_follower_events;
/* Fails if a selection names what its component does not have. */
int recorder_check_names(struct recorder *recorder, struct error *error);

/* selecting.c */
/* Brings the kernel into line with the settings. */
int recorder_apply(struct recorder *recorder, struct error *error);
/* The same for newly mapped objects. Returns whether hits may have been missed until now. */
bool recorder_extend(struct recorder *recorder, pid_t pid, const mapped_vector *objects);
void recorder_retire(void *recorder, const struct object *object);

/* code.c: what the processes map, for functions, stacks and callers */
/* Begins, if these settings need it. */
void recorder_watch_code(struct recorder *recorder, const struct settings *settings);
/* Adds the functions that these settings name to the catalog. recorder_apply attaches them. */
int recorder_find_functions(struct recorder *recorder, const struct settings *settings,
			    struct buffer *warnings, struct error *error);
void recorder_examine_file(void *recorder, int fd, const char *path, const char *root);
void recorder_tell_of_code_limits(struct recorder *recorder);
void recorder_take_mappings(void *recorder, pid_t pid, pid_t thread,
			    const mapping_vector *mappings);
void recorder_replace_memory(void *recorder, pid_t pid, pid_t parent, uint64_t time);
void recorder_define_frames(void *recorder, const frame_vector *frames, size_t first);

/* snaps.c */
void recorder_snap_automatically(struct recorder *recorder, const char *reason, uint64_t count,
				 pid_t dead_pid);
/* Takes the snap that was held back, if its turn has come or `now_or_never`. */
void recorder_release_held_snap(struct recorder *recorder, bool now_or_never);
/* From inside a drain, at the point that it has reached. */
void recorder_snap_as_is(struct recorder *recorder, const struct snap_request *request);

/* firings.c */
void recorder_handle_firing(void *recorder, const struct trigger_firing *firing);

/* app.c: libtracenote's requests */
bool app_plan(const struct recorder *recorder, const struct tracepoint *tracepoint,
	      struct capture_plan *plan);
void app_connect(struct recorder *recorder, pid_t pid, const struct mapped_object *library);
void app_queue_request(void *recorder, const struct request_message *request);
void app_serve_requests(struct recorder *recorder);

/* counts.c */
uint64_t recorder_hits(const struct recorder *recorder, const struct tracepoint *tracepoint);
void recorder_add_count_line(const struct recorder *recorder, const struct tracepoint *tracepoint,
			     bool per_cpu, struct buffer *out);
void recorder_count_hits(void *recorder, struct summary *summary);

/* farewell.c */
void recorder_say_summary(struct recorder *recorder);
