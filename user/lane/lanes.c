#include "lane/lanes.h"

#include <sys/param.h>
#include <unistd.h>

#include "lane/claim.h"
#include "lane/source.h"
#include "lane/switches.h"
#include "lane/threads.h"
#include "os/file.h"
#include "util/number.h"

/* A lane is made a moment after its program is mapped, so it is sought at growing intervals. */
#define FIRST_SEARCH_DELAY MILLISECOND
#define LAST_SEARCH_DELAY (64 * SECOND)
#define LAST_REPEAT_DELAY (128 * MILLISECOND) /* for a process that has a lane already */
/* With BPF, a child that ends this soon is not worth a lane. */
#define CHILD_SEARCH_DELAY (16 * MILLISECOND)
/* How long a process that has loaded a module may take to announce that. */
#define ANNOUNCEMENT_DELAY SECOND
/* The rings' default size, against the kernel's. Each process has rings of its own. */
#define FACTOR_WITH_OUTPUT 4
#define DIVISOR_WITH_MANY_PROCESSES 8
#define MAX_DEFAULT_SIZE (128 * MIB) /* of all of a lane's rings */

struct lane_process {
	pid_t pid;
	object_vector objects; /* its TN_FAST ones */
	uint64_t expected_at;  /* when it was forked, or last mapped one of them */
	uint64_t next_search;  /* or 0 */
	uint64_t search_delay;
	size_t lane_count;
	bool has_failed; /* that has been reported */
	UT_hash_handle hh;
};

struct found_lane {
	struct lane lane;
	struct lane_process *process; /* NULL once that has left the lane */
	struct claim claim;
	struct switches switches;
	struct lane_notices notices;
	bool has_guest;
	uint64_t missed_since;
	const char *missed_cause;
};

struct lanes {
	struct lanes_options options;
	const struct slots *slots;
	struct claim_terms terms;
	struct robust_lanes robust;
	struct lane_process *processes;
	VECTOR(struct found_lane *) found;
	string_vector problems;
	bool needs_kernel;
	bool is_stopped;
	bool has_found_any;
	bool has_forked;     /* some process, since the last poll */
	uint64_t started_at; /* 0 until lanes_begin */
	uint64_t next_search;
	uint64_t next_poll;
	uint64_t polled_at;
	struct lane_source source;
};

static bool has_bpf(const struct lanes *lanes)
{
	return lanes->options.features->has_bpf;
}

/* With BPF nothing is lost, as the hits go to the kernel. */
static void note_problem(struct lanes *lanes, struct lane_process *process, const char *problem)
{
	if (has_bpf(lanes) || process->has_failed || !process_live_thread(process->pid))
		return;
	process->has_failed = true;
	vector_push(&lanes->problems,
		    string_format("process %d cannot be recorded without BPF, as %s", process->pid,
				  problem));
}

static void note_missed(const struct lanes *lanes, struct found_lane *found, uint64_t since,
			const char *cause)
{
	if (found->missed_since || !lanes->started_at || since < lanes->started_at)
		return;
	found->missed_since = since;
	found->missed_cause = cause;
}

/* ---- Keeping a lane in step ---- */

static int update(struct lanes *lanes, struct found_lane *found)
{
	const struct capture_state *state = capture_state(lanes->options.capture);
	const struct lane_plan plan = {
		lanes->slots,
		(lanes->is_stopped || found->lane.is_closing ? 0 : LANE_ON) |
			(has_bpf(lanes) ? LANE_HAS_KERNEL : 0) |
			(state->suspension & 1 ? LANE_SUSPENDED : 0) |
			(lanes->options.heeds_program ? 0 : LANE_IGNORES_PROGRAM),
		lanes->needs_kernel,
		state->max_string_length,
		state->initial_count,
	};
	struct switches *switches = &found->switches;
	int result;

	if (found->claim.role != ROLE_OWNER || !found->process)
		return 0;
	result = switches_update(switches, &found->lane, &plan, &found->process->objects);
	if (switches->missed_since && !has_bpf(lanes))
		note_missed(lanes, found, switches->missed_since, "a file with probes was mapped");
	if (switches->has_left_out)
		note_problem(
			lanes, found->process,
			"it has loaded more TN_FAST sites than its lane has room for; run as root");
	switches->missed_since = switches->has_left_out = 0;
	lanes->source.next_drain = MIN(lanes->source.next_drain, clock_now());
	return result == -ESRCH ? 0 : result;
}

