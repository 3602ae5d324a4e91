/* Takes snaps: the history is copied at once, and written out by another thread. */
#include <sys/statvfs.h>

#include "os/job.h"
#include "recorder/parts.h"

/* An automatic snap leaves this much of the disk, or a tenth of a small one. */
#define DISK_RESERVE (128 * MIB)

struct snap {
	struct recorder *recorder;
	struct snap_request request;
	char *reason;
	char *path;
	unsigned int sequence;
	pid_t pid; /* for its name */
	struct snapshot snapshot;
	size_t size;
	int result;
	struct error error;
};

static void add_open_spans(struct summary *summary, const struct thread *thread,
			   const struct span_stack *spans)
{
	for (size_t i = 0; i < spans->depth; i++) {
		const struct record entry = span_frame_record(&spans->frames.items[i]);
		const struct tracepoint *tracepoint = entry.site->tracepoint;
		struct buffer text = { 0 };

		record_add_text(&entry, &text);
		vector_push(&summary->open_spans,
			    (struct open_span){ *thread, entry.time,
						string_format("%s.%s", tracepoint->component,
							      tracepoint->spans.items[0]),
						buffer_string(&text) });
	}
}

static void add_process(void *context, pid_t pid, const char *command)
{
	struct trace_facts *facts = context;

	vector_push(&facts->processes, (struct traced_process){ pid, string_copy(command) });
}

static void copy_state(struct recorder *recorder, struct snap *snap)
{
	struct snapshot *snapshot = &snap->snapshot;
	struct summary *summary = &snapshot->facts.summary;
	const void *memory = history_memory(recorder->history, &snap->size);

	history_image_take(&snapshot->image, memory, snap->size);
	vector_for_each(site, &recorder->declared)
		vector_push(&snapshot->sites, *site);
	vector_for_each(frame, &capture_stacks(recorder->capture)->frames.frames)
		vector_push(&snapshot->frames, *frame);
	snapshot->facts.session = session_copy(&recorder->session, snap->reason);
	if (recorder->command && !follower_covers(recorder->follower, recorder->pid))
		add_process(&snapshot->facts, recorder->pid, recorder->command);
	follower_each_process(recorder->follower, add_process, &snapshot->facts);
	summary->end_time = clock_wall();
	recorder_count_hits(recorder, summary);
	for (const struct live_thread *thread = capture_threads(recorder->capture); thread;
	     thread = thread->hh.next) {
		if (thread->data)
			add_open_spans(summary, &thread->identity,
				       &((const struct thread_history *)thread->data)->spans);
	}
	vector_for_each(cut, &recorder->cut_threads) {
		if ((pid_t)cut->thread.pid == snap->request.dead_pid)
			add_open_spans(summary, &cut->thread, &cut->spans);
	}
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

static void write_snap(void *context)
{
	struct snap *snap = context;
	const char *directory = snap->recorder->options.snap_directory;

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

static void start_waiting_snaps(struct recorder *recorder);

static void finish_snap(void *context)
{
	struct snap *snap = context;
	struct recorder *recorder = snap->recorder;

	recorder->snaps.writing--;
	recorder->snaps.writing_bytes -= snap->size;
	recorder->snaps.written += !snap->result;
	recorder->snaps.has_failed_for_death |= snap->result && snap->request.dead_pid;
	if (snap->request.done)
		snap->request.done(snap->request.context, snap->result, snap->path, &snap->error);
	else if (snap->result)
		recorder_say(recorder, "warning: %s", snap->error.text);
	if (!snap->result && !snap->request.path)
		recorder_say(recorder, "snap written to %s (%s)", snap->path, snap->reason);
	if (!snap->result && !snap->snapshot.image.records &&
	    !recorder_selects(recorder, TO_BUFFER | TO_EXCEPTION))
		recorder_say(
			recorder,
			"warning: that snap is empty, as nothing goes to the history; select it with maximal=");
	snapshot_free(&snap->snapshot);
	free(snap->reason);
	free(snap->path);
	free(snap);
	start_waiting_snaps(recorder);
}

/* The copies together never take more memory than the history itself. */
static void start_waiting_snaps(struct recorder *recorder)
{
	struct snaps *snaps = &recorder->snaps;

	while (snaps->waiting.count &&
	       snaps->writing_bytes + history_bytes_used(recorder->history) <=
		       recorder->options.history_size) {
		struct snap *snap = snaps->waiting.items[0];

		vector_remove(&snaps->waiting, 0);
		copy_state(recorder, snap);
		snaps->writing++;
		snaps->writing_bytes += snap->size;
		job_start(recorder->options.loop, write_snap, finish_snap, snap);
	}
}

void recorder_snap_as_is(struct recorder *recorder, const struct snap_request *request)
{
	struct snap *snap = memory_zeroed(1, sizeof(*snap));
	const uint64_t now = clock_now();

	*snap = (struct snap){ recorder, *request, string_copy(request->reason),
			       string_copy(request->path) };
	snap->sequence = request->path ? 0 : ++recorder->snaps.sequence;
	snap->pid = request->dead_pid ? request->dead_pid : recorder->pid;
	snap->snapshot.since = request->last && request->last < now ? now - request->last : 0;
	vector_push(&recorder->snaps.waiting, snap);
	start_waiting_snaps(recorder);
}

void recorder_snap(struct recorder *recorder, const struct snap_request *request)
{
	recorder_drain(recorder);
	recorder_snap_as_is(recorder, request);
}

void recorder_release_held_snap(struct recorder *recorder, bool now_or_never)
{
	struct snaps *snaps = &recorder->snaps;

	if (!snaps->held_count ||
	    !(now_or_never || throttle_take_turn(&snaps->automatic, clock_now())))
		return;
	if (snaps->held_count > 1)
		string_replace(&snaps->held_reason,
			       string_format("%s, and %llu more coalesced into this snap",
					     snaps->held_reason,
					     (unsigned long long)snaps->held_count - 1));
	snaps->held_count = 0;
	recorder_snap_as_is(recorder, &(struct snap_request){ .reason = snaps->held_reason,
							      .dead_pid = snaps->held_dead_pid,
							      .is_automatic = true });
}

/* A death outranks a trigger as the reason that a coalesced snap gives. */
void recorder_snap_automatically(struct recorder *recorder, const char *reason, uint64_t count,
				 pid_t dead_pid)
{
	struct snaps *snaps = &recorder->snaps;

	if (!snaps->held_count || (dead_pid && !snaps->held_dead_pid)) {
		string_replace(&snaps->held_reason, string_copy(reason));
		snaps->held_dead_pid = dead_pid;
	}
	snaps->held_count += count;
	recorder_release_held_snap(recorder, false);
}
