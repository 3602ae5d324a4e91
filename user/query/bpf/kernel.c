#include "query/bpf/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel/kernel_types.h"
#include "query/bpf/emit.h"

#define UNUSED_RING_SIZE (64 << 10) /* the largest page */
#define LOG_SIZE (1 << 24)

static int make_map(enum bpf_map_type type, uint32_t key_size, uint32_t value_size, uint32_t count,
		    uint32_t flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);

	return bpf_map_create(type, "tracenote_query", key_size, value_size, count, &options);
}

static uint32_t frame_class_size(unsigned int class)
{
	return class == FRAME_CLASSES - 1 ? FRAME_MAX_SIZE : SMALLEST_FRAME << class;
}

/* Task storage and callbacks are only allowed with types. */
static int describe_types(struct query_kernel *kernel)
{
	struct btf *btf = kernel->btf = btf__new_empty();
	int prototype;

	if (!btf)
		return -ENOMEM;
	kernel->word_type = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
	prototype = btf__add_func_proto(btf, kernel->word_type);
	kernel->main_type = btf__add_func(btf, "query", BTF_FUNC_STATIC, prototype);
	kernel->callback_type = btf__add_func(btf, "turn", BTF_FUNC_STATIC, prototype);
	for (unsigned int i = 0; i < FRAME_CLASSES; i++)
		kernel->frame_types[i] = btf__add_array(btf, kernel->word_type, kernel->word_type,
							frame_class_size(i) / 4);
	return btf__load_into_kernel(btf);
}

/* A failure is kept in `*result`. */
static uint32_t checked(int64_t found, int *result)
{
	*result = found < 0 ? (int)found : *result;
	return (uint32_t)found;
}

static int find_pid_layout(struct pid_layout *layout)
{
	struct kernel_types *types;
	struct stat status;
	int result = 0;

	if (stat("/proc/self/ns/pid", &status) || status.st_ino == FIRST_PID_NAMESPACE)
		return 0;
	types = kernel_types_open();
	if (!types)
		return errno_code();
	*layout = (struct pid_layout){
		.namespace_inode = status.st_ino,
		.group_leader =
			checked(kernel_types_offset(types, "task_struct", "group_leader"), &result),
		.thread_pid =
			checked(kernel_types_offset(types, "task_struct", "thread_pid"), &result),
		.level = checked(kernel_types_offset(types, "pid", "level"), &result),
		.numbers = checked(kernel_types_offset(types, "pid", "numbers"), &result),
		.upid_size = checked(kernel_types_size(types, "upid"), &result),
		.nr = checked(kernel_types_offset(types, "upid", "nr"), &result),
		.ns = checked(kernel_types_offset(types, "upid", "ns"), &result),
		.inode = checked(kernel_types_offset(types, "pid_namespace", "ns.inum"), &result),
	};
	kernel_types_close(types);
	return result;
}

/* Only when a site needs it. Without it, such an operand is unreadable. */
static void find_thread_pointer(struct query_kernel *kernel, const struct site *site)
{
	for (size_t i = 0; site && !kernel->thread_pointer && i < site->operand_count; i++) {
		struct kernel_types *types =
			site->operands[i].is_thread_local ? kernel_types_open() : NULL;

		if (types)
			kernel->thread_pointer =
				kernel_types_offset(types, "task_struct", "thread.fsbase");
		kernel_types_close(types);
	}
}

static int keep(int *fd, int made)
{
	*fd = made < 0 ? 0 : made;
	return made < 0 ? made : 0;
}

/* The kernel zeroes it all at once, so a query that only fills maps gets the least. */
static uint32_t choose_ring_size(const struct script *script)
{
	vector_for_each(probe, &script->probes) {
		if (probe_is_in_process(probe->kind) && script->blocks.items[probe->block].sends)
			return OUTPUT_RING_SIZE;
	}
	return UNUSED_RING_SIZE;
}

static int make_shared(struct query_kernel *kernel)
{
	const uint32_t ring_size = choose_ring_size(kernel->script);
	int result =
		keep(&kernel->globals_map,
		     make_map(BPF_MAP_TYPE_ARRAY, 4, sizeof(*kernel->globals), 1, BPF_F_MMAPABLE));
	void *memory;

	if (result)
		return result;
	memory = mmap(NULL, sizeof(*kernel->globals), PROT_READ | PROT_WRITE, MAP_SHARED,
		      kernel->globals_map, 0);
	if (memory == MAP_FAILED)
		return errno_code();
	kernel->globals = memory;
	result = keep(&kernel->ring_map, make_map(BPF_MAP_TYPE_RINGBUF, 0, 0, ring_size, 0));
	if (!result)
		result = ring_open_for_short(&kernel->ring, kernel->ring_map, ring_size,
					     FRAME_MAX_SIZE);
	if (!result)
		result = keep(&kernel->own_frame,
			      make_map(BPF_MAP_TYPE_ARRAY, 4, FRAME_MAX_SIZE, 1, 0));
	if (!result)
		result = describe_types(kernel);
	return result ? result : find_pid_layout(&kernel->pids);
}

int query_kernel_open(struct query_kernel *kernel, struct script *script, struct error *error)
{
	int result;

	*kernel = (struct query_kernel){ kernel_store, script };
	result = features_detect(&kernel->features, error);
	if (result)
		return result;
	result = make_shared(kernel);
	return result ? features_explain(result, "make the query's maps", error) : 0;
}

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (fds[i])
			close(fds[i]);
	}
}

