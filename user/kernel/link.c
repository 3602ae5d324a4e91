#include "kernel/link.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper/call.h"
#include "os/clock.h"
#include "os/file.h"
#include "util/memory.h"

/* A perf link queues behind all that are being closed, by any tracer. */
#define LINK_TIMEOUT (30 * SECOND)
/* Where a uprobe event's `config` has the semaphore's offset. */
#define PERF_SEMAPHORE_SHIFT 32
#define COOKIE_GENERATION_SHIFT 32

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
	return (uint64_t)generation << COOKIE_GENERATION_SHIFT | point->cookie;
}

int link_open_multi(const struct link_target *target, const struct probe_point *points,
		    size_t count, uint32_t generation)
{
	uint64_t *offsets = memory_zeroed(3 * count, sizeof(*offsets));
	uint64_t *semaphores = offsets + count, *cookies = semaphores + count;
	const struct descriptor_path path = file_descriptor_path(target->file);
	const struct multi_link_attributes attributes = {
		.program = target->program,
		.attach_type = ATTACH_TYPE_UPROBE_MULTI,
		.path = (uintptr_t)path.text,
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

static int open_perf(const struct link_target *target, const struct probe_point *point,
		     uint32_t generation, uint32_t event_type)
{
	const struct descriptor_path path = file_descriptor_path(target->file);
	const struct perf_event_attr attributes = {
		.type = event_type,
		.size = sizeof(attributes),
		.config = point->semaphore_offset << PERF_SEMAPHORE_SHIFT | target->on_return,
		.uprobe_path = (uintptr_t)path.text,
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

/* What the helper is sent. The program and the file go as descriptors. */
struct link_request {
	pid_t pid;
	bool on_return;
	bool is_multi;
	uint32_t generation;
	uint32_t perf_event_type;
	struct probe_point points[];
};

static int open_in_helper(const struct helper_call *call)
{
	const struct link_request *request = call->input;
	const struct link_target target = { call->fds.items[0], call->fds.items[1], request->pid,
					    request->on_return };
	const size_t count = (call->input_size - sizeof(*request)) / sizeof(request->points[0]);

	if (call->fds.count != 2)
		return -EMFILE;
	return request->is_multi
		       ? link_open_multi(&target, request->points, count, request->generation)
		       : open_perf(&target, request->points, request->generation,
				   request->perf_event_type);
}

int link_open(const struct link_options *options)
{
	const size_t points_size = options->count * sizeof(options->points[0]);
	struct link_request *request = memory_zeroed(1, sizeof(*request) + points_size);
	const struct helper_call call = {
		open_in_helper,
		request,
		sizeof(*request) + points_size,
		SUBJECT_LINKS,
		.gives_descriptor = true,
		.fds = { 2, { options->target.program, options->target.file } },
		LINK_TIMEOUT
	};
	int link;

	request->pid = options->target.pid;
	request->on_return = options->target.on_return;
	request->is_multi = options->is_multi;
	request->generation = options->generation;
	request->perf_event_type = options->perf_event_type;
	memcpy(request->points, options->points, points_size);
	link = helper_call_run(&call);
	free(request);
	return link;
}
