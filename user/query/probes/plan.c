#include "query/probes/plan.h"

#include <fnmatch.h>

#include "util/text.h"

struct planned_routine {
	char *signature;
	struct routine routine;
	const struct probe_site *example;
	UT_hash_handle hh;
};

typedef VECTOR(struct instance) instance_vector;

void plan_make_site(struct plan *plan, struct probe_site **site, enum probe_kind kind,
		    const char *name)
{
	if (*site)
		return;
	*site = memory_zeroed(1, sizeof(**site));
	**site = (struct probe_site){ kind, string_slice(name, NAME_SIZE - 1) };
	vector_push(&plan->sites, *site);
}

void plan_bind(struct plan *plan, struct probe_site **site, struct probe *probe, char *name)
{
	probe->match_count++;
	plan_make_site(plan, site, probe->kind, name);
	(*site)->period = probe->period;
	if (!(*site)->blocks.count)
		(*site)->at = probe->at;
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
	if (plan->script->open_spans) {
		plan_make_site(plan, &plan->thread_end, PROBE_THREAD_END, "");
		plan->thread_end->at = plan->script->open_spans->first_use;
		plan->thread_end->duties.forgets = true;
	}
}

/*
 * Wildcards alone do not reach the probes of the C and C++ runtimes, as with the recorder's `all`.
 */
bool probe_matches_name(const struct probe *probe, const char *component, const char *name)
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

bool plan_is_in_file(const struct plan *plan, const struct probe *probe, const struct site *site,
		     const bool *in_file)
{
	return in_file ? in_file[probe - plan->script->probes.items]
		       : !probe->path || names_path(probe->path, site->object->path);
}

char *plan_name_site(const struct probe *probe, const struct site *site, const char *name)
{
	char *text = string_format("%s:%s:%s:%s", probe->kind == PROBE_SPAN ? "span" : "usdt",
				   probe->path && !is_glob(probe->path) ? probe->path
									: site->object->path,
				   site->tracepoint->component, name);

	text[strnlen(text, NAME_SIZE - 1)] = '\0';
	return text;
}

struct probe_site *plan_add_usdt(struct plan *plan, const struct site *site, const bool *in_file)
{
	const struct tracepoint *tracepoint = site->tracepoint;
	struct probe_site *made = NULL;

	if (tracepoint_is_reserved(tracepoint))
		return NULL;
	vector_for_each(probe, &plan->script->probes) {
		if (probe->kind != PROBE_USDT ||
		    !probe_matches_name(probe, tracepoint->component, tracepoint->name) ||
		    !plan_is_in_file(plan, probe, site, in_file))
			continue;
		plan_bind(plan, &made, probe, plan_name_site(probe, site, tracepoint->name));
		made->site = site;
	}
	plan_bind_spans(plan, &made, site, in_file);
	vector_reach(&plan->by_site, site->index);
	plan->by_site.items[site->index] = made;
	return made;
}

struct probe_site *plan_find_site(const struct plan *plan, const struct site *site)
{
	return site->index < plan->by_site.count ? plan->by_site.items[site->index] : NULL;
}

void plan_sign_blocks(struct buffer *out, const struct script *script, const block_vector *blocks,
		      const struct site *site)
{
	bool uses_arguments = false;

	vector_for_each(block, blocks) {
		buffer_printf(out, " %u", *block);
		uses_arguments |= site && script->blocks.items[*block].uses_arguments;
	}
	for (size_t i = 0; uses_arguments && i < site->parsed.argument_count; i++) {
		const struct conversion *conversion = template_conversion_of(&site->parsed, i);
		const struct argument *argument = &site->arguments[i];
		const char *name = argument->name ? argument->name : "";

		/* With its length, as a file can give a name that looks like more arguments. */
		buffer_printf(out, "\n%d %d %u %u %d %d %zu %s", site_passes_single(site, i),
			      argument->demangle, argument->kind, argument->operand,
			      argument->follows, conversion ? conversion->precision : 0,
			      strlen(name), name);
	}
	if (uses_arguments)
		buffer_printf(out, "\n%u", site->operand_count);
}

static char *make_signature(const struct script *script, const struct probe_site *site)
{
	struct buffer out = { 0 };

	buffer_printf(&out, "%d %d", site->kind, site->replaces_return);
	plan_sign_blocks(&out, script, &site->blocks, site->site);
	plan_sign_duties(&out, &site->duties);
	return buffer_string(&out);
}

static void add_instances(const struct script *script, const struct probe_site *site,
			  instance_vector *instances)
{
	vector_for_each(block, &site->blocks)
		vector_push(instances, (struct instance){ &script->blocks.items[*block], site->kind,
							  site->site });
}

static void add_span_instances(const struct script *script, const struct span_form *form,
			       instance_vector *instances)
{
	for (size_t i = 0; form && i < form->blocks.count; i++)
		vector_push(instances,
			    (struct instance){ &script->blocks.items[form->blocks.items[i]],
					       PROBE_SPAN, form->example });
}

/* `*first` becomes the first routine that had to be added, if it is still NULL. */
static void assign_routine(struct plan *plan, struct probe_site *site,
			   struct planned_routine **first)
{
	struct planned_routine *planned;
	char *signature;

	plan_find_closed_forms(plan, &site->duties);
	signature = make_signature(plan->script, site);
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
	bool is_right, expects_spans = false;

	for (const struct planned_routine *planned = first; planned; planned = planned->hh.next) {
		add_instances(script, planned->example, &instances);
		add_span_instances(script, planned->example->duties.opens, &instances);
	}
	vector_for_each(probe, &script->probes) {
		if (is_first_time && !probe->match_count)
			vector_push(&instances,
				    (struct instance){ &script->blocks.items[probe->block],
						       probe->kind });
		expects_spans |= probe->kind == PROBE_SPAN &&
				 (!probe->match_count ||
				  (is_glob(probe->name) &&
				   script->blocks.items[probe->block].uses_arguments));
	}
	vector_sort(&instances, compare_instances);
	is_right = check_instances(script, instances.items, instances.count);
	if (is_right && script->open_spans && !script->open_spans->is_fixed)
		spans_fix_maps(script, &plan->span_forms, expects_spans);
	for (struct planned_routine *planned = first; planned && is_right;
	     planned = planned->hh.next) {
		const struct probe_site *site = planned->example;

		instances.count = 0;
		add_instances(script, site, &instances);
		is_right = lower_routine(
			script,
			&(struct routine_request){ site->site, site->at, instances.items,
						   instances.count, &site->duties },
			&plan->actions, &planned->routine);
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

static void free_routine(struct planned_routine *planned)
{
	vector_free(&planned->routine.instructions);
	free(planned->signature);
	free(planned);
}

void plan_free(struct plan *plan)
{
	hash_release_all(plan->routines, free_routine);
	vector_for_each(site, &plan->sites) {
		vector_free(&(*site)->blocks);
		vector_free(&(*site)->duties.names);
		vector_free(&(*site)->duties.closes);
		free((*site)->span_name);
		free((*site)->name);
		free((*site)->function);
		free(*site);
	}
	vector_free(&plan->sites);
	vector_free(&plan->by_site);
	vector_free(&plan->intervals);
	vector_free(&plan->actions);
	plan_free_spans(plan);
}

static void consider_tracepoint(struct suggestion *name, const struct probe *probe,
				const struct tracepoint *tracepoint)
{
	if (probe->kind != PROBE_SPAN)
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
			       probe->kind == PROBE_SPAN ? " 'span:*'" : "");
	source_locate(&script->source, probe->at, error);
	return probe->path || has_provider || name.best || provider.best;
}
