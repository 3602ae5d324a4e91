#include "query/plan/plan.h"

#include "query/ir/lower.h"
#include "query/plan/matching.h"
#include "query/plan/signature.h"
#include "util/hash.h"

struct planned_routine {
	char *signature;
	struct routine routine;
	const struct probe_site *example;
	UT_hash_handle hh;
};

typedef VECTOR(struct instance) instance_vector;

void plan_make_site(struct plan *plan, struct probe_site **site, const struct probe_type *type,
		    const char *name)
{
	if (*site)
		return;
	*site = memory_zeroed(1, sizeof(**site));
	**site = (struct probe_site){ type, string_slice(name, NAME_SIZE - 1) };
	vector_push(&plan->sites, *site);
}

void plan_bind(struct plan *plan, struct probe_site **site, struct probe *probe, char *name)
{
	probe->match_count++;
	plan_make_site(plan, site, probe->type, name);
	(*site)->period = probe->period;
	if (!(*site)->blocks.count)
		(*site)->at = probe->at;
	blocks_add(&(*site)->blocks, probe->block);
	free(name);
}

int plan_note_failure(const struct plan *plan, struct probe *probe, int result, struct error *error)
{
	struct source *source = &plan->script->source;

	if (result)
		source_locate(source, probe->at, error);
	if (result != -ENOENT)
		return result;
	probe->absence = source_keep(source, memory_copy(error, sizeof(*error)));
	return 0;
}

int plan_bind_probes(struct plan *plan, struct error *error)
{
	vector_for_each(probe, &plan->script->probes) {
		const int result = probe->type->bind ? probe->type->bind(plan, probe, error) : 0;

		if (plan_note_failure(plan, probe, result, error))
			return result;
	}
	return 0;
}

struct probe_site *plan_add_tracepoint(struct plan *plan, const struct site *site,
				       const bool *in_file)
{
	struct probe_site *made = NULL;

	if (tracepoint_is_reserved(site->tracepoint))
		return NULL;
	for (const struct probe_type *const *type = plan->script->probe_types; *type; type++) {
		if ((*type)->bind_tracepoint)
			(*type)->bind_tracepoint(plan, &made, site, in_file);
	}
	vector_reach(&plan->by_site, site->index);
	plan->by_site.items[site->index] = made;
	return made;
}

struct probe_site *plan_find_site(const struct plan *plan, const struct site *site)
{
	return site->index < plan->by_site.count ? plan->by_site.items[site->index] : NULL;
}

static void add_instances(const struct script *script, const struct probe_site *site,
			  instance_vector *instances)
{
	vector_for_each(block, &site->blocks)
		vector_push(instances, (struct instance){ &script->blocks.items[*block], site->type,
							  site->site, site->parameters });
}

static void add_span_instances(const struct script *script, const struct span_form *form,
			       instance_vector *instances)
{
	for (size_t i = 0; form && i < form->blocks.count; i++)
		vector_push(instances,
			    (struct instance){ &script->blocks.items[form->blocks.items[i]],
					       form->type, form->example });
}

/* `*first` becomes the first routine that had to be added, if it is still NULL. */
static void assign_routine(struct plan *plan, struct probe_site *site,
			   struct planned_routine **first)
{
	struct planned_routine *planned;
	char *signature;

	span_names_find_closed(&plan->spans, &site->duties);
	signature = signature_of_site(plan->script, site);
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
						       probe->type });
		expects_spans |= probe_type_has(probe->type, PROBE_ON_SPAN) &&
				 !probe->is_implicit &&
				 (!probe->match_count ||
				  (is_glob(probe->name) &&
				   script->blocks.items[probe->block].uses_arguments));
	}
	vector_sort(&instances, compare_instances);
	is_right = check_instances(script, instances.items, instances.count);
	if (is_right && script->open_spans && !script->open_spans->is_fixed)
		spans_fix_maps(script, &plan->spans.forms, expects_spans);
	for (struct planned_routine *planned = first; planned && is_right;
	     planned = planned->hh.next)
		is_right =
			lower_routine(script, planned->example, &plan->actions, &planned->routine);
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

	vector_free(&plan->actions);
	span_names_free(&plan->spans);
	tracefs_close(&plan->tracefs);
}
