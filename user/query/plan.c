#include "query/plan.h"

#include <fnmatch.h>

#include "base/text.h"

struct planned_routine {
	char *signature;
	struct routine routine;
	const struct probe_site *example;
	UT_hash_handle hh;
};

typedef VECTOR(struct instance) instance_vector;

void plan_bind(struct plan *plan, struct probe_site **site, struct probe *probe, char *name)
{
	probe->match_count++;
	if (!*site) {
		*site = memory_zeroed(1, sizeof(**site));
		**site = (struct probe_site){ probe->kind,
					      string_slice(name, strnlen(name, NAME_SIZE - 1)),
					      .period = probe->period };
		vector_push(&plan->sites, *site);
	}
	if (!(*site)->blocks.count ||
	    (*site)->blocks.items[(*site)->blocks.count - 1] != probe->block)
		vector_push(&(*site)->blocks, probe->block);
	free(name);
}

void plan_add_timers(struct plan *plan)
{
	vector_for_each(probe, &plan->script->probes) {
		struct probe_site *site = NULL;

		if (probe->kind < PROBE_PROFILE)
			continue;
		plan_bind(plan, &site, probe, string_copy(probe->name));
		if (probe->kind == PROBE_INTERVAL)
			vector_push(&plan->intervals, site);
	}
}

static bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[") != NULL;
}

/*
 * Wildcards alone do not reach the probes of the C and C++ runtimes, as with the recorder's `all`.
 */
bool probe_matches_tracepoint(const struct probe *probe, const struct tracepoint *tracepoint)
{
	const bool is_vague = !probe->path && is_glob(probe->name) &&
			      (!probe->provider || strcmp(probe->provider, "*") == 0);

	return probe->kind == PROBE_USDT && !tracepoint_is_reserved(tracepoint) &&
	       !(is_vague && component_is_runtime(tracepoint->component)) &&
	       (!probe->provider || !fnmatch(probe->provider, tracepoint->component, 0)) &&
	       !fnmatch(probe->name, tracepoint->name, 0);
}

/* A trace may be from another machine, so the last part of a path is enough. */
static bool names_path(const char *pattern, const char *path)
{
	return !fnmatch(pattern, path, 0) || !fnmatch(basename(pattern), basename(path), 0);
}

struct probe_site *plan_add_usdt(struct plan *plan, const struct site *site, const bool *in_file)
{
	const struct tracepoint *tracepoint = site->tracepoint;
	struct probe_site *made = NULL;

	vector_for_each(probe, &plan->script->probes) {
		const char *path = site->object->path;

		if (!probe_matches_tracepoint(probe, tracepoint) ||
		    !(in_file ? in_file[probe - plan->script->probes.items]
			      : !probe->path || names_path(probe->path, path)))
			continue;
		plan_bind(plan, &made, probe,
			  string_format("usdt:%s:%s:%s",
					probe->path && !is_glob(probe->path) ? probe->path : path,
					tracepoint->component, tracepoint->name));
		made->site = site;
	}
	vector_reach(&plan->by_site, site->index);
	plan->by_site.items[site->index] = made;
	return made;
}

struct probe_site *plan_find_site(const struct plan *plan, const struct site *site)
{
	return site->index < plan->by_site.count ? plan->by_site.items[site->index] : NULL;
}

/* All that the checker and the lowering can see of a site. */
static char *make_signature(const struct script *script, const struct probe_site *from)
{
	const struct site *site = from->site;
	struct buffer out = { 0 };
	bool uses_arguments = false;

	buffer_printf(&out, "%d", from->kind);
	vector_for_each(block, &from->blocks) {
		buffer_printf(&out, " %u", *block);
		uses_arguments |= site && script->blocks.items[*block].uses_arguments;
	}
	for (size_t i = 0; uses_arguments && i < site->parsed.argument_count; i++) {
		const struct conversion *conversion = template_conversion_of(&site->parsed, i);
		const struct argument *argument = &site->arguments[i];

		buffer_printf(&out, "\n%d %u %u %d %d %s", site_passes_single(site, i),
			      argument->kind, argument->operand, argument->follows,
			      conversion ? conversion->precision : 0,
			      argument->name ? argument->name : "");
	}
	if (uses_arguments)
		buffer_printf(&out, "\n%u", site->operand_count);
	return buffer_string(&out);
}