void query_kernel_close(struct query_kernel *kernel)
{
	if (kernel->globals)
		munmap(kernel->globals, sizeof(*kernel->globals));
	ring_close(&kernel->ring);
	for (size_t i = 0; i < QUERY_MAX_MAPS; i++)
		close_all(kernel->banks[i], 2);
	close_all(kernel->updaters, QUERY_MAX_MAPS);
	close_all(kernel->thread_frames, FRAME_CLASSES);
	close_all((int[]){ kernel->globals_map, kernel->ring_map, kernel->cpu_frame,
			   kernel->thread_end_frame, kernel->own_frame },
		  5);
	btf__free(kernel->btf);
}

void query_kernel_read_clocks(const struct query_kernel *kernel)
{
	const struct clock_offsets host = clock_read_offsets();
	const int64_t wall = clock_wall_offset();

	for (int32_t clock = 0; clock < CLOCK_COUNT; clock++)
		clock_find_offset(clock, wall, &host, &(struct clock_shifts){ 0 },
				  &kernel->globals->clock_offsets[1 + clock]);
}

int query_kernel_add_maps(struct query_kernel *kernel, struct error *error)
{
	vector_for_each(each, &kernel->script->maps) {
		const struct map *map = *each;
		int *banks = kernel->banks[map->index], result = 0;

		for (int i = 0; map->is_fixed && !result && i <= map->is_emptied; i++) {
			if (!banks[i])
				result = keep(
					&banks[i],
					make_map(map_is_per_cpu(map) ? BPF_MAP_TYPE_PERCPU_HASH
								     : BPF_MAP_TYPE_HASH,
						 map_key_size(map), map_value_size(map),
						 map->key->size ? kernel->script->map_keys : 1, 0));
		}
		if (!result)
			continue;
		error_describe(error, "cannot make %s: %s; lower --map-keys", map->name,
			       strerror(-result));
		source_locate(&kernel->script->source, map->first_use, error);
		return result;
	}
	return 0;
}

/* A uprobe's program can sleep or be preempted, so its frame has to be the thread's own. */
static int find_frame(struct query_kernel *kernel, const struct probe_site *site)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC,
		    .btf_fd = btf__fd(kernel->btf), .btf_key_type_id = kernel->word_type);
	int *frame = site->kind == PROBE_PROFILE      ? &kernel->cpu_frame
		     : site->kind == PROBE_THREAD_END ? &kernel->thread_end_frame
						      : &kernel->own_frame;
	unsigned int class = 0;
	int result = 0;

	while (frame_class_size(class) < site->routine->frame_size)
		class ++;
	options.btf_value_type_id = kernel->frame_types[class];
	if (site->kind < PROBE_PROFILE)
		frame = &kernel->thread_frames[class];
	if (!*frame)
		result = keep(frame,
			      site->kind >= PROBE_PROFILE
				      ? make_map(BPF_MAP_TYPE_PERCPU_ARRAY, 4, FRAME_MAX_SIZE, 1, 0)
				      : bpf_map_create(BPF_MAP_TYPE_TASK_STORAGE, "tracenote_frame",
						       4, frame_class_size(class), 0, &options));
	return result ? result : *frame;
}

static int load_program(const struct query_kernel *kernel, const struct emitter *emitter, char *log)
{
	const enum probe_kind kind = emitter->sites[0]->kind;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_btf_fd = btf__fd(kernel->btf),
		    .func_info = emitter->functions.items,
		    .func_info_cnt = emitter->functions.count,
		    .func_info_rec_size = sizeof(struct bpf_func_info), .log_buf = log,
		    .log_size = log ? LOG_SIZE : 0, .log_level = log != NULL);

	if (kind < PROBE_PROFILE) {
		options.expected_attach_type = features_attach_type(&kernel->features);
		options.prog_flags = BPF_F_SLEEPABLE;
	}
	return bpf_prog_load(kind < PROBE_PROFILE    ? BPF_PROG_TYPE_KPROBE
			     : kind == PROBE_PROFILE ? BPF_PROG_TYPE_PERF_EVENT
						     : BPF_PROG_TYPE_RAW_TRACEPOINT,
			     "tracenote_query", "Dual MIT/GPL", emitter->code.items,
			     emitter->code.count, &options);
}

static void explain_rejection(const struct query_kernel *kernel, const struct emitter *emitter,
			      int code, struct error *error)
{
	char *log = memory_zeroed(LOG_SIZE, 1), *end;
	const int again = load_program(kernel, emitter, log);

	if (again >= 0)
		close(again);
	end = strstr(log, "\nprocessed ");
	if (end) {
		*end = '\0';
		error_describe(
			error,
			"the kernel refused this probe's code, which is a bug in tracenote; please report it with the script: %s",
			end - log > 300 ? end - 300 : log);
	} else {
		features_explain(code, "load the query's program", error);
	}
	free(log);
}

int query_kernel_load(struct query_kernel *kernel, struct probe_site *const *sites, size_t count,
		      uint32_t first_cookie, struct error *error)
{
	struct emitter emitter = { kernel, sites, count, first_cookie,
				   find_frame(kernel, sites[0]) };
	int result;

	if (emitter.frame_map < 0)
		return features_explain(emitter.frame_map, "make the query's maps", error);
	for (size_t i = 0; i < count; i++)
		find_thread_pointer(kernel, sites[i]->site);
	result = emit_program(&emitter) ? load_program(kernel, &emitter, NULL) : -E2BIG;
	if (result == -E2BIG)
		error_describe(
			error,
			"the code for this probe is too long for the kernel; use a loop in place of unroll, or fewer statements");
	else if (result < 0)
		explain_rejection(kernel, &emitter, result, error);
	if (result < 0)
		source_locate(&kernel->script->source, sites[0]->routine->at, error);
	emitter_free(&emitter);
	return result;
}
