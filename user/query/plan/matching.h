/* Which tracepoints a usdt or span probe matches. */
#pragma once

#include "catalog/catalog.h"
#include "query/tree/script.h"

static inline bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[") != NULL;
}

/*
 * `name` is the tracepoint's or its span's. `in_file` says for each of the script's probes whether
 * its path names the site's file; if it is NULL, the paths are compared as text.
 */
bool probe_matches(const struct script *script, const struct probe *probe, const struct site *site,
		   const char *name, const bool *in_file);
/* What `probe` gives at a site that it matches. The caller frees it. */
char *probe_name_site(const struct probe *probe, const struct site *site, const char *name);
/* Describes a probe that matches nothing. Returns whether it looks like a mistake. */
bool probe_explain_no_match(const struct script *script, const struct probe *probe,
			    const struct catalog *catalog, struct error *error);
