#include "query/plan/matching.h"

#include <fnmatch.h>

#include "util/text.h"

/*
 * Wildcards alone do not reach the probes of the C and C++ runtimes, as with the recorder's `all`.
 */
static bool matches_name(const struct probe *probe, const char *component, const char *name)
{
	const bool is_vague = !probe->path && is_glob(probe->name) &&
			      (!probe->provider || strcmp(probe->provider, "*") == 0);

	return !(is_vague && component_is_runtime(component)) &&
	       (!probe->provider || !fnmatch(probe->provider, component, 0)) &&
	       !fnmatch(probe->name, name, 0);
}

/* A trace may be from another machine, so the last part of a path is enough. */
static bool names_path(const char *pattern, const char *path)
{
	return !fnmatch(pattern, path, 0) || !fnmatch(basename(pattern), basename(path), 0);
}

bool probe_matches(const struct script *script, const struct probe *probe, const struct site *site,
		   const char *name, const bool *in_file)
{
	if (!matches_name(probe, site->tracepoint->component, name))
		return false;
	return in_file ? in_file[probe - script->probes.items]
		       : !probe->path || names_path(probe->path, site->object->path);
}

char *probe_name_site(const struct probe *probe, const struct site *site, const char *name)
{
	char *text = string_format("%s:%s:%s:%s", probe->type->name,
				   probe->path && !is_glob(probe->path) ? probe->path
									: site->object->path,
				   site->tracepoint->component, name);

	text[strnlen(text, NAME_SIZE - 1)] = '\0';
	return text;
}

static void consider_tracepoint(struct suggestion *name, const struct probe *probe,
				const struct tracepoint *tracepoint)
{
	if (!probe_type_has(probe->type, PROBE_ON_SPAN))
		suggestion_consider(name, tracepoint->name);
	else if (tracepoint->spans.count && strcmp(tracepoint->name, probe->name) == 0)
		name->best = tracepoint->spans.items[0];
	else if (tracepoint->type == TYPE_ENTRY && tracepoint->spans.count)
		suggestion_consider(name, tracepoint->spans.items[0]);
}

bool probe_explain_no_match(const struct script *script, const struct probe *probe,
			    const struct catalog *catalog, struct error *error)
{
	struct suggestion provider = { probe->provider ? probe->provider : "" };
	struct suggestion name = { probe->name };
	const char *what = script->is_replay ? "this probe is not recorded in the trace"
					     : "no probe matches this";
	bool has_provider = false;

	vector_for_each(each, &catalog->tracepoints) {
		has_provider |= strcmp(provider.word, (*each)->component) == 0;
		if (probe->provider)
			suggestion_consider(&provider, (*each)->component);
		if (!probe->provider || strcmp(provider.word, (*each)->component) == 0)
			consider_tracepoint(&name, probe, *each);
	}
	if (name.best && strcmp(name.best, probe->name) != 0)
		error_describe(error, "%s; did you mean `%s`?", what, name.best);
	else if (provider.best && !has_provider)
		error_describe(error, "%s; did you mean `%s`?", what, provider.best);
	else
		error_describe(error, "%s; `tracenote query -l%s` lists those that there are", what,
			       probe_type_has(probe->type, PROBE_ON_SPAN) ? " 'span:*'" : "");
	source_locate(&script->source, probe->at, error);
	return probe->path || has_provider || name.best || provider.best;
}
