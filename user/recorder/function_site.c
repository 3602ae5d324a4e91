#include "recorder/function_site.h"

#include "elf/demangle.h"
#include "options/methods.h"

/* One argument is left for the stack pointer. */
#define MAX_SHOWN (TEMPLATE_MAX_ARGUMENTS - 1)
#define MAX_NAME_LENGTH 64

struct drafting {
	const struct function_type *type;
	struct buffer text;
	struct argument arguments[MAX_SHOWN];
	struct operand operands[TEMPLATE_MAX_ARGUMENTS + 1]; /* the last may be the guard's */
	size_t count;
};

static void add_literal(struct buffer *text, const char *literal, size_t most)
{
	for (const char *next = literal; *next && next < literal + most; next++)
		buffer_fill(text, *next, *next == '%' ? 2 : 1);
}

/* Adds its conversion to the text, and returns its kind. */
static uint8_t add_conversion(struct drafting *drafting, const struct parameter *parameter)
{
	const struct source_type *type = &drafting->type->types[parameter->type];
	const bool is_string = type->kind == KIND_POINTER &&
			       drafting->type->types[type->target].kind == KIND_CHAR &&
			       !strchr(drafting->type->strings + parameter->spelling, '&');
	const bool is_signed =
		type->kind == KIND_SIGNED || (type->kind == KIND_CHAR && HOST_MACHINE == EM_X86_64);

	if (type->kind == KIND_POINTER) {
		buffer_add_string(&drafting->text, is_string ? "\"%s\"" : "%p");
		return (is_string ? CLASS_STRING : CLASS_POINTER) + type->size;
	}
	if (type->kind == KIND_FLOAT) {
		buffer_add_string(&drafting->text, type->size == sizeof(float) ? "%.9g" : "%.17g");
		return CLASS_FLOAT + type->size;
	}
	if (type->value_names)
		buffer_add_string(&drafting->text, "%s");
	else
		buffer_printf(&drafting->text, "%%%s%c", type->size == sizeof(uint64_t) ? "l" : "",
			      is_signed ? 'd' : 'u');
	return (type->kind == KIND_BOOL && type->size == 1 ? CLASS_BOOL
		: is_signed                                ? CLASS_SIGNED
							   : CLASS_UNSIGNED) +
	       type->size;
}

/* A value that is not recorded keeps its place, as a null string that the template hides. */
static void add_value(struct drafting *drafting, const char *name,
		      const struct parameter *parameter, const char *obstacle)
{
	const struct source_type *type = &drafting->type->types[parameter->type];
	struct argument *argument = &drafting->arguments[drafting->count];
	struct operand *operand = &drafting->operands[drafting->count];

	*argument = (struct argument){ string_copy(name), CLASS_STRING + sizeof(void *),
				       drafting->count++ };
	*operand = operand_in_register(REGISTER_NONE);
	obstacle = obstacle ?: parameter_obstacle(parameter);
	if (type_kind_is_compound(type->kind) || type->kind == KIND_VOID) {
		buffer_add_string(&drafting->text, "{...}%.0s");
	} else if (obstacle || parameter->place == PLACE_INDIRECT) {
		buffer_printf(&drafting->text, "<%s>%%.0s", obstacle ?: "in no known place");
	} else {
		argument->kind = add_conversion(drafting, parameter);
		if (type->value_names && kind_is_integer(argument->kind))
			argument->value_names =
				string_copy(drafting->type->strings + type->value_names);
		*operand = parameter->words[0];
		operand->size = type->size;
		operand->is_signed = kind_class(argument->kind) == CLASS_SIGNED;
	}
}

static void add_arguments(struct drafting *drafting, const struct function_probe *entry)
{
	const struct prototype *prototype = drafting->type->prototype;

	buffer_add_char(&drafting->text, '(');
	for (size_t i = 0; i < prototype->parameter_count && i < MAX_SHOWN; i++) {
		const struct parameter *parameter = &prototype->parameters[i];
		char *name =
			parameter->name
				? string_slice(drafting->type->strings + parameter->name,
					       strnlen(drafting->type->strings + parameter->name,
						       MAX_NAME_LENGTH))
				: string_format("arg%zu", i);

		buffer_add_string(&drafting->text, i ? ", " : "");
		add_literal(&drafting->text, name, MAX_NAME_LENGTH);
		buffer_add_char(&drafting->text, '=');
		add_value(drafting, name, parameter,
			  entry->has_lost_arguments ? "overwritten" : NULL);
		free(name);
	}
	if (prototype->takes_more || prototype->parameter_count > MAX_SHOWN)
		buffer_add_string(&drafting->text, drafting->count ? ", ..." : "...");
	buffer_add_char(&drafting->text, ')');
}

/* After a tail call, the result is yet to be worked out. */
static void add_result(struct drafting *drafting, const struct function_probe *exit)
{
	const struct prototype *prototype = drafting->type->prototype;

	if (drafting->type->types[prototype->result.type].kind == KIND_VOID)
		return;
	buffer_add_string(&drafting->text, " returned ");
	if (!exit->is_return) {
		buffer_add_string(&drafting->text, "<by a tail call>");
		return;
	}
	add_value(drafting, "retval", &prototype->result, NULL);
	if (prototype->may_lack_result)
		buffer_add_string(&drafting->text, " (unless optimised out)");
}

struct site_draft function_site_draft(const char *name, const struct function_probe *probe,
				      const struct function_type *type)
{
	struct drafting drafting = { type };
	struct site_draft draft = {
		.component = string_copy(FUNCTION_COMPONENT),
		.name = string_format("%s%s", name, probe->is_exit ? "__exit" : "__entry"),
		.id = -1,
		.tracepoint = { .type = probe->is_exit ? TYPE_EXIT : TYPE_ENTRY,
				.level = DEFAULT_LEVEL,
				.is_function = true },
		.site = { .address = probe->address,
			  .guard = memory_copy(&probe->guard, sizeof(probe->guard)),
			  .shows_arguments = type != NULL },
	};

	add_literal(&drafting.text, name, MAX_FUNCTION_NAME);
	if (type && type->prototype && probe->is_exit)
		add_result(&drafting, probe);
	else if (type && type->prototype && !probe->guard.loops)
		add_arguments(&drafting, probe);
	site_draft_set_template(&draft, buffer_string(&drafting.text));
	for (size_t i = 0; i < draft.site.argument_count; i++)
		draft.site.arguments[i] = drafting.arguments[i];
	site_draft_add_stack_pointer(&draft);
	drafting.operands[drafting.count++] = operand_in_register(REGISTER_STACK_POINTER);
	if (draft.site.argument_count == GUARD_OPERAND && probe->operand.form != OPERAND_UNREADABLE)
		drafting.operands[drafting.count++] = probe->operand;
	draft.site.operands =
		memory_copy(drafting.operands, drafting.count * sizeof(struct operand));
	draft.site.operand_count = drafting.count;
	vector_push(&draft.tracepoint.spans, string_copy(name));
	return draft;
}
