#include "query/probes/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/file.h"
#include "process/guard.h"

#define SITES_PER_PROGRAM 512

static int load_some(struct query_programs *programs, struct probed_file *file,
		     struct probe_site *const *sites, size_t count, struct error *error)
{
	const struct features *features = &programs->kernel->features;
	struct attached_program program = { -E2BIG, file, .period = sites[0]->period };

	if (count <= (file ? SITES_PER_PROGRAM : 1))
		program.fd = query_kernel_load(programs->kernel, sites, count,
					       programs->next_cookie, error);
	if (program.fd == -E2BIG && count > 1) {
		const int result = load_some(programs, file, sites, count / 2, error);

		return result ? result
			      : load_some(programs, file, sites + count / 2, count - count / 2,
					  error);
	}
	if (program.fd < 0)
		return program.fd;
	for (size_t i = 0; file && i < count; i++, programs->next_cookie++) {
		if (sites[i]->site)
			points_add_site(&program.points, features, sites[i]->site,
					programs->next_cookie);
		else
			vector_push(&program.points, (struct probe_point){ sites[i]->offset, 0,
									   programs->next_cookie });
	}
	if (file)
		program.set = attach_set_new(programs->loop, features, program.fd,
					     sites[0]->replaces_return);
	vector_push(&programs->items, program);
	return 0;
}

static int compare_routines(const void *left, const void *right)
{
	return compare_numbers((uintptr_t)(*(struct probe_site *const *)left)->routine,
			       (uintptr_t)(*(struct probe_site *const *)right)->routine);
}

int programs_load(struct query_programs *programs, struct probed_file *file,
		  const probe_site_vector *sites, struct error *error)
{
	probe_site_vector sorted = { 0 };
	int result = 0;

	vector_for_each(site, sites) {
		if ((*site)->routine && (file || (*site)->kind == PROBE_PROFILE))
			vector_push(&sorted, *site);
	}
	vector_sort(&sorted, compare_routines);
	for (size_t first = 0, end = 0; !result && first < sorted.count; first = end) {
		while (end < sorted.count &&
		       sorted.items[end]->routine == sorted.items[first]->routine)
			end++;
		result = load_some(programs, file, sorted.items + first, end - first, error);
	}
	vector_free(&sorted);
	return result;
}

static int start_profile(struct query_programs *programs, struct attached_program *program,
			 struct error *error)
{
	struct perf_event_attr timer = { PERF_TYPE_SOFTWARE, sizeof(timer), PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = program->period };

	program->period = 0;
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		const int event = (int)syscall(SYS_perf_event_open, &timer, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC);

		if (event < 0 && errno == ENODEV)
			continue;
		if (event >= 0)
			vector_push(&programs->events, event);
		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program->fd))
			return features_explain(errno_code(), "start the profile's timer", error);
	}
	return 0;
}

int programs_watch_threads(struct query_programs *programs, struct probe_site *site,
			   struct error *error)
{
	static const char *const tracepoints[] = { "sched_process_exit", "sched_process_exec" };
	const int program = query_kernel_load(programs->kernel, &site, 1, 0, error);

	if (program < 0)
		return program;
	vector_push(&programs->events, program);
	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		const int link = bpf_raw_tracepoint_open(tracepoints[i], program);

		if (link < 0)
			return features_explain(link, "watch for threads that end", error);
		vector_push(&programs->events, link);
	}
	return 0;
}

int programs_attach(struct query_programs *programs, pid_t pid_filter, struct error *error)
{
	int adds = 0, failure = 0;

	vector_for_each(program, &programs->items) {
		int result = 0;

		if (program->period)
			result = start_profile(programs, program, error);
		else if (program->file)
			result = attach_set_update(
				program->set,
				&(struct attach_request){ 0, program->file->fd, program->file->path,
							  pid_filter, program->points },
				error);
		if (result < 0) {
			failure = result;
			program->file = NULL;
		}
		adds |= result > 0;
	}
	return failure ? failure : adds;
}

void programs_retire(struct query_programs *programs, struct probed_file *file, int guard)
{
	vector_for_each(program, &programs->items) {
		if (program->file == file) {
			attach_set_remove_all(program->set);
			attach_set_when_closed(program->set, guard_release, guard_keep(guard));
			program->file = NULL;
		}
	}
	file_close(&file->guard);
	file_close(&file->fd);
	file->is_retired = true;
}

void programs_free(struct query_programs *programs)
{
	vector_for_each(event, &programs->events)
		close(*event);
	/* All at once, as each set takes the kernel a tenth of a second. */
	vector_for_each(program, &programs->items) {
		if (program->set)
			attach_set_remove_all(program->set);
	}
	vector_for_each(program, &programs->items) {
		attach_set_free(program->set);
		vector_free(&program->points);
		close(program->fd);
	}
	vector_free(&programs->events);
	vector_free(&programs->items);
}
