/*
 * The command lines of traced processes, kept after they end for as long as a snap may need them.
 */
#pragma once

#include "trace/summary.h"

/* Zeroed, it is empty. */
struct process_names {
	struct process_name *by_pid; /* those that have ended are in the order that they did */
	size_t ended_count;
};

void process_names_set(struct process_names *names, uint32_t pid, const char *command);
/* Notes that the process has had a record. One that has not is the first to be forgotten. */
void process_names_use(struct process_names *names, uint32_t pid);
bool process_names_has_records(const struct process_names *names, uint32_t pid);
/* NULL if it is not known. */
const char *process_names_get(const struct process_names *names, uint32_t pid);
void process_names_end(struct process_names *names, uint32_t pid);
/* Appends those that have ended and have had a record. */
void process_names_add_ended(const struct process_names *names, process_vector *ended);
void process_names_free(struct process_names *names);
