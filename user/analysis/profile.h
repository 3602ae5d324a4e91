/* Counts spans and allocations into a call tree, one at a time. The reader library uses it too. */
#pragma once

#include <tracenote/reader.h>

#include "analysis/histogram.h"
#include "spans/time_split.h"

/* Past these, spans are counted without their labels, as (other), or beside their ancestors. */
#define PROFILE_MAX_LABELS 50000
#define PROFILE_MAX_NAME_BYTES (16 << 20)
#define PROFILE_MAX_NODES 100000
#define PROFILE_MAX_DEPTH 256
#define PROFILE_MAX_BACK_TRACE 64

/* A name in the tree, shared by all the nodes that have it. */
struct descriptor {
	size_t index;
	size_t kind_length; /* of the part of the name before any label */
	char *file;         /* where its span is, or NULL */
	uint32_t line;
	struct tn_node *hot_spot;
	UT_hash_handle hh;
	char name[];
};

struct amounts {
	uint64_t time;
	uint64_t bytes;
	uint64_t allocations;
};

struct node_key {
	struct tn_node *parent;
	struct descriptor *descriptor;
	uint64_t line;     /* in the caller, or 0 */
	uint64_t own_line; /* for the innermost frame of a stack, or 0 */
};

/* In a back trace, the parent is the callee, and the line is in this node. */
struct tn_node {
	struct node_key key;
	size_t index;
	uint32_t depth;
	bool is_recursive; /* an ancestor has the same descriptor */
	enum tn_measure measure;
	uint64_t count; /* of whole spans */
	uint64_t cut;
	uint64_t failed;
	struct amounts self;
	struct amounts total;
	struct time_split split;    /* of its whole spans, with their children */
	struct histogram durations; /* a hot spot's has no buckets, which would double the memory */
	struct tn_node *children;
	struct tn_node *next;
	struct tn_node *next_with_name; /* a hot spot starts a list of the nodes that it sums */
	UT_hash_handle hh;
};

typedef VECTOR(struct tn_node *) node_vector;

struct tn_profile {
	struct span_sink sink;
	enum tn_aggregation level;
	struct tn_node root;
	node_vector nodes; /* each after its parent */
	struct tn_node *by_key;
	struct descriptor *descriptors;
	size_t label_count;
	size_t name_bytes;
	struct buffer name;
	/* How many spans met each limit. */
	uint64_t unlabelled;
	uint64_t lumped;
	uint64_t flattened;
	/* How many had explicit times that did not fit. */
	uint64_t detached;
	uint64_t stretched;

	node_vector hot_spots;
	struct tn_node *hottest;
	node_vector back_trace;
};

/* Give its sink to a pairing, and call profile_arrange before reading it. */
struct tn_profile *profile_new(enum tn_aggregation level);

/*
 * The node for a frame of a stack; `key` has all but its descriptor. NULL if there is no room for
 * it.
 */
struct tn_node *profile_find_frame(struct tn_profile *profile, struct node_key key,
				   const char *name, const char *file);

/* As --by takes it. NULL for a number that is no level. */
const char *profile_level_name(enum tn_aggregation level);

/* In ns or bytes. */
uint64_t node_value(const struct tn_node *node);
uint64_t node_self(const struct tn_node *node);
/* With its buckets. The caller frees it. */
struct histogram hot_spot_durations(const struct tn_node *hot_spot);
void node_free(struct tn_node *node);
