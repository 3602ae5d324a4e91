#include "query/probes/usdt.h"

#include "query/bpf/operands.h"
#include "query/check/arguments.h"
#include "query/ir/arguments.h"
#include "query/plan/matching.h"
#include "query/plan/plan.h"

void parse_tracepoint_probe(struct source *source, const struct probe_parts *parts,
			    struct probe *probe)
{
	probe->name = parts->items[parts->count - 1];
	if (parts->count == 1 || !*probe->name)
		source_fail(
			source, probe->at,
			"this probe has no name; write %s:PROVIDER:NAME or %s:PATH:PROVIDER:NAME",
			probe->type->name, probe->type->name);
	if (parts->count == 4 || (parts->count == 3 && strchr(parts->items[1], '/')))
		probe->path = probe_part(parts, 1);
	if (parts->count == 4 || (parts->count == 3 && !probe->path))
		probe->provider = probe_part(parts, parts->count - 2);
}

static void bind_tracepoint(struct plan *plan, struct probe_site **made, const struct site *site,
			    const bool *in_file)
{
	const char *name = site->tracepoint->name;

	vector_for_each(probe, &plan->script->probes) {
		if (probe->type != &probe_type_usdt ||
		    !probe_matches(plan->script, probe, site, name, in_file))
			continue;
		plan_bind(plan, made, probe, probe_name_site(probe, site, name));
		(*made)->site = site;
		(*made)->has_no_frame = site->is_scope_exit;
	}
}

const struct probe_type probe_type_usdt = {
	.name = "usdt",
	.aliases = " U ",
	.traits = PROBE_IN_PROCESS | PROBE_IN_FILE | PROBE_HAS_REGISTERS | PROBE_ON_TRACEPOINT |
		  PROBE_IS_LISTED,
	.parse = parse_tracepoint_probe,
	.check_argument = check_tracepoint_argument,
	.check_named_argument = check_declared_argument,
	.lower_named_argument = lower_declared_argument,
	.bind_tracepoint = bind_tracepoint,
	.program_type = BPF_PROG_TYPE_KPROBE,
	.emit_inputs = emit_tracepoint_inputs,
};
