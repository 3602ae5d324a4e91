#include "query/bpf/pids.h"

#include <sys/stat.h>

#include "kernel/kernel_types.h"

#define MAX_PID_LEVELS 33

/* A failure is kept in `*result`. */
static uint32_t checked(int64_t found, int *result)
{
	*result = found < 0 ? (int)found : *result;
	return (uint32_t)found;
}

int pid_layout_find(struct pid_layout *layout)
{
	struct kernel_types *types;
	struct stat status;
	int result = 0;

	if (stat("/proc/self/ns/pid", &status) || status.st_ino == INITIAL_PID_NAMESPACE)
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

void emit_read_kernel(struct assembler *out, int base, uint32_t offset, uint32_t size)
{
	emit_between(out, BPF_MOV, R3, base);
	emit_math(out, BPF_ADD, R3, constant(offset));
	emit_set(out, SLOT_SPARE, constant(0));
	emit_address(out, R1, SLOT_SPARE);
	emit_term(out, R2, constant(size));
	emit_call(out, BPF_FUNC_probe_read_kernel);
	emit_load(out, R0, FRAME, SLOT_SPARE);
}

/* Walks the task's pids, because the kernel's helper fails in a namespace below the tracer's. */
static void find_number(struct assembler *out, const struct pid_layout *layout, uint32_t slot)
{
	const uint32_t again = emit_new_label(out), found = emit_new_label(out);
	const uint32_t done = emit_new_label(out);

	emit_set(out, slot, constant(0));
	emit_call(out, BPF_FUNC_get_current_task);
	if (slot == SLOT_PID)
		emit_read_kernel(out, R0, layout->group_leader, WORD);
	emit_read_kernel(out, R0, layout->thread_pid, WORD);
	emit_between(out, BPF_MOV, R8, R0);
	emit_read_kernel(out, R8, layout->level, sizeof(int));
	emit_between(out, BPF_MOV, R9, R0);
	emit_branch(out, BPF_JGE, R9, constant(MAX_PID_LEVELS), done);
	emit_label(out, again);
	emit_read_kernel(out, R8, layout->numbers + layout->ns, WORD);
	emit_read_kernel(out, R0, layout->inode, sizeof(int));
	emit_branch(out, BPF_JEQ, R0, constant(layout->namespace_inode), found);
	emit_math(out, BPF_ADD, R8, constant(layout->upid_size));
	emit_math(out, BPF_ADD, R9, constant(UINT64_MAX));
	emit_branch(out, BPF_JSGE, R9, constant(0), again);
	emit_jump(out, done);
	emit_label(out, found);
	emit_read_kernel(out, R8, layout->numbers + layout->nr, sizeof(int));
	emit_store(out, slot, R0);
	emit_label(out, done);
}

void emit_pids(struct assembler *out, const struct pid_layout *layout, bool needs_tid)
{
	if (layout->namespace_inode) {
		find_number(out, layout, SLOT_PID);
		if (needs_tid)
			find_number(out, layout, SLOT_TID);
		return;
	}
	emit_call(out, BPF_FUNC_get_current_pid_tgid);
	emit_raw(out, BPF_ALU | BPF_MOV | BPF_X, R1, R0, 0, 0);
	emit_store(out, SLOT_TID, R1);
	emit_math(out, BPF_RSH, R0, constant(32));
	emit_store(out, SLOT_PID, R0);
}
