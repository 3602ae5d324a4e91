/* A place where a script's blocks run: a tracepoint's site, an instruction, or a timer. */
#pragma once

#include <tracenote/wire.h>

#include "query/check/spans.h"
#include "query/ir/ir.h"

/* Where argN is. */
enum calling_convention {
	CONVENTION_C,
	CONVENTION_GO,       /* in Go's registers */
	CONVENTION_GO_STACK, /* as in Go's assembly, and before Go 1.17 */
};

struct probe_site {
	const struct probe_type *type;
	char *name;         /* what `probe` gives; shorter than NAME_SIZE */
	struct location at; /* of its first probe */
	block_vector blocks;
	const struct routine *routine; /* NULL until it is compiled, or if that failed */

	bool has_no_frame; /* it is on a return instruction or in a stub, so its stack starts in the
			      caller */

	/* For a tracepoint. */
	const struct site *site;
	struct span_duties duties;
	char *span_name; /* what `probe` gives for the span that it opens, or NULL */

	/* For a function. */
	char *function;       /* shorter than NAME_SIZE; or at a span's entry, the short name */
	uint64_t offset;      /* in its file; or in the kernel, in the function */
	bool replaces_return; /* it is the kernel's return probe */
	bool is_at_entry;     /* so the function has not touched the stack yet */
	enum calling_convention convention;
	struct guard guard;                      /* as function_place_probes gives it */
	const struct parameter_list *parameters; /* NULL unless they are used or listed */

	/* In the kernel. */
	uint32_t id;           /* a tracepoint's, a software event's, or a function's in BTF */
	struct btf_unit *unit; /* for that last kind */
	const char *module;    /* of a kprobe, or NULL */
	bool is_multi;         /* it is attached by a kprobe_multi link */

	/* For a timer. */
	uint64_t period;
	uint64_t due;
};

typedef VECTOR(struct probe_site *) probe_site_vector;
