#include "query/probes/parameters.h"

#include <inttypes.h>

#include "query/bpf/operands.h"
#include "query/ir/numbers.h"
#include "query/ir/strings.h"

/* Unions can nest so that a small value has billions of members to print or to search. */
#define MAX_MEMBERS_WITHIN (1 << 20)

struct type_copy {
	struct source *source;
	const struct function_type *from;
	const char *strings;
	struct type *types;       /* by the same indexes */
	uint64_t *members_within; /* likewise, through all levels */
};

/*
 * A member that does not lie inside its struct would be printed from elsewhere, so it is dropped.
 */
static void convert_struct(const struct type_copy *all, uint32_t index)
{
	const struct source_type *from = &all->from->types[index];
	struct field *fields = source_allocate(all->source, from->count, sizeof(*fields));
	struct type *type = &all->types[index];

	*type = (struct type){ FORM_STRUCT, from->size, 1,
			       .name = from->name ? all->strings + from->name : "(anonymous)",
			       .fields = fields };
	for (uint32_t i = 0; i < from->count; i++) {
		const struct source_member *member = &all->from->members[from->first_member + i];
		const struct type *own = &all->types[member->type];

		if (!own->alignment || (uint64_t)member->offset + own->size > from->size ||
		    (member->bit_width &&
		     (own->form != FORM_INTEGER ||
		      member->bit_offset + member->bit_width > 8U * own->size)) ||
		    (!member->name && own->form != FORM_STRUCT) ||
		    all->members_within[index] + all->members_within[member->type] >
			    MAX_MEMBERS_WITHIN)
			continue;
		all->members_within[index] += 1 + all->members_within[member->type];
		fields[type->count++] =
			(struct field){ member->name ? all->strings + member->name : NULL, own,
					member->offset, member->bit_width ? member->bit_offset : 0,
					member->bit_width };
	}
}

static void convert_type(const struct type_copy *all, uint32_t index)
{
	static const struct type byte = { FORM_INTEGER, 1, 1 };
	const struct source_type *from = &all->from->types[index];
	const struct type *target = &all->types[from->target];
	struct type *type = &all->types[index];

	*type = (struct type){ FORM_INTEGER, from->size, from->size,
			       from->kind == KIND_SIGNED ||
				       (from->kind == KIND_CHAR && HOST_MACHINE == EM_X86_64),
			       true };
	if (from->kind == KIND_VOID) {
		*type = type_none;
	} else if (from->kind == KIND_FLOAT || from->kind == KIND_POINTER) {
		type->form = from->kind == KIND_FLOAT ? FORM_FLOAT : FORM_POINTER;
		type->element = target;
	} else if (from->kind == KIND_ARRAY && all->from->types[from->target].kind == KIND_CHAR) {
		*type = (struct type){ FORM_STRING, from->size, 1 };
	} else if (from->kind == KIND_ARRAY) {
		*type = (struct type){ FORM_ARRAY, from->size, target->alignment, .element = target,
				       .count = target->size ? from->count : 0 };
		all->members_within[index] = all->members_within[from->target];
	} else if (from->kind == KIND_STRUCT) {
		convert_struct(all, index);
	} else if (from->kind == KIND_OTHER && from->size) {
		*type = (struct type){ FORM_ARRAY, from->size, 1, .element = &byte,
				       .count = from->size };
	} else if (from->kind == KIND_OTHER) {
		*type = (struct type){ FORM_STRUCT, .name = from->name ? all->strings + from->name
								       : "(unknown)" };
	}
}

/* Two functions' structs are different types, even where they look alike. */
static void add_to_signature(struct buffer *out, const struct typed_parameter *parameter)
{
	const struct type *type = parameter->type;

	buffer_printf(out, "\n%zu %s %p %d", strlen(parameter->name), parameter->name,
		      (const void *)parameter->obstacle, parameter->is_indirect);
	for (size_t i = 0; i < ARRAY_SIZE(parameter->words); i++)
		buffer_printf(out, " %d %u %" PRId64, parameter->words[i].form,
			      parameter->words[i].base, parameter->words[i].displacement);
	if (type->form == FORM_POINTER) {
		buffer_add_char(out, '*');
		type = type->element;
	}
	buffer_printf(out, " %d %u %d %p", type->form, type->size, type->is_signed,
		      type->form == FORM_INTEGER || type->form == FORM_NONE ? NULL
									    : (const void *)type);
}

const struct parameter_list *parameters_none(struct source *source, const char *function,
					     const char *obstacle)
{
	const struct parameter_list list = { source_keep(source, string_copy(function)), obstacle,
					     obstacle };

	return source_keep(source, memory_copy(&list, sizeof(list)));
}

