#include "query/probes/typed.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "query/bpf/emitter.h"
#include "query/ir/numbers.h"
#include "query/ir/strings.h"
#include "query/plan/matching.h"
#include "query/probes/kernel.h"
#include "query/probes/parameters.h"
#include "util/text.h"

#define TRACEPOINT_PREFIX "btf_trace_"
/* What a trampoline can pass on every kernel. A wildcard leaves out functions that need more. */
#define MAX_PORTABLE_WORDS 6

static bool is_raw_tracepoint(const struct probe_type *type)
{
	return !probe_type_has(type, PROBE_ON_FUNCTION);
}

/*
 * A tracepoint's function has the registered callback's data first, which its programs do not get.
 */
static struct parameter_list *describe(struct script *script, struct btf_unit *unit,
				       const char *name, const struct btf_type *prototype,
				       size_t skipped)
{
	struct parameter_list *list = source_allocate(&script->source, 1, sizeof(*list));
	struct typed_parameter *items =
		source_allocate(&script->source, btf_vlen(prototype), sizeof(*items));
	uint32_t offset = 0;

	*list = (struct parameter_list){
		name, .items = items, .result = kernel_btf_type(&script->btf, unit, prototype->type)
	};
	list->signature =
		source_keep(&script->source, string_format("%p", (const void *)prototype));
	for (size_t i = skipped; i < btf_vlen(prototype) && btf_params(prototype)[i].type; i++) {
		const struct btf_param *from = &btf_params(prototype)[i];
		const struct type *type = kernel_btf_type(&script->btf, unit, from->type);
		const char *own = btf__name_by_offset(unit->btf, from->name_off);

		items[list->count] = (struct typed_parameter){
			*own ? own
			     : source_keep(&script->source, string_format("arg%zu", list->count)),
			kernel_btf_spell(&script->btf, unit, from->type),
			type_in_space(&script->source, type, SPACE_ANY), .offset = offset
		};
		list->count++;
		offset += type_storage(type);
	}
	return list;
}

static const struct btf_type *referred(const struct btf_unit *unit, const struct btf_type *type)
{
	return btf__type_by_id(unit->btf, type->type);
}

/* Only a tracepoint's stub, or before Linux 6.5 its iterator, has the names of its arguments. */
static const struct parameter_list *describe_tracepoint(struct script *script,
							struct btf_unit *unit, const char *name,
							const struct btf_type *type)
{
	static const char *const prefixes[] = { "__probestub_", "__traceiter_" };
	const struct btf_type *prototype = referred(unit, referred(unit, type));
	int32_t id = 0;

	for (size_t i = 0; id <= 0 && i < ARRAY_SIZE(prefixes); i++)
		id = btf__find_by_name_kind(
			unit->btf,
			source_keep(&script->source, string_format("%s%s", prefixes[i], name)),
			BTF_KIND_FUNC);
	return describe(script, unit, name,
			id > 0 ? referred(unit, btf__type_by_id(unit->btf, id)) : prototype, 1);
}

static bool suits_trampoline(const struct btf_unit *unit, const struct btf_type *prototype)
{
	const int32_t result = prototype->type ? btf__resolve_type(unit->btf, prototype->type) : 0;
	int64_t words = 0;

	for (size_t i = 0; i < btf_vlen(prototype); i++) {
		const int64_t size = btf__resolve_size(unit->btf, btf_params(prototype)[i].type);

		words += size <= 0 || size > INT64_C(2) * WORD ? MAX_PORTABLE_WORDS + 1
							       : (size + WORD - 1) / WORD;
	}
	return words <= MAX_PORTABLE_WORDS &&
	       (result <= 0 || !btf_is_composite(btf__type_by_id(unit->btf, result)));
}

static void bind_one(struct plan *plan, struct probe *probe, struct btf_unit *unit, uint32_t id,
		     const char *name)
{
	const struct btf_type *type = btf__type_by_id(unit->btf, id);
	struct probe_site *site = kernel_probe_bind(
		plan, probe, string_format("%s:%s:%s", probe->type->name, unit->name, name));

	if (!site)
		return;
	site->function = site->function ?: string_slice(name, NAME_SIZE - 1);
	site->unit = unit;
	site->id = id;
	if (!site->parameters && kernel_probe_wants_arguments(plan, probe))
		site->parameters =
			is_raw_tracepoint(probe->type)
				? describe_tracepoint(plan->script, unit, name, type)
				: describe(plan->script, unit, name, referred(unit, type), 0);
}

/* The name by which a probe of this type knows it, or NULL if it is something else. */
static const char *name_for(const struct probe_type *probe, const struct btf_unit *unit,
			    uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(unit->btf, id);
	const char *name = btf__name_by_offset(unit->btf, type->name_off);

	if (!is_raw_tracepoint(probe))
		return btf_is_func(type) ? name : NULL;
	return btf_is_typedef(type) && text_starts_with(name, TRACEPOINT_PREFIX)
		       ? name + strlen(TRACEPOINT_PREFIX)
		       : NULL;
}

static const char *find_nearest(struct kernel_btf *btf, const struct probe *probe)
{
	const struct btf_unit *unit = kernel_btf_unit(btf, 0);
	struct suggestion suggestion = { probe->name };

	for (uint32_t id = 1; !probe->match_count && id < btf__type_cnt(unit->btf); id++) {
		if (name_for(probe->type, unit, id))
			suggestion_consider(&suggestion, name_for(probe->type, unit, id));
	}
	return suggestion.best;
}

