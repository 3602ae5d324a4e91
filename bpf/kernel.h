/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * The few kernel structures that the programs read. libbpf finds each field by name in the running
 * kernel's BTF, so no kernel headers are needed, and their order here does not matter.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <tracenote/activity_wire.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define KIB 1024
#define SECOND 1000000000 /* in nanoseconds */

#define SIGABRT 6
#define SIGKILL 9
#define SIGSEGV 11
#define SIGURG 23

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	int counter;
} atomic_t;

struct list_head {
	struct list_head *next;
};

struct thread_info {
	unsigned long syscall_work;
};

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct {
	struct sigpending shared_pending;
	struct list_head thread_head;
	atomic_t live;
	int group_exit_code;
	unsigned int flags;
	struct task_struct *group_exec_task;
	struct mm_struct *oom_mm; /* set once the kernel has chosen to kill it for its memory */
};

struct inode {
	unsigned long i_ino;
	long long i_size;
	unsigned short i_mode;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct inode *f_inode;
	struct path f_path;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct pt_regs {
#ifdef __TARGET_ARCH_x86
	unsigned long di, si, dx, r10, r8, orig_ax, ip, sp;
#else
	uint64_t regs[31], sp, pc, orig_x0;
	int32_t syscallno;
#endif
};

struct linux_binprm {
	struct file *file;
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} uw;
#endif
};

struct mm_struct {
	unsigned long start_stack;
};

struct timespec64 {
	long long tv_sec;
	long tv_nsec;
};

struct timens_offsets {
	struct timespec64 monotonic;
	struct timespec64 boottime;
};

struct time_namespace {
	struct timens_offsets offsets;
};

struct nsproxy {
	struct time_namespace *time_ns;
};

struct sched_entity {
	uint64_t sum_exec_runtime;
	uint64_t prev_sum_exec_runtime; /* as it last got a CPU */
};

struct kernfs_node {
	const char *name;
	uint64_t id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup {
	struct cgroup_subsys_state self; /* always its first member */
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup *dfl_cgrp; /* in the hierarchy of cgroup v2 */
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	unsigned int flags;
	unsigned int on_cpu;
	int prio;
	unsigned int in_iowait : 1;
	unsigned long jobctl;
	unsigned long nvcsw, nivcsw; /* how often it has given up a CPU, and been made to */
	void *stack;                 /* in the kernel */
	struct sched_entity se;
	struct task_group *sched_task_group;
	struct nameidata *nameidata; /* while it looks up a path */
	struct list_head tasks;      /* links the first threads of all processes */
	struct list_head thread_node;
	int pid;
	int tgid;
	int exit_code;
	struct task_struct *group_leader;
	struct task_struct *parent; /* its ptracer, while it has one */
	struct files_struct *files;
	struct mm_struct *mm;
	struct nsproxy *nsproxy;
	struct css_set *cgroups;
	struct pid *thread_pid;
	struct signal_struct *signal;
	sigset_t blocked;
	struct sigpending pending;
	unsigned long sas_ss_sp, sas_ss_size; /* its alternate stack for signals */
	uint64_t start_time;
	char comm[THREAD_NAME_SIZE];
	struct thread_struct thread;
};

#pragma clang attribute pop

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define READ_ONCE(value) (*(const volatile typeof(value) *)&(value))
/* Stops the compiler from merging or dropping the range checks that the verifier needs to see. */
#define KEEP_CHECKS(variable) asm volatile("" : "+r"(variable))

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* What the current task had as it entered the kernel. */
static __always_inline const struct pt_regs *user_registers(void)
{
	return (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* NULL if the descriptor is not open. */
static __always_inline const struct file *file_of(const struct task_struct *task,
						  uint64_t descriptor)
{
	const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	const struct file *file = NULL;

	if (descriptor < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + descriptor);
	return file;
}
