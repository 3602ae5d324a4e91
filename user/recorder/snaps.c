#include "recorder/snaps.h"

#include <malloc.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "os/job.h"
#include "recorder/thread_reading.h"
#include "store/throttle.h"

/* An automatic snap leaves this much of the disk free, or a tenth of it if that is less. */
#define DISK_RESERVE (128 * MIB)

struct snap {
	struct snaps *snaps;
	struct snap_request request;
	char *reason;
	char *path;
	unsigned int sequence; /* these two are for a new name */
	pid_t pid;
	struct snapshot snapshot;
	struct thread_reading threads;
	size_t size;
	struct spared_snaps spared; /* from --keep-snaps */
	int trim_result;
	int result;
	struct error error;
};

/* A coalesced snap gives the reason of the first of its most urgent ones. */
enum urgency {
	FOR_TRIGGER,
	FOR_ENDING,
	FOR_CRASH,
};

/* The automatic snaps that the throttle has not allowed yet. They will be taken as one. */
struct deferred_snap {
	uint64_t count;
	char *reason;
	struct snap_cause cause;
	enum urgency urgency;
};

struct snaps {
	struct snaps_deps deps;
	struct snap_folder folder;
	VECTOR(struct snap *) waiting; /* for memory to copy the history into */
	VECTOR(struct snap *) copied;  /* these have yet to get their threads' stacks */
	size_t writing;                /* which includes those */
	size_t writing_bytes;
	unsigned int sequence;
	uint64_t written;
	bool has_missed_crash;
	struct throttle crash_throttle;
	struct throttle ending_throttle;
	struct throttle deferred_throttle;
	struct deferred_snap deferred;
};

struct snaps *snaps_new(const struct snaps_deps *deps)
{
	struct snaps *snaps = memory_zeroed(1, sizeof(*snaps));

	*snaps = (struct snaps){ *deps,
				 { deps->policy, store_session(deps->store), deps->loop,
				   deps->console, &snaps->writing } };
	return snaps;
}

void snaps_free(struct snaps *snaps)
{
	if (!snaps)
		return;
	vector_free(&snaps->waiting);
	vector_free(&snaps->copied);
	free(snaps->deferred.reason);
	free(snaps);
}

/* The process whose end it is for, or 0. */
static pid_t dead_pid(struct snap_cause cause)
{
	return cause.tid ? 0 : (pid_t)cause.pid;
}

static void add_process(void *context, pid_t pid, const char *command)
{
	struct trace_facts *facts = context;

	vector_push(&facts->processes, (struct traced_process){ pid, string_copy(command) });
}

static void fill_snapshot(const struct snaps_deps *deps, struct snap *snap)
{
	struct snapshot *snapshot = &snap->snapshot;
	struct summary *summary = &snapshot->facts.summary;
	const char *command = store_command(deps->store);

	snap->threads = thread_reading_begin(deps->capture);
	snap->size = store_fill_snapshot(deps->store, snapshot, snap->reason);
	snapshot->facts.session.cause = snap->request.cause;
	if (command && !follower_covers(deps->follower, deps->pid))
		add_process(&snapshot->facts, deps->pid, command);
	follower_each_process(deps->follower, add_process, &snapshot->facts);
	summary->end_time = clock_wall();
	counts_add_to_summary(deps->counts, summary);
	thread_states_add_open_spans(deps->threads, deps->follower, dead_pid(snap->request.cause),
				     MAX_OPEN_REQUESTS, summary);
}

static bool disk_has_room(const char *directory, size_t size)
{
	struct statvfs disk;
	uint64_t tenth;

	if (statvfs(directory, &disk) || !disk.f_blocks)
		return true;
	tenth = disk.f_blocks / 10 * disk.f_frsize;
	return disk.f_bavail * disk.f_frsize >=
	       size + (tenth < DISK_RESERVE ? tenth : DISK_RESERVE);
}

