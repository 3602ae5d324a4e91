/*
 * Which blocks run at which sites, and the routine for each. The probe types add the sites, and can
 * do so while the query runs. Sites with the same signature share a routine.
 */
#pragma once

#include "kernel/tracefs.h"
#include "query/ir/probe_site.h"
#include "query/plan/span_names.h"

/* Fill in the first three, and zero the rest. */
struct plan {
	struct script *script;
	bool is_for_listing;
	bool lists_arguments;
	action_vector actions;
	probe_site_vector sites;
	probe_site_vector by_site; /* by index in the catalog; NULL where no probe matches */
	size_t compiled_count;     /* of `sites` */
	struct planned_routine *routines;
	struct span_names spans;
	struct probe_site *thread_end; /* forgets a thread's spans; NULL without a span: probe */
	struct tracefs tracefs;
};

/* Adds the sites that are in no file, such as BEGIN's and a timer's. */
int plan_bind_probes(struct plan *plan, struct error *error);
/* Returns NULL if no probe matches. `in_file` is as for probe_matches. */
struct probe_site *plan_add_tracepoint(struct plan *plan, const struct site *site,
				       const bool *in_file);
/* NULL if no probe matches it. */
struct probe_site *plan_find_site(const struct plan *plan, const struct site *site);
/* Compiles the sites that were added since the last time. */
int plan_compile(struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

/* Locates a probe's error. -ENOENT becomes 0 and the probe's `absence`, for remark_on_matches. */
int plan_note_failure(const struct plan *plan, struct probe *probe, int result,
		      struct error *error);

/* For the probe types. Each makes `*site` if that is NULL. */
void plan_make_site(struct plan *plan, struct probe_site **site, const struct probe_type *type,
		    const char *name);
/* Has the site run the probe's block. It frees `name`. */
void plan_bind(struct plan *plan, struct probe_site **site, struct probe *probe, char *name);
