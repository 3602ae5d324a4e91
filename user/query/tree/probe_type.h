/*
 * A row of the table of probe types, such as `usdt` or `interval`. The rows are in query/probes.
 * Each stage calls the row's hook for that stage or tests a trait, and knows no type by name.
 */
#pragma once

#include <linux/bpf.h>

#include "query/tree/node.h"

#define PROBE_MAX_PARTS 4

struct attached_program;
struct bpf_prog_load_opts;
struct checker;
struct emitter;
struct file_binding;
struct lowering;
struct plan;
struct probe;
struct probe_site;
struct query_programs;
struct site;

enum probe_trait {
	/* It runs in the kernel, in the thread that hit it. Others run in the tracer. */
	PROBE_IN_PROCESS = 1 << 0,
	PROBE_IN_FILE = 1 << 1,       /* its sites are uprobes in ELF files */
	PROBE_ON_TRACEPOINT = 1 << 2, /* its sites are in the catalog, and traces record them */
	PROBE_ON_SPAN = 1 << 3,
	PROBE_ON_FUNCTION = 1 << 4, /* its sites know their function's name */
	PROBE_ON_RETURN = 1 << 5,
	PROBE_AT_BEGIN = 1 << 6,
	PROBE_AT_END = 1 << 7,
	PROBE_ON_INTERVAL = 1 << 8,
	PROBE_IS_LISTED = 1 << 9,      /* `query -l` prints the names of the sites that it binds */
	PROBE_IN_KERNEL = 1 << 10,     /* its sites are the kernel's */
	PROBE_HAS_REGISTERS = 1 << 11, /* its context is a struct pt_regs */
	PROBE_HAS_COOKIES = 1 << 12,   /* so that its sites can share a program */
	PROBE_ON_SIGNAL = 1 << 13,
};

/* A probe's text, split at its colons. The first part is the type. */
struct probe_parts {
	const char *items[PROBE_MAX_PARTS];
	size_t count;
};

/* NULL if that part is empty. */
static inline const char *probe_part(const struct probe_parts *parts, size_t index)
{
	return *parts->items[index] ? parts->items[index] : NULL;
}

/* Every hook but `parse` may be NULL. */
struct probe_type {
	const char *name;    /* matches in any case */
	const char *aliases; /* each with a space on both sides; or NULL */
	uint32_t traits;

	void (*parse)(struct source *source, const struct probe_parts *parts, struct probe *probe);

	/* For `query -l`, if it has no sites to find: adds each word that may follow its name. */
	void (*list_words)(struct buffer *words);

	/* The type of argN. `allows_string` is as for check_address. */
	const struct type *(*check_argument)(struct checker *checker, struct node *node,
					     bool allows_string);
	/* The type of args.NAME, and the IR that leaves its value in slot `to`. */
	const struct type *(*check_named_argument)(struct checker *checker, struct node *node);
	void (*lower_named_argument)(struct lowering *lowering, const struct node *node,
				     uint32_t to);
	/* The next step in the error for an argument that it lacks. */
	const char *argument_hint;

	/*
	 * These add sites to the plan: when the query starts, for each file, or for each
	 * tracepoint.
	 */
	int (*bind)(struct plan *plan, struct probe *probe, struct error *error);
	int (*bind_file)(struct file_binding *binding, struct probe *probe, struct error *error);
	/*
	 * This one is for all probes of the type at once. `in_file` is as for plan_add_tracepoint.
	 */
	void (*bind_tracepoint)(struct plan *plan, struct probe_site **made,
				const struct site *site, const bool *in_file);

	enum bpf_prog_type program_type;
	/* Sets what else a site's program is loaded with. */
	void (*prepare_load)(const struct probe_site *site, struct bpf_prog_load_opts *options);
	/* The next step if the kernel will not load such a program. */
	const char *alternative;
	/* Emits the BPF that puts a site's arguments in the frame. */
	void (*emit_inputs)(struct emitter *emitter, const struct probe_site *site);
	/* Attaches a program to its sites. NULL for sites in files, which all get uprobes. */
	int (*attach)(struct query_programs *programs, const struct attached_program *program,
		      struct error *error);
};

static inline bool probe_type_has(const struct probe_type *type, enum probe_trait trait)
{
	return (type->traits & trait) != 0;
}
