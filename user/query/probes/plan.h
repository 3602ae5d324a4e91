/*
 * Which blocks run at which sites, and the routine for each. Sites can be added while the query
 * runs. Those with the same blocks and the same kinds of argument share a routine.
 */
#pragma once

#include "query/ir/lower.h"
#include "query/probes/query.h"

struct probe_site {
	enum probe_kind kind;
	char *name;              /* what `probe` gives; shorter than NAME_SIZE */
	char *function;          /* for a uprobe; likewise */
	const struct site *site; /* for a USDT probe */
	uint64_t offset;         /* of a uprobe, in its file */
	bool replaces_return;    /* a uretprobe that is the kernel's, rather than on a return
				    instruction */
	uint64_t period;         /* these two are for timers */
	uint64_t due;
	block_vector blocks;
	struct location at; /* of its first probe */
	struct span_duties duties;
	char *span_name;               /* what `probe` gives for the span that it opens, or NULL */
	const struct routine *routine; /* NULL until it is compiled, or if that failed */
};

typedef VECTOR(struct probe_site *) probe_site_vector;

struct plan {
	struct script *script;
	action_vector actions;
	probe_site_vector sites;
	probe_site_vector intervals;
	probe_site_vector by_site; /* by index in the catalog; NULL where no probe matches */
	size_t compiled_count;     /* of `sites` */
	struct planned_routine *routines;
	form_vector span_forms;
	VECTOR(struct span_name *) span_names; /* by number */
	struct span_name *names_by_text;
	struct probe_site *thread_end; /* NULL without a span: probe */
};

static inline bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[") != NULL;
}

/* Adds BEGIN, END, interval and profile, and the end of a thread. */
void plan_add_timers(struct plan *plan);
/* Makes a site for the probe if `*site` is NULL, and has it run the probe's block. Keeps `name`. */
void plan_bind(struct plan *plan, struct probe_site **site, struct probe *probe, char *name);
/*
 * Returns NULL if no probe matches. `in_file` says for each probe whether its path names the
 * site's file; if it is NULL, the paths are compared as text.
 */
struct probe_site *plan_add_usdt(struct plan *plan, const struct site *site, const bool *in_file);
/* NULL if no probe matches it. */
struct probe_site *plan_find_site(const struct plan *plan, const struct site *site);
/* Compiles the sites that were added since the last time. */
int plan_compile(struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

/* Describes a USDT or span probe that matches nothing. Returns whether it looks like a mistake. */
bool probe_explain_no_match(const struct script *script, const struct probe *probe,
			    const struct catalog *catalog, struct error *error);

/* What plan.c and plan_span.c share. */
bool probe_matches_name(const struct probe *probe, const char *component, const char *name);
bool plan_is_in_file(const struct plan *plan, const struct probe *probe, const struct site *site,
		     const bool *in_file);
/* What `probe` gives. The caller frees it. */
char *plan_name_site(const struct probe *probe, const struct site *site, const char *name);
/* Unless `*site` is there already. */
void plan_make_site(struct plan *plan, struct probe_site **site, enum probe_kind kind,
		    const char *name);
/* These two append all that the checker and the lowering can see of a site. */
void plan_sign_blocks(struct buffer *out, const struct script *script, const block_vector *blocks,
		      const struct site *site);
void plan_sign_duties(struct buffer *out, const struct span_duties *duties);
void plan_bind_spans(struct plan *plan, struct probe_site **made, const struct site *site,
		     const bool *in_file);
void plan_find_closed_forms(const struct plan *plan, struct span_duties *duties);
void plan_free_spans(struct plan *plan);
