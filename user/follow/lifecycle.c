#include "follow/lifecycle.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel/array.h"
#include "kernel/kernel_types.h"
#include "kernel/mirror.h"
#include "kernel/skeletons.h"
#include "os/clock.h"
#include "os/file.h"

/* How long a fork or an exec may be under way, and so still need ptrace, after its call. */
#define PROCESS_CALL_TIME (40 * MILLISECOND)
/* Without forks, the only changes are one process's execs and its exit. This holds 2,048. */
#define ONE_PROCESS_RING_SIZE (64 * KIB)
#define LONGEST_MESSAGE sizeof(struct mapping_notice)
/*
 * A walk of a BPF hash map starts again whenever its current key is deleted, so it needs a limit.
 */
#define MAX_LISTED (4 * MAX_PROCESSES)

static int open_ring(struct ring *ring, const struct bpf_map *map)
{
	return ring_open_for_short(ring, bpf_map__fd(map), bpf_map__max_entries(map),
				   LONGEST_MESSAGE);
}

static void leave_out_unneeded(const struct lifecycle_bpf *skeleton, struct lifecycle_needs needs)
{
	bpf_program__set_autoload(skeleton->progs.on_fork,
				  needs.has_many_processes || needs.keeps_exiting);
	bpf_program__set_autoload(skeleton->progs.hold_thread, needs.uses_ptrace);
	bpf_program__set_autoload(skeleton->progs.hold_mapping, needs.uses_ptrace);
	bpf_program__set_autoload(skeleton->progs.on_mapping, !needs.uses_ptrace);
	bpf_program__set_autoload(skeleton->progs.on_new_cgroup, needs.watches_cgroup);
	bpf_program__set_autoload(skeleton->progs.on_cgroup_move, needs.watches_cgroup);
	skeleton->rodata->watches_cgroup = needs.watches_cgroup;
	if (!needs.has_many_processes) {
		bpf_map__set_max_entries(skeleton->maps.processes, 1);
		bpf_map__set_max_entries(skeleton->maps.changes, ONE_PROCESS_RING_SIZE);
	}
	if (!needs.keeps_exiting)
		bpf_map__set_autocreate(skeleton->maps.exiting, false);
	skeleton->rodata->keeps_exiting = needs.keeps_exiting;
	if (!needs.uses_ptrace) {
		bpf_map__set_max_entries(skeleton->maps.held, 1);
		bpf_map__set_max_entries(skeleton->maps.spinners, getpagesize());
	}
}

static int load_programs(struct lifecycle *lifecycle, const struct features *features,
			 struct lifecycle_needs needs, uint32_t pid_namespace)
{
	struct mirror mirror;
	struct lifecycle_bpf *skeleton = lifecycle_bpf__open_opts(mirror_begin(&mirror));

	lifecycle->skeleton = skeleton;
	if (!skeleton)
		return mirror_abandon(&mirror, errno_code());
	features_prepare_uprobe(features, skeleton->progs.hold_thread);
	bpf_program__set_autoattach(skeleton->progs.connect_runtime, false);
	bpf_program__set_autoattach(skeleton->progs.on_mapping, false);
	bpf_program__set_autoattach(skeleton->progs.hold_mapping, false);
	bpf_program__set_autoattach(skeleton->progs.find_dispatch, false);
	bpf_program__set_autoload(skeleton->progs.find_dispatch,
				  features->long_nop && !needs.uses_ptrace);
	leave_out_unneeded(skeleton, needs);
	skeleton->rodata->is_in_first_namespace = pid_namespace == INITIAL_PID_NAMESPACE;
	return mirror_load(&mirror, skeleton->skeleton);
}

static int load(struct lifecycle *lifecycle, const struct features *features,
		struct lifecycle_needs needs)
{
	struct lifecycle_bpf *skeleton;
	struct stat pid_namespace;
	int result = stat("/proc/self/ns/pid", &pid_namespace)
			     ? errno_code()
			     : load_programs(lifecycle, features, needs, pid_namespace.st_ino);

