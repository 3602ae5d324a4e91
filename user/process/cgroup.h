/*
 * Finds the cgroup of --cgroup or --unit, in the hierarchy of cgroup v2, and lists its processes.
 */
#pragma once

#include "process/process.h"

/* Zeroed, it is none. */
struct watched_cgroup {
	char *root; /* where the hierarchy is mounted */
	char *unit; /* with its suffix, or NULL */
	char *path; /* where it is, or where a unit is expected */
};

/* Give `path` or else `unit`. A unit need not be running. */
int cgroup_open(struct watched_cgroup *cgroup, const char *path, const char *unit,
		struct error *error);
/* For a unit that is not at `path`: looks for it in every slice. */
void cgroup_find_unit(struct watched_cgroup *cgroup);
/* These two give 0 for one that does not exist. */
uint64_t cgroup_id(const struct watched_cgroup *cgroup);
uint64_t cgroup_parent_id(const struct watched_cgroup *cgroup);
/* With those of the cgroups below it. */
void cgroup_list_processes(const struct watched_cgroup *cgroup, pid_vector *pids);
void cgroup_close(struct watched_cgroup *cgroup);
