/*
 * Which blocks run at which sites, and the routine for each. Sites can be added while the query
 * runs. Those with the same blocks and the same kinds of argument share a routine.
 */
#pragma once

#include "query/lower.h"
#include "query/query.h"

struct probe_site {
	enum probe_kind kind;
	char *name;              /* what `probe` gives; shorter than NAME_SIZE */
	char *function;          /* for a uprobe; likewise */
	const struct site *site; /* for a USDT probe */
	uint64_t offset;         /* of a uprobe, in its file */
	uint64_t period;         /* these two are for timers */
	uint64_t due;
	VECTOR(uint32_t) blocks;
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
};

/* Adds BEGIN, END, interval and profile. */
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

bool probe_matches_tracepoint(const struct probe *probe, const struct tracepoint *tracepoint);
/* Describes a USDT probe that matches nothing. Returns whether it looks like a mistake. */
bool probe_explain_no_match(const struct script *script, const struct probe *probe,
			    const struct catalog *catalog, struct error *error);
