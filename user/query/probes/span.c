#include "query/probes/span.h"

#include <bpf/bpf.h>

#include "query/check/arguments.h"
#include "query/plan/matching.h"
#include "query/plan/programs.h"
#include "query/plan/signature.h"
#include "query/probes/usdt.h"

/* The names of an exit are told apart by the bits of a word. */
#define MAX_NAMES 63

static int attach_thread_end(struct query_programs *programs,
			     const struct attached_program *program, struct error *error)
{
	static const char *const tracepoints[] = { "sched_process_exit", "sched_process_exec" };

	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		const int link = bpf_raw_tracepoint_open(tracepoints[i], program->fd);

		if (link < 0)
			return features_explain(link, "watch for threads that end", error);
		vector_push(&programs->events, link);
	}
	return 0;
}

/* No script names it. It forgets the open spans of a thread that ends or calls exec. */
static const struct probe_type thread_end = {
	.name = "thread end",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.attach = attach_thread_end,
};

static int bind_thread_end(struct plan *plan, struct probe *probe, struct error *error)
{
	(void)probe, (void)error;
	if (plan->is_for_listing)
		return 0;
	plan_make_site(plan, &plan->thread_end, &thread_end, "");
	plan->thread_end->at = plan->script->open_spans->first_use;
	plan->thread_end->duties.forgets = true;
	return 0;
}

/* An entry or an exit is a usdt site that opens or closes its span after running its own blocks. */
static void make_site(struct plan *plan, struct probe_site **made, const struct site *site,
		      const struct probe *probe)
{
	plan_make_site(plan, made, &probe_type_usdt, "");
	(*made)->site = site;
	(*made)->has_no_frame = site->is_scope_exit;
	(*made)->at = (*made)->at.length ? (*made)->at : probe->at;
}

static char *make_short_name(const struct script *script, const struct site *site, const char *span)
{
	char *name = string_format("%s.%s", site->tracepoint->component, span);

	if (script->uses_span.length && strlen(name) >= SHORT_NAME_SIZE)
		notice("warning: `span` gives only the first %d bytes of %s", SHORT_NAME_SIZE - 1,
		       name);
	name[strnlen(name, SHORT_NAME_SIZE - 1)] = '\0';
	return name;
}

/* The probe that uses the label which this site gives to an entry, or NULL. */
static const struct probe *find_labelled(const struct script *script, const struct site *site,
					 const bool *in_file)
{
	if (!site->parsed.argument_count || kind_class(site->arguments[0].kind) != CLASS_STRING)
		return NULL;
	vector_for_each(other, &site->object->sites) {
		const struct tracepoint *entry = (*other)->tracepoint;

		if (!entry->label_probe || !entry->spans.count ||
		    strcmp(entry->label_probe, site->tracepoint->name) != 0)
			continue;
		vector_for_each(probe, &script->probes) {
			if (script->blocks.items[probe->block].uses_label &&
			    probe_matches(script, probe, *other, entry->spans.items[0], in_file))
				return probe;
		}
	}
	return NULL;
}

static void bind_span(struct plan *plan, struct probe_site **made, const struct site *site,
		      const bool *in_file, const char *span)
{
	struct span_form form = { .type = &probe_type_span, .example = site };
	const bool is_scope = type_is_scope(site->type);
	const bool opens = site->type == TYPE_ENTRY || site->type == TYPE_SCOPE_ENTRY;
	const struct probe *first = NULL;
	uint32_t number;

	vector_for_each(probe, &plan->script->probes) {
		/* A request's scopes are for the builtin `span`, and its two ends for blocks. */
		if (probe->type != &probe_type_span ||
		    ((site->is_keyed || is_scope) && probe->is_implicit != is_scope) ||
		    !probe_matches(plan->script, probe, site, span, in_file))
			continue;
		first = first ? first : probe;
		probe->match_count += opens;
		probe->has_exit |= !opens;
		if (opens && !probe->is_implicit)
			blocks_add(&form.blocks, probe->block);
	}
	if (!first)
		return;
	number = span_names_find(&plan->spans, site->tracepoint->component, span);
	make_site(plan, made, site, first);
	(*made)->duties.has_stack_pointer = site->has_stack_pointer;
	(*made)->duties.is_keyed = site->is_keyed && !is_scope;
	(*made)->duties.is_scope = is_scope;
	(*made)->duties.fails = site->type == TYPE_EXCEPTION_EXIT;
	vector_push(&(*made)->duties.names, number);
	if (!opens)
		return;
	form.signature = signature_of_span(plan->script, &form.blocks, site);
	(*made)->span_name = probe_name_site(first, site, span);
	(*made)->function = make_short_name(plan->script, site, span);
	(*made)->duties.opens = span_names_add_entry(&plan->spans, number, form);
}

static void bind_tracepoint(struct plan *plan, struct probe_site **made, const struct site *site,
			    const bool *in_file)
{
	const string_vector *spans = &site->tracepoint->spans;
	const size_t most =
		type_is_exit(site->type) && !site->is_keyed ? MAX_NAMES : type_has_span(site->type);
	const struct probe *labelled = plan->script->labels && !site->file
					       ? find_labelled(plan->script, site, in_file)
					       : NULL;

	for (size_t i = 0; i < spans->count && i < most; i++)
		bind_span(plan, made, site, in_file, spans->items[i]);
	if (!labelled)
		return;
	make_site(plan, made, site, labelled);
	(*made)->duties.keeps_label = true;
}

const struct probe_type probe_type_span = {
	.name = "span",
	.traits = PROBE_IN_PROCESS | PROBE_IN_FILE | PROBE_HAS_REGISTERS | PROBE_ON_TRACEPOINT |
		  PROBE_ON_SPAN | PROBE_IS_LISTED,
	.parse = parse_tracepoint_probe,
	.check_argument = check_tracepoint_argument,
	.check_named_argument = check_declared_argument,
	.bind = bind_thread_end,
	.bind_tracepoint = bind_tracepoint,
};
