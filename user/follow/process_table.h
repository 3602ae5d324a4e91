/* The followed processes, by pid. */
#pragma once

#include "follow/scan.h"
#include "util/hash.h"

struct followed_process {
	pid_t pid;
	char *command;
	struct tracee tracee;
	struct stall stall;
	struct scan *scan;
	int pidfd; /* only without BPF; else negative */
	UT_hash_handle hh;
};

/* Fill in `scanner` and `ptracer`, which each new process is given. */
struct process_table {
	struct scanner *scanner;
	const struct ptracer *ptracer;
	struct followed_process *first;
};

/* In the order in which they were added. The body may add processes, but not remove any. */
#define process_table_for_each(process, table)                           \
	for (struct followed_process *process = (table)->first; process; \
	     (process) = (process)->hh.next)

struct followed_process *process_table_find(const struct process_table *table, pid_t pid);
/* Returns the entry that it has, or a new one that is followed from `time`. */
struct followed_process *process_table_add(struct process_table *table, pid_t pid, uint64_t time);
/* Adds a forked process with what it inherits. The parent need not be in the table. */
struct followed_process *process_table_add_child(struct process_table *table, pid_t pid,
						 pid_t parent_pid, uint64_t time);
void process_table_remove(struct process_table *table, struct followed_process *process);
void process_table_free(struct process_table *table);
