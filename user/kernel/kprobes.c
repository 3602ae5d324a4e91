#include "kernel/kprobes.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/features.h"
#include "util/vector.h"

/* Newer than the oldest headers that we build with. */
#define ATTACH_KPROBE_MULTI_RETURN 1
#define LINK_TYPE_PERF_EVENT 7
#define LINK_TYPE_KPROBE_MULTI 8
#define LINKED_KPROBE 3
#define LINKED_KRETPROBE 4

/* The start of struct bpf_link_info, as Linux 6.7 has it. */
struct link_info {
	uint32_t type, id, program;
	union {
		struct {
			uint64_t addresses;
			uint32_t count, flags;
			uint64_t missed;
		} multi;
		struct {
			uint32_t type;
			uint64_t name;
			uint32_t name_length, offset;
			uint64_t address, missed;
		} event;
	};
};

uint32_t kprobes_event_type(void)
{
	return features_read_event_type("/sys/bus/event_source/devices/kprobe/type");
}

int kprobes_link_many(const struct kprobe_target *target, const char **functions, size_t count)
{
	__u64 *cookies = memory_zeroed(count, sizeof(*cookies));
	LIBBPF_OPTS(bpf_link_create_opts, options);
	int link;

	for (size_t i = 0; i < count; i++)
		cookies[i] = target->first_cookie + i;
	options.kprobe_multi.flags = target->is_return ? ATTACH_KPROBE_MULTI_RETURN : 0;
	options.kprobe_multi.cnt = count;
	options.kprobe_multi.syms = functions;
	options.kprobe_multi.cookies = cookies;
	link = bpf_link_create(target->program, 0, BPF_TRACE_KPROBE_MULTI, &options);
	free(cookies);
	return link;
}

/* Where such links exist, the complaint is that there is no such function. */
bool kprobes_have_multi_link(void)
{
	const struct kprobe_target target = { empty_program_load(BPF_TRACE_KPROBE_MULTI, false) };
	const bool has =
		target.program >= 0 && !features_disable("multi-link") &&
		kprobes_link_many(&target, &(const char *){ "no such function" }, 1) == -ESRCH;

	if (target.program >= 0)
		close(target.program);
	return has;
}

int kprobes_link_one(const struct kprobe_target *target, const char *function, uint64_t offset)
{
	const struct perf_event_attr attributes = { kprobes_event_type(), sizeof(attributes),
						    .config = target->is_return,
						    .kprobe_func = (uintptr_t)function,
						    .probe_offset = offset };
	const int event =
		(int)syscall(SYS_perf_event_open, &attributes, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = target->first_cookie);
	int link;

	if (event < 0)
		return errno_code();
	link = bpf_link_create(target->program, event, BPF_PERF_EVENT, &options);
	close(event);
	return link;
}

uint64_t kprobes_count_missed(int link)
{
	struct link_info info = { 0 };

	bpf_obj_get_info_by_fd(link, &info, &(uint32_t){ sizeof(info) });
	if (info.type == LINK_TYPE_KPROBE_MULTI)
		return info.multi.missed;
	return info.type == LINK_TYPE_PERF_EVENT && (info.event.type == LINKED_KPROBE ||
						     info.event.type == LINKED_KRETPROBE)
		       ? info.event.missed
		       : 0;
}
