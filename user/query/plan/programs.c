#include "query/plan/programs.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/kprobes.h"
#include "os/file.h"
#include "process/guard.h"
#include "query/bpf/load.h"

#define SITES_PER_PROGRAM 512

static int load_some(struct query_programs *programs, struct probed_file *file,
		     struct probe_site *const *sites, size_t count, struct error *error)
{
	const struct features *features = &programs->kernel->features;
	struct attached_program program = { -E2BIG, file, .awaits_hook = !file };
	const bool shares = file || probe_type_has(sites[0]->type, PROBE_HAS_COOKIES);

	if (sites[0]->replaces_return && !features_can_replace_returns())
		return error_set(
			error, -ENOTSUP,
			"the return of %s needs the kernel's return probe, which on this kernel kills a process that has a seccomp filter; probe the function that it calls last, or use Linux 6.12.14, 6.13.3 or later",
			sites[0]->function);
	if (count <= (shares ? SITES_PER_PROGRAM : 1))
		program.fd = query_load_sites(programs->kernel, sites, count, programs->next_cookie,
					      error);
	if (program.fd == -E2BIG && count > 1) {
		const int result = load_some(programs, file, sites, count / 2, error);

		return result ? result
			      : load_some(programs, file, sites + count / 2, count - count / 2,
					  error);
	}
	if (program.fd < 0)
		return program.fd;
	program.first_cookie = programs->next_cookie;
	for (size_t i = 0; i < count; i++, programs->next_cookie++)
		vector_push(&program.sites, sites[i]);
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
		if ((*site)->routine && (file || (*site)->type->attach))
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

static int attach_to_file(const struct query_programs *programs, struct attached_program *program,
			  pid_t pid_filter, struct error *error)
{
	struct attach_request request = { 0, program->file->fd, program->file->path, pid_filter };
	uint32_t cookie = program->first_cookie;
	uint64_t offset_sum = 0;
	int result;

	vector_for_each(site, &program->sites) {
		if ((*site)->site)
			points_add_site(&request.points, &programs->kernel->features, (*site)->site,
					cookie++);
		else
			vector_push(&request.points,
				    (struct probe_point){ (*site)->offset, 0, cookie++ });
	}
	vector_for_each(point, &request.points)
		offset_sum += point->offset;
	if (program->offset_sum && program->offset_sum != offset_sum)
		notice("warning: the probes in %s had to leave the 10-byte nop, and a hit at that moment may count twice; --no-long-nop avoids that",
		       request.path);
	program->offset_sum = offset_sum;
	result = attach_set_update(program->set, &request, error);
	vector_free(&request.points);
	return result;
}

int programs_attach(struct query_programs *programs, pid_t pid_filter, struct error *error)
{
	int adds = 0, failure = 0;

	/* These go first, so that no thread can open a span and then end unseen. */
	vector_for_each(program, &programs->items) {
		if (program->awaits_hook && !failure)
			failure = program->sites.items[0]->type->attach(programs, program, error);
		program->awaits_hook = false;
	}
	vector_for_each(program, &programs->items) {
		const int result =
			program->file ? attach_to_file(programs, program, pid_filter, error) : 0;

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

uint64_t programs_count_skipped(const struct query_programs *programs)
{
	uint64_t count = 0;

	vector_for_each(program, &programs->items) {
		struct bpf_prog_info info = { 0 };

		bpf_obj_get_info_by_fd(program->fd, &info, &(uint32_t){ sizeof(info) });
		count += info.recursion_misses;
	}
	vector_for_each(event, &programs->events)
		count += kprobes_count_missed(*event);
	return count;
}

/* This waits for a grace period of RCU. */
void programs_wait_for_runs(void)
{
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

void programs_stop(struct query_programs *programs)
{
	if (programs->events.count)
		programs_wait_for_runs();
	/* All at once, as each set takes the kernel a tenth of a second. */
	vector_for_each(program, &programs->items) {
		if (program->set)
			attach_set_remove_all(program->set);
	}
	vector_for_each(program, &programs->items)
		attach_set_free(program->set);
}

void programs_free(struct query_programs *programs)
{
	vector_for_each(event, &programs->events)
		close(*event);
	vector_for_each(program, &programs->items) {
		vector_free(&program->sites);
		close(program->fd);
	}
	vector_free(&programs->events);
	vector_free(&programs->items);
}