static void write_file(struct snap *snap)
{
	const char *directory = snap->snaps->deps.policy->directory;

	if (snap->request.is_automatic &&
	    !disk_has_room(directory, snap->snapshot.image.bytes.length)) {
		snap->result = error_set(
			&snap->error, -ENOSPC,
			"a snap is skipped because %s is nearly full; delete old snaps", directory);
		return;
	}
	/* Another recorder of the same process can take the name first. */
	for (unsigned int sequence = snap->sequence - 1;;) {
		if (!snap->request.path)
			string_replace(&snap->path,
				       snapshot_choose_path(directory, snap->pid, &sequence));
		snap->result = snapshot_write(&snap->snapshot, snap->path, !snap->request.path,
					      &snap->error);
		if (snap->result != -EEXIST || snap->request.path)
			return;
	}
}

/* Runs on a thread of its own. */
static void write_snap(void *context)
{
	struct snap *snap = context;

	write_file(snap);
	if (!snap->result && !snap->request.path)
		snap->trim_result =
			snap_folder_trim(&snap->snaps->folder, &snap->spared, &snap->error);
}

static void report_result(const struct snaps_deps *deps, const struct snap *snap)
{
	if (snap->request.done)
		snap->request.done(snap->request.context, snap->result, snap->path, &snap->error);
	else if (snap->result)
		console_warn(deps->console, snap->error.text);
	if (snap->result)
		return;
	if (!snap->request.path)
		console_notice(deps->console, "snap written to %s (%s)", snap->path, snap->reason);
	if (snap->trim_result)
		console_warn(deps->console, snap->error.text);
	if (!snap->snapshot.image.records && !selection_uses(deps->selection, TO_HISTORY))
		console_warn(
			deps->console,
			"that snap is empty, as nothing goes to the history; select it with maximal=");
}

static void start_waiting_snaps(struct snaps *snaps);

static void finish_snap(void *context)
{
	struct snap *snap = context;
	struct snaps *snaps = snap->snaps;

	snaps->writing--;
	snaps->writing_bytes -= snap->size;
	snaps->written += !snap->result;
	snaps->has_missed_crash |= snap->result && dead_pid(snap->request.cause);
	report_result(&snaps->deps, snap);
	if (!snap->result)
		snap_folder_announce(&snaps->folder, snap->path);
	snapshot_free(&snap->snapshot);
	string_vector_free(&snap->spared.paths);
	free(snap->reason);
	free(snap->path);
	free(snap);
	/* The allocator would keep the memory of the history's copy. */
	malloc_trim(0);
	start_waiting_snaps(snaps);
}

/* The copies together never take more memory than a full history does. */
static void start_waiting_snaps(struct snaps *snaps)
{
	const struct history *history = store_history(snaps->deps.store);

	while (snaps->waiting.count &&
	       snaps->writing_bytes + history_bytes_used(history) <= history_size_limit(history)) {
		struct snap *snap = snaps->waiting.items[0];

		vector_remove(&snaps->waiting, 0);
		fill_snapshot(&snaps->deps, snap);
		snaps->writing++;
		snaps->writing_bytes += snap->size;
		vector_push(&snaps->copied, snap);
	}
}

void snaps_work(struct snaps *snaps)
{
	const struct snaps_deps *deps = &snaps->deps;

	while (snaps->copied.count) {
		struct snap *snap = snaps->copied.items[0];

		vector_remove(&snaps->copied, 0);
		thread_reading_finish(&snap->threads, deps->crashes, deps->router,
				      selection_settings(deps->selection), &snap->snapshot.image);
		vector_for_each(frame, &capture_stacks(deps->capture)->frames.frames)
			vector_push(&snap->snapshot.frames, *frame);
		snap->spared = snap_folder_spared(&snaps->folder);
		job_start(deps->loop, write_snap, finish_snap, snap);
	}
}

bool snaps_have_work(const struct snaps *snaps)
{
	return snaps->copied.count;
}

static void queue_snap(struct snaps *snaps, const struct snap_request *request)
{
	struct snap *snap = memory_zeroed(1, sizeof(*snap));
	const uint64_t now = clock_now();

	*snap = (struct snap){ snaps, *request, string_copy(request->reason),
			       string_copy(request->path) };
	snap->sequence = request->path ? 0 : ++snaps->sequence;
	snap->pid = dead_pid(request->cause) ?: snaps->deps.pid;
	snap->snapshot.since = request->last && request->last < now ? now - request->last : 0;
	vector_push(&snaps->waiting, snap);
	start_waiting_snaps(snaps);
}

