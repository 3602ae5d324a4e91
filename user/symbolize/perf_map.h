/*
 * The names that a JIT compiler gives its code, in /tmp/perf-PID.map. Anyone can write to /tmp, so
 * the map must be a regular file of the process's own user, and no link is followed on the way.
 */
#pragma once

#include <sys/types.h>

#include "symbolize/name_table.h"

#define PERF_MAP_TAIL_SIZE 64

/* Zeroed, it is for a process of which nothing is known. */
struct perf_map {
	/* These are kept, as the process may have ended by the time that its map is needed. */
	pid_t own_pid; /* in its own pid namespace; 0 if that is unknown */
	uid_t user;
	int folder; /* its /tmp, or 0 if that is ours */

	struct name_table names;
	uint64_t length;               /* of what has been read */
	char tail[PERF_MAP_TAIL_SIZE]; /* the end of that, which shows if the file has been replaced
					*/
	uint64_t read_at;
	uint64_t read_cost;
};

/* Call it while the process lives. */
void perf_map_note_process(struct perf_map *map, pid_t pid);
void perf_map_inherit(struct perf_map *child, pid_t pid, const struct perf_map *parent,
		      pid_t parent_pid);
/* As name_table_find, for code that was there at `time`. It reads what is new in the file. */
const char *perf_map_find(struct perf_map *map, pid_t pid, uint64_t time, uint64_t address,
			  uint64_t *offset);
void perf_map_free(struct perf_map *map);
