/* What the checker's files share. */
#pragma once

#include "query/check/check.h"

struct checker {
	struct script *script;
	struct source *source;
	const struct instance *instance;
	/* Maps' types are still being worked out, so a statement that fails is passed over. */
	bool is_inferring;
	bool may_guess; /* that the next map of unknown type holds integers */
	bool is_blind;  /* it has met what depends on a site that is not there yet */
	bool has_pending_sites;
	bool has_changed_map;
	bool has_changed_variable;
	unsigned int loop_depth;
	unsigned int map_loop_depth;
};

static inline bool instance_is_pending(const struct instance *instance)
{
	return probe_is_on_tracepoints(instance->kind) && !instance->site;
}

#define checker_fail(checker, node, ...) source_fail((checker)->source, (node)->at, __VA_ARGS__)

const struct type *check_expression(struct checker *checker, struct node *node);
/* These refuse what gives nothing, and what gives no integer or pointer. */
const struct type *check_value(struct checker *checker, struct node *node);
const struct type *check_number(struct checker *checker, struct node *node);
int64_t check_constant(struct checker *checker, struct node *node, int64_t least, int64_t most);
/* Where a trace's string will do in place of its address. */
const struct type *check_address(struct checker *checker, struct node *node);

const struct type *check_builtin(struct checker *checker, struct node *node);
const struct type *check_raw_argument(struct checker *checker, struct node *node,
				      bool allows_string);
const struct type *check_declared_argument(struct checker *checker, struct node *node);
/* Refuses a replay, saying that `what` is not in a trace. */
void check_is_live(struct checker *checker, const struct node *node, const char *what);
void check_is_in_process(struct checker *checker, const struct node *node);

const struct type *check_call(struct checker *checker, struct node *call);
void check_aggregation(struct checker *checker, struct node *target, struct node *call);

void check_map_key(struct checker *checker, struct node *node);
void check_map_value(struct checker *checker, const struct node *node, const struct type *type);
/* For code that names the map, and so cannot wait for a site that would give it its types. */
void check_map_is_made(struct checker *checker, const struct node *node);
/* What reading an entry gives. */
const struct type *check_map_entry(struct checker *checker, struct node *node);
const struct type *check_variable(struct checker *checker, struct node *node);
const struct type *check_update(struct checker *checker, struct node *node);
