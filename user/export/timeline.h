/*
 * What Perfetto's and Chrome's formats share: tracks whose slices nest, and flows between slices.
 * A span whose explicit time would overlap another on its thread goes on a lane beside the thread.
 * So do the thread's scopes. Requests go on lanes of their process.
 */
#pragma once

#include "analysis/counters.h"
#include "analysis/links.h"
#include "analysis/view.h"
#include "spans/annotations.h"

enum lane_kind {
	LANE_OF_SPANS,
	LANE_OF_SCOPES,
	LANE_OF_REQUESTS,
};

/* Pids and tids of the second host have 2^22 added, and so on, which keeps the hosts apart. */
struct place {
	uint32_t source;
	uint32_t pid;
	uint32_t tid;
	uint32_t lane; /* 0 for the thread's own track, or else unique */
	enum lane_kind kind;
};

struct item {
	struct place place;
	uint64_t time; /* since the format's epoch */
	uint64_t duration;
	const char *category;
	const char *name;
	const struct annotations *annotations;
	const char *cut; /* "unknown start", "unfinished" or NULL */
	bool has_failed;
	bool may_tie; /* its start is explicit, so a slice inside it may have the same */
};

struct timeline;

/* `add_track`, `finish` and `activity` may be NULL. */
struct timeline_format {
	/* Before its first use. A thread's track comes before its lanes. */
	void (*add_track)(struct timeline *timeline, const struct place *place);
	void (*begin)(struct timeline *timeline, const struct item *slice);
	void (*finish)(struct timeline *timeline);
	/* After its last use, when its names are known. `process` is NULL for a lane. */
	void (*name_track)(struct timeline *timeline, const struct place *place, const char *thread,
			   const char *process);
	/* Has all of the slice. */
	void (*end)(struct timeline *timeline, const struct item *slice);
	void (*instant)(struct timeline *timeline, const struct item *event);
	void (*sample)(struct timeline *timeline, const struct item *where,
		       const struct sample *sample);
	/* Each time is within its slice, and `from`'s is not the later. */
	void (*flow)(struct timeline *timeline, uint64_t id, const struct item *from,
		     const struct item *to);
	void (*loss)(struct timeline *timeline, const struct item *when, const struct loss *loss);
	/*
	 * A kernel record, at the time that it ended. `waker` is NULL unless a traced thread woke
	 * it.
	 */
	void (*activity)(struct timeline *timeline, const struct item *where,
			 const struct place *waker, const struct record *record);
};

struct request_lane {
	struct thread_key process;
	uint32_t number;
};

struct timeline {
	struct view view;
	struct span_sink sink;
	const struct timeline_format *format;
	struct buffer *out;
	int64_t epoch;    /* in ns since 1970 */
	uint64_t written; /* the format's own count */
	void *data;       /* and whatever else it keeps */

	uint32_t *hosts; /* by source */
	uint32_t host_count;
	uint32_t lane_count;
	VECTOR(struct request_lane) idle_lanes; /* the latest to have been used is last */
	uint64_t flow_count;
	uint64_t backward_flows;
	uint64_t early_times;
	struct links *links;
	struct counters counters;
	struct annotations annotations;
	struct buffer name;
};

struct timeline *timeline_new(struct view_request *request, const struct timeline_format *format,
			      int64_t epoch);
