/*
 * A row of the table of builtins: a value such as `pid`, or a function such as `printf`. The rows
 * are in query/builtins. Each stage calls the row's hook for that stage, and knows no builtin by
 * name.
 */
#pragma once

#include <linux/bpf.h>

#include "query/tree/node.h"

struct action;
struct checker;
struct emitter;
struct engine;
struct hit;
struct instruction;
struct lowering;
struct parser;

/* When a builtin in a span's block gets its value. */
enum span_timing {
	SPAN_AT_EXIT = 0,
	SPAN_AT_ENTRY,
	SPAN_WITH_ARGUMENTS, /* at the entry, if all of its arguments are known there */
};

struct builtin {
	const char *name;
	const char *usage; /* a function's arguments, for errors; NULL for a value */
	uint8_t least_arguments;
	uint8_t most_arguments;
	const struct type *type; /* of its result, unless `check` gives that */

	uint32_t needs;         /* the traits that its probe must have; see enum probe_trait */
	const char *unrecorded; /* if it cannot run over a trace: what the trace lacks */
	enum aggregation aggregation; /* if it is one, as in @map = sum(1) */
	bool is_series;               /* it aggregates each interval apart */
	enum map_reset reset;         /* if it empties the map that it is given */
	enum span_timing span_timing;
	bool uses_arguments; /* its code depends on the site's arguments */
	bool uses_symbols;   /* its value is printed with the symbols of the process */
	bool leaves_block;
	bool chooses_branch; /* of an `if` that tests it; the other is not even checked */
	bool is_unsafe;      /* it needs --unsafe */
	bool needs_kernel;   /* its OP_BUILTIN runs as BPF even in BEGIN, END and interval */
	bool stores_pointer; /* which in a frame on the stack the verifier would go on tracking */

	/* Parses what follows its name. For a function, NULL stands for parse_arguments. */
	void (*parse)(struct parser *parser, struct node *call);
	/* Checks its arguments and returns its type; for an aggregation, that of what it takes. */
	const struct type *(*check)(struct checker *checker, struct node *node);
	/* Adds IR that leaves its value in slot `to`. If NULL, that is one OP_BUILTIN. */
	void (*lower)(struct lowering *lowering, const struct node *node, uint32_t to);
	/* Its OP_BUILTIN as BPF. If NULL, that is a call of `helper`, which takes no arguments. */
	void (*emit)(struct emitter *emitter, const struct instruction *step);
	enum bpf_func_id helper;
	/*
	 * Its OP_BUILTIN in the interpreter. NULL if it is `unrecorded` and needs PROBE_IN_PROCESS.
	 */
	void (*interpret)(const struct hit *hit, uint64_t *to);
	/* What the tracer does with the message that `lower` sends, if it sends one. */
	void (*perform)(struct engine *engine, const struct action *action, const char *values);
};