static void add_instances(const struct script *script, const struct probe_site *site,
			  instance_vector *instances)
{
	vector_for_each(block, &site->blocks)
		vector_push(instances, (struct instance){ &script->blocks.items[*block], site->kind,
							  site->site });
}

/* `*first` becomes the first routine that had to be added, if it is still NULL. */
static void assign_routine(struct plan *plan, struct probe_site *site,
			   struct planned_routine **first)
{
	char *signature = make_signature(plan->script, site);
	struct planned_routine *planned;

	HASH_FIND_STR(plan->routines, signature, planned);
	if (planned) {
		free(signature);
	} else {
		planned = memory_copy(&(struct planned_routine){ signature, .example = site },
				      sizeof(*planned));
		HASH_ADD_KEYPTR(hh, plan->routines, signature, strlen(signature), planned);
		*first = *first ? *first : planned;
	}
	site->routine = planned->example ? &planned->routine : NULL;
}

static int compare_instances(const void *left, const void *right)
{
	return compare_numbers(((const struct instance *)left)->block,
			       ((const struct instance *)right)->block);
}

/* A map takes its sign from the first assignment in the script, so blocks are checked in order. */
static bool compile_from(struct plan *plan, struct planned_routine *first, bool is_first_time)
{
	struct script *script = plan->script;
	instance_vector instances = { 0 };
	bool is_right;

	for (const struct planned_routine *planned = first; planned; planned = planned->hh.next)
		add_instances(script, planned->example, &instances);
	vector_for_each(probe, &script->probes) {
		if (is_first_time && !probe->match_count)
			vector_push(&instances,
				    (struct instance){ &script->blocks.items[probe->block],
						       probe->kind });
	}
	vector_sort(&instances, compare_instances);
	is_right = check_instances(script, instances.items, instances.count);
	for (struct planned_routine *planned = first; planned && is_right;
	     planned = planned->hh.next) {
		instances.count = 0;
		add_instances(script, planned->example, &instances);
		is_right = lower_routine(script, instances.items, instances.count, &plan->actions,
					 &planned->routine);
	}
	vector_free(&instances);
	return is_right;
}

int plan_compile(struct plan *plan, struct error *error)
{
	const size_t start = plan->compiled_count;
	struct planned_routine *first = NULL;

	while (plan->compiled_count < plan->sites.count)
		assign_routine(plan, plan->sites.items[plan->compiled_count++], &first);
	if (compile_from(plan, first, !start))
		return 0;
	for (struct planned_routine *planned = first; planned; planned = planned->hh.next)
		planned->example = NULL;
	for (size_t i = start; i < plan->sites.count; i++)
		plan->sites.items[i]->routine = NULL;
	*error = plan->script->source.error;
	return -EINVAL;
}

void plan_free(struct plan *plan)
{
	struct planned_routine *planned = plan->routines;

	HASH_CLEAR(hh, plan->routines);
	for (struct planned_routine *next; planned; planned = next) {
		next = planned->hh.next;
		vector_free(&planned->routine.instructions);
		free(planned->signature);
		free(planned);
	}
	vector_for_each(site, &plan->sites) {
		vector_free(&(*site)->blocks);
		free((*site)->name);
		free((*site)->function);
		free(*site);
	}
	vector_free(&plan->sites);
	vector_free(&plan->by_site);
	vector_free(&plan->intervals);
	vector_free(&plan->actions);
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
			suggestion_consider(&name, (*each)->name);
	}
	if (name.best && strcmp(name.best, probe->name) != 0)
		error_describe(error, "%s; did you mean `%s`?", what, name.best);
	else if (provider.best && !has_provider)
		error_describe(error, "%s; did you mean `%s`?", what, provider.best);
	else
		error_describe(error, "%s; `tracenote query -l` lists those that there are", what);
	source_locate(&script->source, probe->at, error);
	return probe->path || has_provider || name.best || provider.best;
}