	if (result)
		return result;
	skeleton = lifecycle->skeleton;
	lifecycle->shared = mapped_array_open(skeleton->maps.shared);
	if (!lifecycle->shared)
		return errno_code();
	*lifecycle->shared =
		(struct shared_state){ .epoch = 1, .pid_namespace = pid_namespace.st_ino };
	lifecycle->processes_map = bpf_map__fd(skeleton->maps.processes);
	lifecycle->shared_map = bpf_map__fd(skeleton->maps.shared);
	lifecycle->exiting_map = needs.keeps_exiting ? bpf_map__fd(skeleton->maps.exiting) : 0;
	lifecycle->stop_requests_map = bpf_map__fd(skeleton->maps.held);
	lifecycle->hold_program = bpf_program__fd(skeleton->progs.hold_thread);
	result = open_ring(&lifecycle->changes, skeleton->maps.changes);
	if (!result)
		result = open_ring(&lifecycle->mappings, skeleton->maps.mappings);
	if (!result)
		result = open_ring(&lifecycle->spinners, skeleton->maps.spinners);
	if (!result)
		result = lifecycle_bpf__attach(skeleton);
	if (!result && features->mapping_notices)
		skeleton->links.on_mapping =
			bpf_program__attach(needs.uses_ptrace ? skeleton->progs.hold_mapping
							      : skeleton->progs.on_mapping);
	lifecycle->has_mmap_events = skeleton->links.on_mapping != NULL;
	return result;
}

int lifecycle_open(struct lifecycle *lifecycle, const struct features *features,
		   struct lifecycle_needs needs, struct error *error)
{
	const int result = features->has_bpf ? load(lifecycle, features, needs) : 0;

	return result ? features_explain(result, "load the BPF programs that watch processes",
					 error)
		      : 0;
}

void lifecycle_close(struct lifecycle *lifecycle)
{
	if (!lifecycle->skeleton)
		return;
	ring_close(&lifecycle->changes);
	ring_close(&lifecycle->mappings);
	ring_close(&lifecycle->spinners);
	mapped_array_close(lifecycle->skeleton->maps.shared, lifecycle->shared);
	lifecycle_bpf__destroy(lifecycle->skeleton);
	lifecycle->skeleton = NULL;
}

void lifecycle_advance_epoch(const struct lifecycle *lifecycle)
{
	if (lifecycle->skeleton)
		__atomic_add_fetch(&lifecycle->shared->epoch, 1, __ATOMIC_SEQ_CST);
}

int lifecycle_add(const struct lifecycle *lifecycle, pid_t pid)
{
	const int result = lifecycle->skeleton
				   ? bpf_map_update_elem(lifecycle->processes_map, &pid,
							 &(struct process_state){ 0 }, BPF_NOEXIST)
				   : 0;

	lifecycle_advance_epoch(lifecycle);
	return result == -EEXIST ? 0 : result;
}

void lifecycle_remove(const struct lifecycle *lifecycle, pid_t pid)
{
	if (lifecycle->skeleton)
		bpf_map_delete_elem(lifecycle->processes_map, &pid);
	lifecycle_advance_epoch(lifecycle);
}

void lifecycle_list(const struct lifecycle *lifecycle, pid_vector *pids)
{
	pid_t pid = 0;

	while (pids->count < MAX_LISTED &&
	       bpf_map_get_next_key(lifecycle->processes_map, &pid, &pid) == 0)
		vector_push(pids, pid);
}

bool lifecycle_get(const struct lifecycle *lifecycle, pid_t pid, struct process_state *state)
{
	return lifecycle->skeleton &&
	       bpf_map_lookup_elem(lifecycle->processes_map, &pid, state) == 0;
}

static bool take_message(struct ring *ring, void *message, size_t size)
{
	enum ring_state state;

	/* A program is seldom preempted while it writes one, so this wait is short. */
	while ((state = ring_peek(ring)) == RING_BUSY)
		sched_yield();
	if (state == RING_EMPTY)
		return false;
	memcpy(message, ring->message, size);
	ring_skip(ring);
	ring_release(ring);
	return true;
}