void snaps_take(struct snaps *snaps, const struct snap_request *request)
{
	router_drain(snaps->deps.router);
	queue_snap(snaps, request);
}

void snaps_take_deferred(struct snaps *snaps)
{
	struct deferred_snap *deferred = &snaps->deferred;

	if (!deferred->count)
		return;
	if (deferred->count > 1)
		string_replace(&deferred->reason,
			       string_format("%s, and %llu more coalesced into this snap",
					     deferred->reason,
					     (unsigned long long)deferred->count - 1));
	deferred->count = 0;
	queue_snap(snaps, &(struct snap_request){ .reason = deferred->reason,
						  .cause = deferred->cause,
						  .is_automatic = true });
}

static void take_deferred_if_allowed(struct snaps *snaps)
{
	if (snaps->deferred.count &&
	    throttle_take_with_backoff(&snaps->deferred_throttle, clock_now()))
		snaps_take_deferred(snaps);
}

static void take_or_defer(struct snaps *snaps, const char *reason, uint64_t count,
			  struct snap_cause cause, enum urgency urgency)
{
	struct deferred_snap *deferred = &snaps->deferred;

	if (!deferred->count || urgency > deferred->urgency) {
		deferred->urgency = urgency;
		string_replace(&deferred->reason, string_copy(reason));
		deferred->cause = cause;
	}
	deferred->count += count;
	take_deferred_if_allowed(snaps);
}

static unsigned int endings_of(int status)
{
	if (status == STATUS_UNKNOWN)
		return 0;
	if (WIFEXITED(status))
		return ENDING_EXIT | (WEXITSTATUS(status) ? ENDING_FAILURE : 0);
	return status_is_crash(status) ? ENDING_CRASH : ENDING_TERM;
}

static char *describe_ending(pid_t pid, int status)
{
	char *name, *reason;

	if (WIFEXITED(status))
		return string_format("process %d exited with status %d", pid, WEXITSTATUS(status));
	name = status_signal_name(status);
	reason = string_format("process %d died of signal %d (%s)%s", pid, WTERMSIG(status), name,
			       status & STATUS_OUT_OF_MEMORY ? ", as it was out of memory" : "");
	free(name);
	return reason;
}

/* The shell commands that a service runs fail as a matter of course, but have no records. */
void snaps_take_for_ending(struct snaps *snaps, pid_t pid, int status)
{
	const bool is_named = pid == snaps->deps.pid, is_crash = status_is_crash(status);
	const struct snap_cause cause = { pid };
	char *reason;

	if (!(endings_of(status) & snaps->deps.endings))
		return;
	router_drain(snaps->deps.router);
	if (!is_named && !is_crash && !store_has_records(snaps->deps.store, pid))
		return;
	reason = describe_ending(pid, status);
	if (is_named ||
	    throttle_take(is_crash ? &snaps->crash_throttle : &snaps->ending_throttle, clock_now()))
		queue_snap(snaps, &(struct snap_request){ reason, .cause = cause,
							  .is_automatic = !is_named });
	else
		take_or_defer(snaps, reason, 1, cause, is_crash ? FOR_CRASH : FOR_ENDING);
	free(reason);
}

void snaps_take_for_trigger(struct snaps *snaps, const char *reason, struct snap_cause cause,
			    uint64_t count)
{
	take_or_defer(snaps, reason, count, cause, FOR_TRIGGER);
}

void snaps_tick(struct snaps *snaps, uint64_t now)
{
	take_deferred_if_allowed(snaps);
	/*
	 * A deferred snap may be for a crash, and then needs the spans of the threads that ended.
	 */
	if (!snaps->deferred.count)
		thread_states_expire(snaps->deps.threads, now);
}

void snaps_wait(struct snaps *snaps)
{
	for (snaps_work(snaps); snaps->writing || snap_folder_is_busy(&snaps->folder);
	     snaps_work(snaps))
		loop_run_once(snaps->deps.loop, clock_now() + SECOND);
}

uint64_t snaps_written(const struct snaps *snaps)
{
	return snaps->written;
}

bool snaps_have_missed_crash(const struct snaps *snaps)
{
	return snaps->has_missed_crash;
}
