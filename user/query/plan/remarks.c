#include "query/plan/remarks.h"

#include "query/plan/matching.h"

void remark_warning(void *context, const char *text)
{
	(void)context;
	notice("warning: %s", text);
}

int remark_on_matches(const struct script *script, const struct catalog *catalog, bool may_map_more,
		      bool is_over, struct error *error)
{
	vector_for_each(probe, &script->probes) {
		if (probe_type_has(probe->type, PROBE_ON_SPAN) && probe->match_count &&
		    !probe->has_exit && is_over)
			notice("warning: %.*s never fired, as no exit was found for it",
			       (int)probe->at.length, script->source.text + probe->at.offset);
		if (probe->match_count)
			continue;
		if (!probe_type_has(probe->type, PROBE_ON_TRACEPOINT) &&
		    (is_over || !may_map_more)) {
			error_describe(
				error,
				"no function matches this in any file that the path matches; `tracenote query -l 'uprobe:PATH:*'` lists them");
			source_locate(&script->source, probe->at, error);
			return -ENOENT;
		}
		if (probe_type_has(probe->type, PROBE_ON_TRACEPOINT) &&
		    (probe_explain_no_match(script, probe, catalog, error) || is_over))
			return -ENOENT;
		notice("warning: nothing matches %.*s yet; waiting for a file that has it",
		       (int)probe->at.length, script->source.text + probe->at.offset);
	}
	return 0;
}

void remark_on_semaphores(const struct plan *plan)
{
	vector_for_each(each, &plan->sites) {
		const struct site *site = (*each)->site;

		if (!site || !site->has_doubled_semaphore)
			continue;
		notice("warning: %s may stay silent in a process that maps %s from now on, as its semaphore shares a page with the RELRO segment; use -c or --exe, or link it with -z separate-loadable-segments",
		       site->tracepoint->full_name, site->object->path);
		return;
	}
}

void remark_on_returns(const struct plan *plan)
{
	const char *example = NULL;
	size_t count = 0;

	vector_for_each(site, &plan->sites) {
		if ((*site)->replaces_return && !count++)
			example = (*site)->function;
	}
	if (count)
		notice("warning: the return of %s%s is probed by replacing the return address, which crashes a process if an exception or a switch of stacks passes through; to avoid that, probe the function that is called last",
		       example, count > 1 ? ", among others," : "");
}
