/* Runs a script over live processes or over a trace (docs/reference/queries.md). */
#pragma once

#include "query/plan/options.h"
#include "query/tree/script.h"

/* These return the status given to exit(), or a negative errno. The script has been parsed. */
int query_run_live(struct script *script, const struct query_options *options, struct error *error);
int query_run_trace(struct script *script, const struct query_options *options,
		    struct error *error);
/* Lists what the script's one probe matches. */
int query_list(struct script *script, const struct query_options *options, struct error *error);
/* The probe that an operand of `query -l` stands for. The caller frees it. */
char *query_listing_probe(const char *pattern);
