/* The state of the type checker while it is in one block, and its checks of where it is. */
#pragma once

#include "catalog/catalog.h"
#include "query/tree/parameters.h"
#include "query/tree/script.h"

/* A block on one kind of site. */
struct instance {
	struct block *block;
	const struct probe_type *type;
	const struct site *site; /* a tracepoint's or a span's entry, once it is found; or NULL */
	const struct parameter_list *parameters; /* likewise a function's, if args.NAME is used */
};

struct checker {
	struct script *script;
	struct source *source;
	const struct instance *instance;
	/* The maps' types are still being inferred, so a statement that fails is skipped. */
	bool is_inferring;
	bool may_guess; /* that the next map of unknown type holds integers */
	/* The block needs a site that has not been found. It is checked again when one is. */
	bool awaits_site;
	bool has_pending_sites;
	bool has_changed_map;
	bool has_changed_variable;
	unsigned int loop_depth;
	unsigned int map_loop_depth;
	/* Checks a NODE_BLOCK, which has statements inside an expression. */
	const struct type *(*check_braces)(struct checker *checker, struct node *node);
};

/* Whether it stands for tracepoints that may be in a file that is loaded later. */
static inline bool instance_is_pending(const struct instance *instance)
{
	return probe_type_has(instance->type, PROBE_ON_TRACEPOINT) && !instance->site;
}

#define checker_fail(checker, node, ...) source_fail((checker)->source, (node)->at, __VA_ARGS__)

/* Has the input put in the frame before the block runs. */
void checker_need_input(const struct checker *checker, unsigned int input);
/* Fails over a trace, saying that `what` is not recorded. */
void check_is_live(struct checker *checker, const struct node *node, const char *what);
/* Fails unless the node's builtin may be used in this probe. */
void check_is_allowed(struct checker *checker, const struct node *node);
/* For an argument, or a builtin made of arguments, in a probe that has no such thing. */
_Noreturn void checker_fail_no_arguments(struct checker *checker, const struct node *node);
