/*
 * What pairing and the analyses know of where records come from: a trace file, or a live recorder.
 * Its owner keeps it up to date, and it must outlast whatever takes its records.
 */
#pragma once

#include "trace/summary.h"

struct trace_source {
	uint32_t index; /* among those read together; files of one recording share the first's */
	const char *path;
	const struct catalog *catalog;
	const struct trace_facts *facts;
	bool has_records;
	bool follows_damage; /* a damaged place was skipped just before its latest record */
	/* Its first record's. Durations use it throughout, in case the wall clock was set later. */
	int64_t wall_offset;
	uint64_t first_time; /* wall-clock, of its records so far, or 0 */
	uint64_t last_time;
};

typedef VECTOR(const struct trace_source *) source_vector;

/* Empty if that part of the file is lost. */
const char *source_host(const struct trace_source *source);
/* The process's command line, or NULL. */
const char *source_command(const struct trace_source *source, uint32_t pid);
/* Whether both recorded the same first process. */
bool sources_share_process(const struct trace_source *a, const struct trace_source *b);
/* The wall-clock time of the earliest record, or 0. */
uint64_t sources_first_time(const source_vector *sources);
/* Whether no file of the same recording goes on for longer. */
bool source_is_last_file(const source_vector *sources, const struct trace_source *source);