const struct parameter_list *parameters_from_dwarf(struct source *source, const char *function,
						   const struct function_type *type)
{
	const struct prototype *prototype = type->prototype;
	const struct type_copy all = {
		source, type,
		source_keep(source,
			    memory_copy(type->strings,
					type->bytes.data + type->bytes.length - type->strings)),
		source_allocate(source, prototype->type_count, sizeof(struct type)),
		memory_zeroed(prototype->type_count, sizeof(uint64_t))
	};
	struct typed_parameter *items =
		source_allocate(source, prototype->parameter_count, sizeof(*items));
	struct parameter_list list = { source_keep(source, string_copy(function)),
				       .count = prototype->parameter_count, .items = items };
	struct buffer signature = { 0 };

	for (uint32_t i = 0; i < prototype->type_count; i++)
		convert_type(&all, i);
	for (size_t i = 0; i < list.count; i++) {
		const struct parameter *from = &prototype->parameters[i];

		items[i] = (struct typed_parameter){
			from->name ? all.strings + from->name
				   : source_keep(source, string_format("arg%zu", i)),
			all.strings + from->spelling,
			&all.types[from->type],
			parameter_obstacle(from),
			from->place == PLACE_INDIRECT,
			{ from->words[0], from->words[1] }
		};
		add_to_signature(&signature, &items[i]);
	}
	free(all.members_within);
	list.signature = source_keep(source, buffer_string(&signature));
	return source_keep(source, memory_copy(&list, sizeof(list)));
}

const struct typed_parameter *find_parameter(struct checker *checker, struct node *node)
{
	const struct parameter_list *list = checker->instance->parameters;
	struct buffer names = { 0 };

	checker->awaits_site = !list;
	if (!list)
		checker_fail(checker, node, "the function is not known yet");
	if (list->obstacle)
		checker_fail(checker, node, "the parameters of %s are not known, as %s",
			     list->function, list->obstacle);
	for (node->number = 0; node->number < list->count; node->number++) {
		if (strcmp(list->items[node->number].name, node->name) == 0)
			return &list->items[node->number];
	}
	for (size_t i = 0; i < list->count; i++)
		buffer_printf(&names, "%s%s", i ? ", " : "", list->items[i].name);
	checker_fail(checker, node, "no argument `%s`; %s has %s", node->name, list->function,
		     names.length ? (char *)source_keep(checker->source, buffer_string(&names))
				  : "none");
}

const struct type *check_parameter(struct checker *checker, struct node *node)
{
	const struct typed_parameter *parameter = find_parameter(checker, node);

	if (parameter->obstacle)
		checker_fail(
			checker, node,
			"`%s` is %s at the entry of %s, so it cannot be read; use another parameter, or probe the caller",
			node->name, parameter->obstacle, checker->instance->parameters->function);
	if (!parameter->type->size ||
	    (!parameter->is_indirect &&
	     parameter->type->size > sizeof(uint64_t) * ARRAY_SIZE(parameter->words)))
		checker_fail(checker, node,
			     "the type of `%s` is not defined in the DWARF; use arg0 and so on",
			     node->name);
	return parameter->type;
}

/*
 * `a` is the parameter's index, and `b` the word's. Sites that share a routine have the same words.
 */
static void emit_word(struct emitter *emitter, const struct instruction *step)
{
	emit_operand(emitter,
		     emitter->sites[0]->parameters->items[step->a.number].words[step->b.number],
		     step->to);
}

void lower_parameter(struct lowering *lowering, const struct node *node, uint32_t to)
{
	static const struct builtin word = { "parameter", .emit = emit_word };
	const bool is_indirect = lowering->parameters->items[node->number].is_indirect;
	const struct type *type = node->type;
	struct ir_builder *ir = lowering->ir;

	for (uint32_t at = 0; at < (is_indirect ? WORD : type->size); at += WORD) {
		ir_add(ir,
		       (struct instruction){ OP_BUILTIN, to + at, constant(node->number),
					     constant(at / WORD), .size = WORD, .builtin = &word });
		if (!is_indirect)
			ir_add(ir, (struct instruction){ OP_AND, to + at, in_slot(to + at),
							 constant(low_bytes(type->size - at)) });
	}
	if (is_indirect)
		ir_read(ir, to, type->size, (struct address){ in_slot(to) }, constant(type->size));
	if (type->form == FORM_INTEGER)
		ir_move(ir, to, number_extend(ir, in_slot(to), 8 * type->size, type->is_signed));
	if (type->form == FORM_FLOAT && type->size < WORD)
		ir_move(ir, to, float_widen(ir, in_slot(to)));
}
