/* Loads the capture program and its rings. */
#include "capture/capture.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

#include "capture/captured.h"
#include "kernel/skeletons.h"
#include "util/number.h"

#define DEFAULT_RING_SIZE (8 * MIB)
#define SMALLEST_DEFAULT_RING_SIZE MIB
#define DEFAULT_RINGS_TOTAL (128 * MIB)
/* The tracer is woken when a ring is an eighth full, which leaves the rest for it to be late in. */
#define WAKE_FRACTION_SHIFT 3
/* Readings of the clock offset differ by far less than this unless the clock was set. */
#define CLOCK_STEP MILLISECOND

static size_t default_ring_size(unsigned int cpu_count)
{
	size_t size = DEFAULT_RING_SIZE;

	while (size > SMALLEST_DEFAULT_RING_SIZE && size * cpu_count > DEFAULT_RINGS_TOTAL)
		size /= 2;
	return size;
}

static int load(struct capture *capture)
{
	const struct lifecycle *lifecycle = follower_lifecycle(capture->options.follower);
	struct capture_bpf *skeleton = capture->skeleton = capture_bpf__open();
	int result;

	if (!skeleton)
		return errno_code();
	skeleton->rodata->wake_shift =
		__builtin_ctzl(capture->options.ring_size) - WAKE_FRACTION_SHIFT;
	bpf_map__set_max_entries(skeleton->maps.rings, capture->cpu_count);
	bpf_map__set_max_entries(skeleton->maps.counters, capture->cpu_count * MAX_SLOTS);
	features_prepare_uprobe(capture->options.features, skeleton->progs.capture_hit);
	bpf_program__set_autoattach(skeleton->progs.sweep_spans, false);
	result = bpf_map__reuse_fd(skeleton->maps.processes, lifecycle->processes_map);
	result = result ? result : bpf_map__reuse_fd(skeleton->maps.shared, lifecycle->shared_map);
	result = result ? result : capture_bpf__load(skeleton);
	if (result)
		return result;
	capture->state = &skeleton->bss->state;
	capture->state->span_epoch = 1;
	capture->site_configs = array_map(skeleton->maps.sites);
	capture->tracepoint_configs = array_map(skeleton->maps.tracepoints);
	capture->counters = array_map(skeleton->maps.counters);
	if (!capture->site_configs || !capture->tracepoint_configs || !capture->counters)
		return errno_code();
	return capture_bpf__attach(skeleton);
}

/*
 * Edge-triggered, since a ring is readable whenever it is not empty, woken or not. Takes over `fd`.
 */
static int add_source(struct capture *capture, int fd, size_t size)
{
	struct source *source = &capture->sources[capture->source_count];
	int result;

	if (fd < 0)
		return errno_code();
	source->cpu = capture->source_count++;
	source->watch = (struct watch){ fd, capture->options.events.wants_drain,
					capture->options.events.context };
	result = ring_open(&source->ring, fd, size);
	return result ? result : loop_add(capture->options.loop, &source->watch, EPOLLIN | EPOLLET);
}

/* In one batch, because each update of such a map waits for the kernel. */
static int publish_rings(const struct capture *capture)
{
	uint32_t *cpus = memory_zeroed(capture->cpu_count, sizeof(*cpus)),
		 count = capture->cpu_count;
	int *rings = memory_zeroed(capture->cpu_count, sizeof(*rings));
	int result;

	for (uint32_t cpu = 0; cpu < count; cpu++) {
		cpus[cpu] = cpu;
		rings[cpu] = capture->sources[cpu].watch.fd;
	}
	result = bpf_map_update_batch(bpf_map__fd(capture->skeleton->maps.rings), cpus, rings,
				      &count, NULL);
	free(cpus);
	free(rings);
	return result;
}

static int open_rings(struct capture *capture)
{
	const struct bpf_map *notices = capture->skeleton->maps.notices;
	const size_t size = capture->options.ring_size;
	int result = 0;

	capture->sources = memory_zeroed(capture->cpu_count + 1, sizeof(*capture->sources));
	while (!result && capture->source_count < capture->cpu_count)
		result = add_source(capture,
				    bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, size, NULL),
				    size);
	if (!result)
		result = add_source(capture, fcntl(bpf_map__fd(notices), F_DUPFD_CLOEXEC, 0),
				    bpf_map__max_entries(notices));
	return result ? result : publish_rings(capture);
}