int lanes_apply(struct lanes *lanes, struct error *error)
{
	int failure = 0;

	vector_for_each(found, &lanes->found) {
		const int result = update(lanes, *found);

		if (result && !has_bpf(lanes))
			failure = error_set(error, result,
					    "cannot change the lane of process %d: %s; try again",
					    (*found)->lane.pid, strerror(-result));
	}
	return failure;
}

void lanes_keep_in_kernel(struct lanes *lanes)
{
	struct error unused;

	if (lanes->needs_kernel || !has_bpf(lanes))
		return;
	lanes->needs_kernel = true;
	lanes_apply(lanes, &unused);
}

bool lanes_change_thread(struct lanes *lanes, pid_t pid, pid_t tid, int32_t change)
{
	bool is_done = false;

	vector_for_each(each, &lanes->found) {
		struct found_lane *found = *each;

		if (found->lane.pid == pid && found->process && found->claim.role == ROLE_OWNER)
			is_done = switches_change_thread(&found->switches, &found->lane, tid,
							 change) &&
				  update(lanes, found) == 0;
	}
	if (!is_done)
		lanes_keep_in_kernel(lanes);
	return is_done || has_bpf(lanes);
}

static void leave(struct lanes *lanes, struct found_lane *found)
{
	found->lane.is_closing = true;
	update(lanes, found);
	if (found->process)
		found->process->lane_count--;
	found->process = NULL;
}

void lanes_stop(struct lanes *lanes)
{
	lanes->is_stopped = true;
	vector_for_each(found, &lanes->found)
		leave(lanes, *found);
}

/* ---- Finding lanes ---- */

static void claim(struct lanes *lanes, struct found_lane *found, const struct lane_header *header)
{
	const enum lane_role before = found->claim.role;
	struct error error;

	claim_take(&found->claim, &found->lane, header, &lanes->terms, &error);
	found->notices = header->notices;
	if (found->claim.role == ROLE_OWNER) {
		lane_threads_begin(&found->lane, lanes->source.threads);
		lane_source_add(&lanes->source, &found->lane);
		found->has_guest = claim_check_guest(&found->lane, header);
		return;
	}
	note_problem(lanes, found->process, error.text);
	if (found->claim.role != before && (header->gate.mode & LANE_HAS_KERNEL))
		note_missed(lanes, found, MAX(found->process->expected_at, lanes->started_at),
			    "another recorder had the process's lane");
}

/* Returns whether it is settled what becomes of the lane. It takes over the file. */
static bool add_lane(struct lanes *lanes, struct lane_process *process, struct lane_file file,
		     int memory)
{
	struct lane_header *header = memory_zeroed(1, sizeof(*header));
	const bool is_read = lane_file_read_header(&file, header);
	struct found_lane *found = memory_zeroed(1, sizeof(*found));

	*found = (struct found_lane){ { file, file.pid },
				      process,
				      .switches.memory = memory < 0 ? memory : dup(memory) };
	process->lane_count++;
	lanes->has_found_any = true;
	vector_push(&lanes->found, found);
	if (!is_read)
		leave(lanes, found);
	else if (memory >= 0 || has_bpf(lanes))
		claim(lanes, found, header);
	else
		note_problem(
			lanes, process,
			"its memory cannot be written; under Yama, have it call prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY), or start it with `tracenote run`");
	free(header);
	return is_read;
}

/* Takes the lane's file out of the list. Returns whether it was there. */
static bool take_known(lane_file_vector *files, const struct found_lane *found)
{
	for (size_t i = 0; i < files->count; i++) {
		if (files->items[i].inode == found->lane.file.inode) {
			file_close(&files->items[i].fd);
			vector_remove(files, i);
			return true;
		}
	}
	return false;
}

