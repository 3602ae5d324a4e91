/* What a query says about its probes. */
#pragma once

#include "query/plan/plan.h"

/* Prints a warning. It is the callback that the catalog and the follower take. */
void remark_warning(void *context, const char *text);
/*
 * Until the query is over, a provider that is nowhere may be in a file that is still to come. So
 * may a function whose path has a wildcard, if processes are followed and so `may_map_more`.
 */
int remark_on_matches(const struct script *script, const struct catalog *catalog, bool may_map_more,
		      bool is_over, struct error *error);
/* With no process to follow, nobody can raise a doubled semaphore (follow/semaphores.c). */
void remark_on_semaphores(const struct plan *plan);
void remark_on_returns(const struct plan *plan);
void remark_on_span_builtin(const struct plan *plan);