int capture_new(const struct capture_options *options, struct capture **made, struct error *error)
{
	const int cpu_count = libbpf_num_possible_cpus();
	struct capture *capture;
	int result;

	if (cpu_count <= 0)
		return error_set(error, -ENOENT,
				 "cannot tell how many CPUs there are; mount sysfs on /sys");
	capture = memory_zeroed(1, sizeof(*capture));
	capture->options = *options;
	capture->cpu_count = cpu_count;
	capture->wall_offset = clock_wall_offset();
	if (!options->ring_size)
		capture->options.ring_size = default_ring_size(cpu_count);
	result = load(capture);
	if (!result)
		result = open_rings(capture);
	if (result) {
		capture_free(capture);
		return features_explain(result, "load the BPF programs that record", error);
	}
	capture->links =
		attach_set_new(options->loop, options->features,
			       bpf_program__fd(capture->skeleton->progs.capture_hit), false);
	*made = capture;
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	for (size_t i = 0; i < capture->source_count; i++) {
		loop_remove(capture->options.loop, &capture->sources[i].watch);
		ring_close(&capture->sources[i].ring);
		close(capture->sources[i].watch.fd);
	}
	attach_set_free(capture->links);
	if (capture->skeleton) {
		array_unmap(capture->skeleton->maps.sites, capture->site_configs);
		array_unmap(capture->skeleton->maps.tracepoints, capture->tracepoint_configs);
		array_unmap(capture->skeleton->maps.counters, capture->counters);
		capture_bpf__destroy(capture->skeleton);
	}
	capture_free_threads(capture);
	stacks_free(&capture->stacks);
	vector_free(&capture->slots);
	vector_free(&capture->site_slots);
	vector_free(&capture->slot_of_tracepoint);
	vector_free(&capture->slot_of_site);
	vector_free(&capture->heap);
	free(capture->sources);
	free(capture);
}

struct capture_state *capture_state(const struct capture *capture)
{
	return capture->state;
}

unsigned int capture_cpu_count(const struct capture *capture)
{
	return capture->cpu_count;
}

size_t capture_ring_size(const struct capture *capture)
{
	return capture->options.ring_size;
}

int capture_change_thread(const struct capture *capture, pid_t tid, int32_t adjustment, bool resets)
{
	const int map = bpf_map__fd(capture->skeleton->maps.thread_controls);
	struct thread_control control = { 0 };
	int result;

	bpf_map_lookup_elem(map, &tid, &control);
	control.adjustment += adjustment;
	control.resets += resets;
	result = bpf_map_update_elem(map, &tid, &control, BPF_ANY);
	lifecycle_advance_epoch(follower_lifecycle(capture->options.follower));
	return result;
}

void capture_tick(struct capture *capture)
{
	const struct capture_events *events = &capture->options.events;
	const int64_t wall_offset = clock_wall_offset();
	bool times_spans = false;

	if (llabs(wall_offset - capture->wall_offset) > (int64_t)CLOCK_STEP)
		capture->wall_offset = wall_offset;
	address_spaces_forget(&capture->stacks.spaces, capture->drained_until);
	for (unsigned int slot = 0; slot < MAX_TRIGGERS; slot++) {
		struct trigger_state *trigger = &capture->state->triggers[slot];
		const uint64_t unsent = __atomic_exchange_n(&trigger->unsent, 0, __ATOMIC_RELAXED);

		__atomic_store_n(&trigger->notices, 0, __ATOMIC_RELAXED);
		times_spans |= trigger->slower_than > 0;
		if (unsent)
			events->fired(events->context, &(struct trigger_firing){ slot, unsent });
	}
	if (times_spans)
		bpf_prog_test_run_opts(
			bpf_program__fd(capture->skeleton->progs.sweep_spans),
			&(struct bpf_test_run_opts){ .sz = sizeof(struct bpf_test_run_opts) });
}
