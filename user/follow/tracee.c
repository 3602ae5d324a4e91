#include "follow/tracee.h"

#include "os/file.h"
#include "process/libc.h"
#include "process/process.h"

struct tracee tracee_make(pid_t pid, const struct ptracer *ptracer)
{
	return (struct tracee){ pid, ptracer, .loader.fd = -1 };
}

static uint64_t hook_key(pid_t pid, enum hook_kind kind)
{
	return (uint64_t)kind << 32 | (uint32_t)pid;
}

/* A hook always has a pid filter, as every other process on the host runs the same files. */
static bool hook(pid_t pid, struct attach_set *hooks, enum hook_kind kind, int fd,
		 const uint64_t *offsets, size_t count)
{
	struct attach_request request = { hook_key(pid, kind), fd, "the C library", pid };
	struct error unused;
	bool is_hooked;

	for (size_t i = 0; i < count; i++)
		vector_push(&request.points, (struct probe_point){ offsets[i], 0, kind });
	is_hooked = attach_set_update(hooks, &request, &unused) >= 0;
	vector_free(&request.points);
	return is_hooked;
}

void tracee_remove_hooks(pid_t pid, struct attach_set *hooks)
{
	attach_set_remove(hooks, hook_key(pid, HOOK_LOADER));
	attach_set_remove(hooks, hook_key(pid, HOOK_PROCESS_CALL));
}

void tracee_hook_loader(struct tracee *tracee, struct attach_set *hooks, pid_t thread)
{
	struct loader *loader = &tracee->loader;

	tracee_remove_hooks(tracee->pid, hooks);
	tracee_forget_hook(tracee);
	loader_find(loader, thread);
	if (loader->fd >= 0 &&
	    !hook(tracee->pid, hooks, HOOK_LOADER, loader->fd, &loader->hook_offset, 1))
		tracee_forget_hook(tracee);
	tracee->hooked_at = clock_now();
}

/* A failure is not reported here. Whatever the process then does unheld is marked as a gap. */
void tracee_hook_all(struct tracee *tracee, struct attach_set *hooks, bool follows)
{
	const pid_t thread = process_live_thread(tracee->pid);
	offset_vector offsets = { 0 };
	int libc;

	if (!tracee_has_hook(tracee))
		tracee_hook_loader(tracee, hooks, thread);
	if (tracee_has_hook(tracee)) {
		loader_find_hook_calls(&tracee->loader, &offsets);
		hook(tracee->pid, hooks, HOOK_LOADER, tracee->loader.fd, offsets.items,
		     offsets.count);
	}
	offsets.count = 0;
	libc = libc_find_process_calls(thread, follows, &offsets);
	hook(tracee->pid, hooks, HOOK_PROCESS_CALL, libc, offsets.items, offsets.count);
	tracee->has_all_hooks = true;
	file_close(&libc);
	vector_free(&offsets);
}

void tracee_forget_hook(struct tracee *tracee)
{
	file_close(&tracee->loader.fd);
	tracee->has_all_hooks = false;
}

bool tracee_has_hook(const struct tracee *tracee)
{
	return tracee->loader.fd >= 0;
}

bool tracee_stops_at_exec(const struct tracee *tracee)
{
	return ptracer_has(tracee->ptracer, tracee->pid);
}

bool tracee_is_in_loader(const struct tracee *tracee, uint64_t exec_time)
{
	return tracee->is_starting && tracee->seen_loading_at > exec_time &&
	       clock_now() < tracee->seen_loading_at + STOP_TIMEOUT;
}