static int bind_typed(struct plan *plan, struct probe *probe, struct error *error)
{
	const bool is_wide = is_glob(probe->name),
		   sifts = is_wide && !is_raw_tracepoint(probe->type);
	const int result = sifts ? tracefs_read_functions(&plan->tracefs, error) : 0;
	struct kernel_btf *btf = &plan->script->btf;
	struct btf_unit *unit;
	size_t left_out = 0;

	if (result)
		return result;
	if (!kernel_btf_unit(btf, 0))
		return error_set(error, -ENOTSUP, "cannot read the kernel's BTF; use a tracepoint");
	for (size_t i = 0; (is_wide || !probe->match_count) && (unit = kernel_btf_unit(btf, i));
	     i++) {
		for (uint32_t id = unit->first_id; id < btf__type_cnt(unit->btf); id++) {
			const char *name = name_for(probe->type, unit, id);

			if (!name || !kernel_probe_matches(probe, unit->name, name) ||
			    (sifts && !tracefs_has_function(&plan->tracefs, name)) ||
			    kernel_probe_avoids(plan, probe, name))
				continue;
			if (sifts &&
			    !suits_trampoline(unit, referred(unit, btf__type_by_id(unit->btf, id))))
				left_out++;
			else
				bind_one(plan, probe, unit, id, name);
		}
	}
	if (left_out && !plan->is_for_listing)
		notice("warning: %zu functions that match %s are left out, as they have too many arguments or return a struct; use kprobe for those",
		       left_out, probe->name);
	return kernel_probe_conclude(plan, probe, find_nearest(btf, probe), error);
}

static const struct type *check_argument(struct checker *checker, struct node *node,
					 bool allows_string)
{
	const struct parameter_list *list = checker->instance->parameters;

	if (list && node->number >= list->count)
		checker_fail(checker, node, "no argument `%s`; %s has %zu", node->name,
			     list->function, list->count);
	return check_kernel_argument(checker, node, allows_string);
}

/*
 * A helper copies it, because the verifier would track a pointer that was loaded from the context.
 */
static void emit_context_word(struct emitter *emitter, uint32_t index, uint32_t slot)
{
	if (is_raw_tracepoint(emitter->sites[0]->type)) {
		emit_load(emitter->out, R0, CONTEXT, index * WORD);
		emit_store(emitter->out, slot, R0);
		return;
	}
	emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
	emit_term(emitter->out, R2, constant(index));
	emit_address(emitter->out, R3, slot);
	emit_call(emitter->out, BPF_FUNC_get_func_arg);
}

static void emit_inputs(struct emitter *emitter, const struct probe_site *site)
{
	const uint32_t *inputs = site->routine->inputs;

	for (unsigned int i = 0; i < MAX_INPUT_ARGUMENTS; i++) {
		if (inputs[INPUT_RAW + i])
			emit_context_word(emitter, site->parameters->items[i].offset / WORD,
					  inputs[INPUT_RAW + i]);
	}
	if (!inputs[INPUT_RETVAL])
		return;
	emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
	emit_address(emitter->out, R2, inputs[INPUT_RETVAL]);
	emit_call(emitter->out, BPF_FUNC_get_func_ret);
}

static void emit_word(struct emitter *emitter, const struct instruction *step)
{
	emit_context_word(emitter, step->a.number, step->to);
}

static void lower_argument(struct lowering *lowering, const struct node *node, uint32_t to)
{
	static const struct builtin word = { "argument", .emit = emit_word };
	const uint32_t offset = lowering->parameters->items[node->number].offset;
	struct ir_builder *ir = lowering->ir;

	for (uint32_t at = 0; at < node->type->size; at += WORD)
		ir_add(ir,
		       (struct instruction){ OP_BUILTIN, to + at, constant((offset + at) / WORD),
					     .size = WORD, .builtin = &word });
	if (type_is_number(node->type))
		ir_move(ir, to, number_cast(ir, in_slot(to), node->type));
	else
		ir_copy_bytes(ir, to, to, node->type->size);
}

static void prepare_load(const struct probe_site *site, struct bpf_prog_load_opts *options)
{
	options->expected_attach_type =
		probe_type_has(site->type, PROBE_ON_RETURN) ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY;
	options->attach_btf_id = site->id;
	options->attach_btf_obj_fd = btf_unit_descriptor(site->unit);
}

static int attach(struct query_programs *programs, const struct attached_program *program,
		  struct error *error)
{
	const struct probe_site *site = program->sites.items[0];

	return kernel_probe_keep(
		programs, site,
		bpf_raw_tracepoint_open(is_raw_tracepoint(site->type) ? site->function : NULL,
					program->fd),
		error);
}

#define TYPED_HOOKS                                                                       \
	.parse = parse_kernel_name, .check_argument = check_argument,                     \
	.check_named_argument = check_parameter, .lower_named_argument = lower_argument,  \
	.argument_hint = "use args.NAME", .bind = bind_typed, .emit_inputs = emit_inputs, \
	.attach = attach

const struct probe_type probe_type_fentry = {
	.name = "fentry",
	.aliases = " f kfunc ",
	.traits = KERNEL_TRAITS | PROBE_ON_FUNCTION,
	.program_type = BPF_PROG_TYPE_TRACING,
	.prepare_load = prepare_load,
	.alternative = "try kprobe, or a tracepoint",
	TYPED_HOOKS,
};

const struct probe_type probe_type_fexit = {
	.name = "fexit",
	.aliases = " fr kretfunc ",
	.traits = KERNEL_TRAITS | PROBE_ON_FUNCTION | PROBE_ON_RETURN,
	.program_type = BPF_PROG_TYPE_TRACING,
	.prepare_load = prepare_load,
	.alternative = "try kretprobe, or a tracepoint",
	TYPED_HOOKS,
};

const struct probe_type probe_type_rawtracepoint = {
	.name = "rawtracepoint",
	.aliases = " rt ",
	.traits = KERNEL_TRAITS,
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.alternative = "try the tracepoint of that name",
	TYPED_HOOKS,
};