bool lifecycle_next_change(struct lifecycle *lifecycle, struct process_change *change)
{
	return lifecycle->skeleton && take_message(&lifecycle->changes, change, sizeof(*change));
}

pid_t lifecycle_find_unread_fork(const struct lifecycle *lifecycle, pid_t pid, uint64_t *time)
{
	struct ring copy = lifecycle->changes;
	struct process_change change, last = { 0 };

	/* The copy releases nothing to the kernel. */
	copy.consumer = &(uint64_t){ 0 };
	while (lifecycle->skeleton && take_message(&copy, &change, sizeof(change))) {
		if (change.pid == (uint32_t)pid && change.time < *time &&
		    (change.kind == CHANGE_FORKED || change.kind == CHANGE_EXECUTED ||
		     change.kind == CHANGE_THREAD_EXECUTED))
			last = change;
	}
	*time = last.time;
	return last.kind == CHANGE_FORKED ? (pid_t)last.other : 0;
}

bool lifecycle_next_mapping(struct lifecycle *lifecycle, struct mapping_notice *notice)
{
	return lifecycle->skeleton && take_message(&lifecycle->mappings, notice, sizeof(*notice));
}

void lifecycle_connect_runtime(const struct lifecycle *lifecycle, pid_t pid,
			       const struct process_state *remembered)
{
	const uint64_t arguments[] = { pid, remembered->count_offset, remembered->suspension };
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
		    .ctx_size_in = sizeof(arguments));

	bpf_prog_test_run_opts(bpf_program__fd(lifecycle->skeleton->progs.connect_runtime),
			       &options);
}

bool lifecycle_uses_dispatch(const struct lifecycle *lifecycle, pid_t pid)
{
	const struct bpf_program *program =
		lifecycle->skeleton ? lifecycle->skeleton->progs.find_dispatch : NULL;
	const uint64_t argument = pid;
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument,
		    .ctx_size_in = sizeof(argument));

	return program && bpf_program__autoload(program) &&
	       (bpf_prog_test_run_opts(bpf_program__fd(program), &options) || options.retval);
}

void lifecycle_watch_exe(const struct lifecycle *lifecycle, uint64_t inode, int64_t size)
{
	lifecycle->shared->exe_size = size;
	__atomic_store_n(&lifecycle->shared->exe_inode, inode, __ATOMIC_SEQ_CST);
}

void lifecycle_set_ptracer(const struct lifecycle *lifecycle, pid_t pid)
{
	lifecycle->shared->ptracer = pid;
}

static bool claim_thread(void *context, pid_t tid)
{
	const struct lifecycle *lifecycle = context;

	return bpf_map_delete_elem(lifecycle->stop_requests_map, &tid) == 0;
}

static bool next_spinner(void *context, struct spinner *spinner)
{
	struct lifecycle *lifecycle = context;

	return take_message(&lifecycle->spinners, spinner, sizeof(*spinner));
}

static bool set_leaving(void *context, bool is_leaving)
{
	const struct lifecycle *lifecycle = context;
	pid_t tid;

	__atomic_store_n(&lifecycle->shared->ptracer_is_leaving, is_leaving, __ATOMIC_SEQ_CST);
	return bpf_map_get_next_key(lifecycle->stop_requests_map, NULL, &tid) != 0 &&
	       __atomic_load_n(&lifecycle->shared->last_process_call, __ATOMIC_SEQ_CST) +
			       PROCESS_CALL_TIME <
		       clock_now();
}

static void end_requests(void *context)
{
	lifecycle_set_ptracer(context, 0);
}

struct stop_requests lifecycle_stop_requests(struct lifecycle *lifecycle)
{
	return (struct stop_requests){
		claim_thread,          next_spinner, set_leaving,
		end_requests,          lifecycle,    lifecycle->stop_requests_map,
		lifecycle->spinners.fd
	};
}