static void schedule_search(struct lanes *lanes, struct lane_process *process, uint64_t delay)
{
	const bool goes_on =
		delay && delay <= (process->lane_count ? LAST_REPEAT_DELAY : LAST_SEARCH_DELAY);

	process->search_delay = delay;
	process->next_search = goes_on ? clock_now() + delay : 0;
	if (goes_on)
		lanes->next_search = MIN(lanes->next_search, process->next_search);
}

/*
 * An open /proc/PID/mem stays with the program that it was opened on. It is opened before the lanes
 * are found, so an exec in between cannot aim a write at the new program.
 */
static void search(struct lanes *lanes, struct lane_process *process, uint64_t next_delay)
{
	int memory = has_bpf(lanes) ? -1 : process_open_memory(process_live_thread(process->pid));
	lane_file_vector files = { 0 };
	const int unopened = lane_files_find(process->pid, &files);
	bool is_closing = false;

	vector_for_each(each, &lanes->found) {
		if ((*each)->process == process && !take_known(&files, *each) && !unopened)
			leave(lanes, *each);
	}
	/*
	 * A lane is left when its process's exec is reported, even if it is the new program's. Such
	 * a lane is taken again by a later search, once its records have been read.
	 */
	vector_for_each(each, &lanes->found)
		is_closing |= !(*each)->process && take_known(&files, *each);
	vector_for_each(file, &files)
		next_delay = add_lane(lanes, process, *file, memory) ? 0 : next_delay;
	next_delay = is_closing ? FIRST_SEARCH_DELAY : next_delay;
	if (!process->lane_count && !is_closing &&
	    (unopened > 0 || next_delay > SECOND || !lanes->started_at))
		note_problem(lanes, process,
			     unopened > 0 ? "it has closed its lane's descriptor; run as root"
					  : "it has no lane; run as root");
	vector_for_each(each, &lanes->found) {
		if ((*each)->process == process)
			update(lanes, *each);
	}
	schedule_search(lanes, process, next_delay);
	vector_free(&files);
	file_close(&memory);
}

static struct lane_process *find_process(const struct lanes *lanes, pid_t pid)
{
	struct lane_process *process;

	HASH_FIND_INT(lanes->processes, &pid, process);
	return process;
}

static struct lane_process *expect_lane(struct lanes *lanes, pid_t pid)
{
	struct lane_process *process = find_process(lanes, pid);

	if (!process) {
		process = memory_copy(&(struct lane_process){ pid }, sizeof(*process));
		HASH_ADD_INT(lanes->processes, pid, process);
	}
	process->expected_at = clock_now();
	return process;
}

static void free_process(struct lane_process *process)
{
	vector_free(&process->objects);
	free(process);
}

void lanes_take_objects(struct lanes *lanes, pid_t pid, const mapped_vector *objects)
{
	struct lane_process *process = NULL;

	vector_for_each(mapped, objects) {
		if (!pid || !mapped->object->lane.sites.count || !lanes->options.features->lane ||
		    lanes->is_stopped)
			continue;
		process = expect_lane(lanes, pid);
		for (size_t i = process->objects.count; i-- > 0;) {
			if (process->objects.items[i] == mapped->object ||
			    process->objects.items[i]->fd < 0)
				vector_remove(&process->objects, i);
		}
		vector_push(&process->objects, mapped->object);
	}
	if (process)
		search(lanes, process, FIRST_SEARCH_DELAY);
}

bool lanes_replace_memory(struct lanes *lanes, pid_t pid, pid_t parent_pid)
{
	const struct lane_process *parent = find_process(lanes, parent_pid);
	struct lane_process *process = find_process(lanes, pid);
	const bool had_lane = process && process->lane_count;

	if (process) {
		vector_for_each(found, &lanes->found) {
			if ((*found)->process == process)
				leave(lanes, *found);
		}
		HASH_DEL(lanes->processes, process);
		free_process(process);
	}
	if (!parent || lanes->is_stopped)
		return had_lane;
	process = expect_lane(lanes, pid);
	vector_for_each(object, &parent->objects)
		vector_push(&process->objects, *object);
	schedule_search(lanes, process, CHILD_SEARCH_DELAY);
	return had_lane;
}

