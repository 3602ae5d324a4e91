#include "query/probes/kernel.h"

#include <fnmatch.h>

#include "kernel/features.h"
#include "util/text.h"

/* Each costs every hit on the machine something, and some take 0.1 s to remove. */
#define DEFAULT_MAX_SITES 1024

void parse_kernel_name(struct source *source, const struct probe_parts *parts, struct probe *probe)
{
	probe->name = parts->items[parts->count - 1];
	probe->provider = parts->count == 3 ? probe_part(parts, 1) : NULL;
	if (parts->count == 1 || parts->count > 3 || !*probe->name)
		source_fail(source, probe->at, "write this probe as %s:NAME or %s:MODULE:NAME",
			    probe->type->name, probe->type->name);
}

bool kernel_probe_matches(const struct probe *probe, const char *module, const char *name)
{
	return !fnmatch(probe->name, name, 0) &&
	       (!probe->provider || !fnmatch(probe->provider, module ?: "vmlinux", 0));
}

/*
 * The kernel lets these be probed, though that can hang it. A program's own maps take the spin
 * locks, and only a kprobe at the entry is kept from running inside another program.
 */
static bool may_hang_kernel(const struct probe_type *type, const char *function)
{
	static const char *const always[] = { "rcu_*", "arch_cpu_idle", "default_idle",
					      "bpf_dispatcher_xdp_func" };
	const bool is_guarded =
		probe_type_has(type, PROBE_HAS_REGISTERS) && !probe_type_has(type, PROBE_ON_RETURN);

	for (size_t i = 0; i < ARRAY_SIZE(always); i++) {
		if (!fnmatch(always[i], function, 0))
			return true;
	}
	return !is_guarded &&
	       (text_starts_with(function, "_raw_spin_") || strstr(function, "queued_spin_"));
}

bool kernel_probe_avoids(const struct plan *plan, struct probe *probe, const char *function)
{
	const bool avoids = !plan->is_for_listing && !plan->script->allows_unsafe &&
			    probe_type_has(probe->type, PROBE_ON_FUNCTION) &&
			    may_hang_kernel(probe->type, function);

	probe->avoided_count += avoids;
	return avoids;
}

static size_t most_sites(const struct plan *plan)
{
	return plan->is_for_listing ? SIZE_MAX : plan->script->max_probes ?: DEFAULT_MAX_SITES;
}

struct probe_site *kernel_probe_bind(struct plan *plan, struct probe *probe, char *name)
{
	struct probe_site *site = NULL;

	if (plan->sites.count > most_sites(plan)) {
		free(name);
		return NULL;
	}
	for (size_t i = 0; !plan->is_for_listing && !site && i < plan->sites.count; i++)
		site = strcmp(plan->sites.items[i]->name, name) ? NULL : plan->sites.items[i];
	plan_bind(plan, &site, probe, name);
	return site;
}

bool kernel_probe_wants_arguments(const struct plan *plan, const struct probe *probe)
{
	return plan->lists_arguments || plan->script->blocks.items[probe->block].uses_arguments;
}

int kernel_probe_conclude(const struct plan *plan, const struct probe *probe, const char *nearest,
			  struct error *error)
{
	if (plan->sites.count > most_sites(plan))
		return error_set(
			error, -E2BIG,
			"this makes over %zu probes in the kernel; narrow the pattern, or raise max_probes in a config block",
			most_sites(plan));
	if (probe->avoided_count && !probe->match_count)
		return error_set(error, -EPERM,
				 "a %s there can hang the machine; probe a caller, or add --unsafe",
				 probe->type->name);
	if (probe->avoided_count)
		notice("warning: %zu functions that match %s are left out, as a %s there can hang the machine; --unsafe takes them in",
		       probe->avoided_count, probe->name, probe->type->name);
	if (probe->match_count)
		return 0;
	if (nearest && strcmp(nearest, probe->name) != 0)
		return error_set(error, -ENOENT, "this kernel has no such %s; did you mean `%s`?",
				 probe->type->name, nearest);
	return error_set(
		error, -ENOENT,
		"this kernel has no such %s; `tracenote query -l '%s:*'` lists those that it has",
		probe->type->name, probe->type->name);
}

static const char *describe_refusal(int code)
{
	return code == EILSEQ ? "no instruction starts there" : features_describe_error(code);
}

int kernel_probe_keep(struct query_programs *programs, const struct probe_site *site, int link,
		      struct error *error)
{
	if (link >= 0) {
		vector_push(&programs->events, link);
		return 0;
	}
	error_describe(error, "the kernel refuses %s: %s; %s", site->name, describe_refusal(-link),
		       site->type->alternative);
	source_locate(&programs->kernel->script->source, site->at, error);
	return link;
}

const struct type *check_kernel_argument(struct checker *checker, struct node *node,
					 bool allows_string)
{
	(void)allows_string;
	checker_need_input(checker, INPUT_RAW + node->number);
	return type_in_space(checker->source, &type_uint64, SPACE_ANY);
}
