#include "capture/link.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/job.h"
#include "base/memory.h"

#define MAX_CLOSING_THREADS 64
#define PERF_SEMAPHORE_SHIFT 32

/* The part of union bpf_attr that BPF_LINK_CREATE reads for a uprobe_multi link. */
struct multi_link_attributes {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t link_flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t semaphore_offsets;
	uint64_t cookies;
	uint32_t count;
	uint32_t on_return;
	uint32_t pid;
	uint32_t unused;
};

static uint64_t cookie_of(const struct probe_point *point, uint32_t generation)
{
	return (uint64_t)generation << 32 | point->cookie;
}

int link_open_multi(const struct link_target *target, const struct probe_point *points,
		    size_t count, uint32_t generation)
{
	uint64_t *offsets = memory_zeroed(3 * count, sizeof(*offsets));
	uint64_t *semaphores = offsets + count, *cookies = semaphores + count;
	const struct multi_link_attributes attributes = {
		.program = target->program,
		.attach_type = ATTACH_TYPE_UPROBE_MULTI,
		.path = (uintptr_t)target->path,
		.offsets = (uintptr_t)offsets,
		.semaphore_offsets = (uintptr_t)semaphores,
		.cookies = (uintptr_t)cookies,
		.count = count,
		.on_return = target->on_return,
		.pid = target->pid,
	};
	int link;

	for (size_t i = 0; i < count; i++) {
		offsets[i] = points[i].offset;
		semaphores[i] = points[i].semaphore_offset;
		cookies[i] = cookie_of(&points[i], generation);
	}
	link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
	if (link < 0)
		link = errno_code();
	free(offsets);
	return link;
}

static int uprobe_event_type(void)
{
	static int type;
	struct buffer text = { 0 };

	if (!type &&
	    file_read_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 32, &text) == 0)
		type = (int)strtol(buffer_string(&text), NULL, 10);
	buffer_free(&text);
	return type;
}

int link_open_perf(const struct link_target *target, const struct probe_point *point,
		   uint32_t generation)
{
	const struct perf_event_attr attributes = {
		.type = uprobe_event_type(),
		.size = sizeof(attributes),
		.config = point->semaphore_offset << PERF_SEMAPHORE_SHIFT | target->on_return,
		.uprobe_path = (uintptr_t)target->path,
		.probe_offset = point->offset,
	};
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = cookie_of(point, generation));
	int event, link;

	if (!attributes.type)
		return -EOPNOTSUPP;
	/* With no pid the event needs a CPU, but its program still runs on all of them. */
	event = (int)syscall(SYS_perf_event_open, &attributes, target->pid ? target->pid : -1,
			     target->pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0)
		return errno_code();
	link = bpf_link_create(target->program, event, BPF_PERF_EVENT, &options);
	close(event);
	return link;
}

struct closing {
	const int *links;
	size_t count;
	atomic_size_t next;
};

static void *close_some(void *context)
{
	struct closing *closing = context;

	for (size_t i; (i = closing->next++) < closing->count;)
		close(closing->links[i]);
	return NULL;
}

void links_close(const int *links, size_t count)
{
	struct closing closing = { links, count, 0 };
	pthread_t threads[MAX_CLOSING_THREADS];
	size_t started = 0;

	while (started + 1 < count && started < ARRAY_SIZE(threads) &&
	       thread_start(&threads[started], close_some, &closing) == 0)
		started++;
	close_some(&closing);
	while (started)
		pthread_join(threads[--started], NULL);
}
