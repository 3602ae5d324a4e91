#include "follow/tracee.h"

#include "os/file.h"

struct tracee tracee_make(pid_t pid, const struct ptracer *ptracer)
{
	return (struct tracee){ pid, ptracer, .loader.fd = -1 };
}

/* The hook always has a pid filter, as every other process on the host runs the same loader. */
void tracee_hook_loader(struct tracee *tracee, struct attach_set *hooks, pid_t thread)
{
	struct attach_request request = { .key = tracee->pid,
					  .path = "the dynamic loader",
					  .pid = tracee->pid };
	struct error error;

	attach_set_remove(hooks, request.key);
	tracee_forget_hook(tracee);
	loader_find(&tracee->loader, thread);
	if (tracee->loader.fd < 0)
		return;
	request.fd = tracee->loader.fd;
	vector_push(&request.points, (struct probe_point){ tracee->loader.hook_offset });
	if (attach_set_update(hooks, &request, &error) < 0)
		tracee_forget_hook(tracee);
	tracee->hooked_at = clock_now();
	vector_free(&request.points);
}

void tracee_forget_hook(struct tracee *tracee)
{
	file_close(&tracee->loader.fd);
}

bool tracee_has_hook(const struct tracee *tracee)
{
	return tracee->loader.fd >= 0;
}

bool tracee_stops_at_exec(const struct tracee *tracee)
{
	return tracee->ptracer->pid && !tracee->is_detached;
}

bool tracee_is_in_loader(const struct tracee *tracee, uint64_t exec_time)
{
	return tracee->is_starting && tracee->seen_loading_at > exec_time &&
	       clock_now() < tracee->seen_loading_at + STOP_TIMEOUT;
}