void lanes_answer(struct lanes *lanes, pid_t pid)
{
	struct lane_process *process = expect_lane(lanes, pid);

	search(lanes, process, 0);
	vector_for_each(each, &lanes->found) {
		struct found_lane *found = *each;
		struct lane_header header;

		if (found->process != process ||
		    !lane_file_read(&found->lane.file, 0, &header, LANE_HEADER_START_SIZE) ||
		    header.notices.announced == header.answered)
			continue;
		found->missed_since = 0;
		lane_file_set(&found->lane.file, answered, header.notices.announced);
	}
}

int lanes_begin(struct lanes *lanes, struct error *error)
{
	lanes->started_at = clock_now();
	if (lanes->source.lanes.count || !lanes->problems.count)
		return 0;
	error_set(error, -EPERM, "%s", lanes->problems.items[0]);
	string_vector_free(&lanes->problems);
	return -EPERM;
}

bool lanes_were_found(const struct lanes *lanes)
{
	return lanes->has_found_any;
}

/* ---- Regular work ---- */

static void poll_lane(struct lanes *lanes, struct found_lane *found)
{
	struct lane_header *header = memory_resize(NULL, 1, sizeof(*header));
	const struct lane_notices *notices = &header->notices;

	if (found->claim.role == ROLE_GUEST && lane_file_read_header(&found->lane.file, header)) {
		claim(lanes, found, header);
		update(lanes, found);
	} else if (found->claim.role == ROLE_OWNER &&
		   lane_file_read(&found->lane.file, 0, header, LANE_HEADER_START_SIZE)) {
		found->has_guest = claim_check_guest(&found->lane, header);
		found->lane.needs_count |= notices->drops != found->notices.drops;
		lanes->has_forked |= notices->forks != found->notices.forks;
		found->notices = *notices;
		if (notices->module_changes != found->switches.module_changes ||
		    found->switches.is_stale)
			update(lanes, found);
	}
	/*
	 * A library with a static copy that is loaded again in its old place shows only by a new
	 * lane.
	 */
	if (found->switches.is_empty && !has_bpf(lanes) && !lanes->options.is_announced &&
	    !found->process->next_search)
		schedule_search(lanes, found->process, LAST_REPEAT_DELAY);
	free(header);
}

static void free_found(struct lanes *lanes, struct found_lane *found)
{
	lane_source_remove(&lanes->source, &found->lane);
	claim_release(&found->claim, &found->lane, &lanes->terms);
	switches_free(&found->switches);
	lane_close(&found->lane);
	free(found);
}

/* The events may add lanes, so each loop goes by index. */
static void report(struct lanes *lanes, uint64_t now)
{
	const struct lanes_options *options = &lanes->options;

	for (size_t i = 0; i < lanes->problems.count; i++) {
		options->warn(options->context, lanes->problems.items[i]);
		options->gap(options->context, 0, now,
			     "a process could not be recorded, and is not traced from here on");
	}
	string_vector_free(&lanes->problems);
	for (size_t i = 0; i < lanes->found.count; i++) {
		struct found_lane *found = lanes->found.items[i];
		const uint64_t since = found->missed_since;

		if (!since ||
		    (options->is_announced && found->process && now < since + ANNOUNCEMENT_DELAY))
			continue;
		found->missed_since = 0;
		options->gap(options->context, found->lane.pid, since, found->missed_cause);
	}
	if (lanes->has_forked && options->forked)
		options->forked(options->context, lanes->polled_at ?: lanes->started_at);
	lanes->has_forked = false;
}

