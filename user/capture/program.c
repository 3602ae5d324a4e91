#include "capture/program.h"

#include <bpf/bpf.h>

#include "kernel/array.h"
#include "kernel/mirror.h"
#include "kernel/skeletons.h"

/* The tracer is woken when a ring is this fraction full. The rest allows for it being late. */
#define WAKE_DIVISOR 8
#define MAX_LATE_COUNTERS 65536

/*
 * The object is loaded twice, with shared maps. Every recorder loads the programs listed here. The
 * others are for waits and samples, and are loaded in a copy once either is asked for.
 */
static void choose_programs(const struct capture_bpf *skeleton, bool is_copy)
{
	const struct bpf_program *const own[] = {
		skeleton->progs.capture_hit,    skeleton->progs.sweep_spans,
		skeleton->progs.on_thread_exit, skeleton->progs.on_thread_exec,
		skeleton->progs.on_signal,      skeleton->progs.list_threads,
		skeleton->progs.on_rename,
	};
	struct bpf_program *program;

	bpf_object__for_each_program(program, skeleton->obj)
	{
		bool is_own = false;

		for (size_t i = 0; i < ARRAY_SIZE(own); i++)
			is_own |= program == own[i];
		bpf_program__set_autoload(program, is_own != is_copy);
	}
	bpf_program__set_autoload(skeleton->progs.take_sample, true);
	skeleton->rodata->is_for_snaps = !is_copy;
}

int capture_program_load_copy(const struct capture_program *program, size_t ring_size,
			      struct capture_bpf **loaded)
{
	struct mirror mirror;
	struct capture_bpf *copy = capture_bpf__open_opts(mirror_begin(&mirror));
	const struct bpf_map *original = NULL;
	struct bpf_map *map;
	int result = 0;

	if (!copy)
		return mirror_abandon(&mirror, errno_code());
	*copy->rodata = *program->skeleton->rodata;
	choose_programs(copy, true);
	bpf_map__set_max_entries(copy->maps.activities, ring_size);
	bpf_object__for_each_map(map, copy->obj)
	{
		original = bpf_object__next_map(program->skeleton->obj, original);
		if (!result && map != copy->maps.activities && map != copy->maps.rodata)
			result = bpf_map__reuse_fd(map, bpf_map__fd(original));
	}
	result = result ? mirror_abandon(&mirror, result) : mirror_load(&mirror, copy->skeleton);
	if (result)
		capture_bpf__destroy(copy);
	else
		*loaded = copy;
	return result;
}

static int load_programs(struct capture_program *program, const struct features *features,
			 const struct lifecycle *lifecycle)
{
	struct mirror mirror;
	struct capture_bpf *skeleton = program->skeleton =
		capture_bpf__open_opts(mirror_begin(&mirror));
	int result;

	if (!skeleton)
		return mirror_abandon(&mirror, errno_code());
	choose_programs(skeleton, false);
	skeleton->rodata->is_in_first_namespace =
		lifecycle->skeleton->rodata->is_in_first_namespace;
	skeleton->rodata->wake_shift = __builtin_ctzl(program->ring_size / WAKE_DIVISOR);
	bpf_map__set_max_entries(skeleton->maps.rings, program->cpu_count);
	bpf_map__set_max_entries(skeleton->maps.counters, program->counter_rows * MAX_SLOTS);
	if (program->counter_rows < program->cpu_count)
		bpf_map__set_max_entries(skeleton->maps.late_counters, MAX_LATE_COUNTERS);
	features_prepare_uprobe(features, skeleton->progs.capture_hit);
	bpf_program__set_autoattach(skeleton->progs.sweep_spans, false);
	result = bpf_map__reuse_fd(skeleton->maps.processes, lifecycle->processes_map);
	result = result ? result : bpf_map__reuse_fd(skeleton->maps.shared, lifecycle->shared_map);
	result =
		result ? mirror_abandon(&mirror, result) : mirror_load(&mirror, skeleton->skeleton);
	if (result)
		return result;
	program->on_hit = bpf_program__fd(skeleton->progs.capture_hit);
	program->rings_map = bpf_map__fd(skeleton->maps.rings);
	program->notices_ring = bpf_map__fd(skeleton->maps.notices);
	program->notices_size = bpf_map__max_entries(skeleton->maps.notices);
	program->state = &skeleton->bss->state;
	program->state->span_epoch = 1;
	program->sites = mapped_array_open(skeleton->maps.sites);
	program->tracepoints = mapped_array_open(skeleton->maps.tracepoints);
	program->counters = mapped_array_open(skeleton->maps.counters);
	if (!program->sites || !program->tracepoints || !program->counters)
		return errno_code();
	return capture_bpf__attach(skeleton);
}

int capture_program_load(struct capture_program *program, const struct features *features,
			 const struct lifecycle *lifecycle)
{
	if (features->has_bpf)
		return load_programs(program, features, lifecycle);
	program->state = memory_zeroed(1, sizeof(*program->state));
	return 0;
}

void capture_program_unload(struct capture_program *program)
{
	if (!program->skeleton) {
		free(program->state);
		return;
	}
	mapped_array_close(program->skeleton->maps.sites, program->sites);
	mapped_array_close(program->skeleton->maps.tracepoints, program->tracepoints);
	mapped_array_close(program->skeleton->maps.counters, program->counters);
	capture_bpf__destroy(program->skeleton);
}

int capture_program_change_thread(const struct capture_program *program, pid_t tid,
				  int32_t adjustment, bool resets)
{
	const int map = bpf_map__fd(program->skeleton->maps.thread_controls);
	struct thread_control control = { 0 };

	bpf_map_lookup_elem(map, &tid, &control);
	control.adjustment += adjustment;
	control.resets += resets;
	return bpf_map_update_elem(map, &tid, &control, BPF_ANY);
}

void capture_program_sweep_spans(const struct capture_program *program)
{
	struct bpf_test_run_opts options = { .sz = sizeof(options) };

	bpf_prog_test_run_opts(bpf_program__fd(program->skeleton->progs.sweep_spans), &options);
}

static uint64_t load(const uint64_t *counter)
{
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

struct hit_counters capture_program_read_counters(const struct capture_program *program,
						  uint32_t slot, unsigned int cpu)
{
	const uint32_t index = cpu * MAX_SLOTS + slot;
	struct hit_counters late = { 0 };

	if (cpu < program->counter_rows) {
		const struct hit_counters *found = &program->counters[index];

		return (struct hit_counters){ load(&found->counted),
					      load(&found->recorded),
					      { load(&found->lost[0]), load(&found->lost[1]) } };
	}
	if (program->state->has_late_counters[cpu % MAX_CPUS])
		bpf_map_lookup_elem(bpf_map__fd(program->skeleton->maps.late_counters), &index,
				    &late);
	return late;
}

void capture_program_zero_counters(const struct capture_program *program, uint32_t slot,
				   unsigned int cpu)
{
	const uint32_t index = cpu * MAX_SLOTS + slot;

	if (cpu < program->counter_rows)
		program->counters[index] = (struct hit_counters){ 0 };
	else if (program->state->has_late_counters[cpu % MAX_CPUS])
		bpf_map_delete_elem(bpf_map__fd(program->skeleton->maps.late_counters), &index);
}

void capture_program_set_stack_end(const struct capture_program *program, struct stack_place place,
				   uint64_t end)
{
	const int map = bpf_map__fd(program->skeleton->maps.stack_ends);

	if (end)
		bpf_map_update_elem(map, &place, &end, BPF_NOEXIST);
	else
		bpf_map_delete_elem(map, &place);
}