void lanes_work(struct lanes *lanes, uint64_t now)
{
	if (now >= lanes->next_search && !lanes->is_stopped) {
		lanes->next_search = UINT64_MAX;
		for (struct lane_process *each = lanes->processes; each; each = each->hh.next) {
			if (each->next_search && each->next_search <= now)
				search(lanes, each, 2 * each->search_delay);
			else if (each->next_search)
				lanes->next_search = MIN(lanes->next_search, each->next_search);
		}
	}
	if (now < lanes->polled_at + FOLLOWER_TICK / 2 && !lanes->is_stopped)
		return;
	vector_for_each(found, &lanes->found) {
		if ((*found)->process)
			poll_lane(lanes, *found);
	}
	report(lanes, now);
	lanes->polled_at = now;
	for (size_t i = lanes->found.count; i-- > 0;) {
		struct found_lane *found = lanes->found.items[i];

		if (!found->process &&
		    (found->claim.role != ROLE_OWNER || lane_is_done(&found->lane))) {
			vector_remove(&lanes->found, i);
			free_found(lanes, found);
		}
	}
}

uint64_t lanes_next_due(const struct lanes *lanes)
{
	return MIN(lanes->next_search, lanes->source.next_drain);
}

bool lanes_need_drain(const struct lanes *lanes, uint64_t now)
{
	return now >= lanes->source.next_drain;
}

bool lanes_are_resting(const struct lanes *lanes, uint64_t now)
{
	return now < lanes->source.rests_until;
}

void lanes_set_streamed(struct lanes *lanes, unsigned int destinations)
{
	lanes->source.streamed = destinations;
	lanes->source.next_drain = lanes->source.lanes.count ? 0 : UINT64_MAX;
}

void lanes_request_count(const struct lanes *lanes)
{
	vector_for_each(lane, &lanes->source.lanes)
		(*lane)->needs_count = true;
}

uint8_t *lanes_find_ways(const struct lanes *lanes, const struct catalog *catalog)
{
	uint8_t *ways = memory_zeroed(catalog->tracepoints.count + 1, 1);
	const uint8_t otherwise = has_bpf(lanes) ? WAY_KERNEL : 0;

	vector_for_each(each, &lanes->found) {
		const struct found_lane *found = *each;

		vector_for_each(numbered, &found->lane.sites) {
			if (found->process && numbered->site)
				ways[numbered->site->tracepoint->index] |=
					numbered->destinations && !(found->has_guest && otherwise)
						? WAY_LANE
						: otherwise;
		}
	}
	vector_for_each(site, &catalog->sites) {
		uint8_t *way = &ways[(*site)->tracepoint->index];

		*way |= (*site)->is_fast && *way ? 0 : otherwise;
	}
	return ways;
}

size_t lanes_default_ring_size(const struct capture *capture, bool has_output,
			       bool has_many_processes)
{
	size_t size = capture_ring_size(capture) * (has_output ? FACTOR_WITH_OUTPUT : 1);

	while (size * capture_program(capture)->counter_rows > MAX_DEFAULT_SIZE)
		size /= 2;
	return has_many_processes ? size / DIVISOR_WITH_MANY_PROCESSES : size;
}

struct lanes *lanes_new(const struct lanes_options *options)
{
	struct lanes *lanes = memory_zeroed(1, sizeof(*lanes));
	const struct capture_program *program = capture_program(options->capture);

	lanes->options = *options;
	lanes->slots = capture_slots(options->capture);
	lanes->terms = (struct claim_terms){ options->features, &lanes->robust, program->cpu_count,
					     program->counter_rows, options->ring_size };
	lanes->next_search = UINT64_MAX;
	lane_source_init(&lanes->source, capture_live_threads(options->capture));
	capture_add_source(options->capture, &lanes->source.base);
	return lanes;
}

void lanes_free(struct lanes *lanes)
{
	if (!lanes)
		return;
	lanes_stop(lanes);
	capture_remove_source(lanes->options.capture, &lanes->source.base);
	vector_for_each(found, &lanes->found)
		free_found(lanes, *found);
	hash_release_all(lanes->processes, free_process);
	robust_end(&lanes->robust);
	lane_source_free(&lanes->source);
	vector_free(&lanes->found);
	string_vector_free(&lanes->problems);
	free(lanes);
}
