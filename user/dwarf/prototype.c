#include "dwarf/prototype.h"

#define WORD_SIZE 8

static bool is_valid_word(const struct operand *word)
{
	return word->form < OPERAND_FORM_COUNT &&
	       (word->base <= REGISTER_STACK_POINTER || word->base == REGISTER_PROGRAM_COUNTER ||
		word->base == REGISTER_NONE);
}

static bool is_valid_parameter(const struct function_type *function,
			       const struct parameter *parameter, size_t strings_size)
{
	return parameter->name < strings_size && parameter->spelling < strings_size &&
	       parameter->type < function->prototype->type_count &&
	       parameter->place < PLACE_COUNT && is_valid_word(&parameter->words[0]) &&
	       is_valid_word(&parameter->words[1]);
}

/*
 * A type that held itself would never end, and a part outside its whole would be read from
 * elsewhere.
 */
static bool is_valid_type(const struct function_type *function, uint32_t index, size_t strings_size)
{
	const struct source_type *type = &function->types[index];
	const bool is_scalar = type->kind != KIND_VOID && !type_kind_is_compound(type->kind);

	if (type->kind >= TYPE_KIND_COUNT || type->name >= strings_size ||
	    type->value_names >= strings_size || type->target >= function->prototype->type_count ||
	    (is_scalar && (__builtin_popcount(type->size) != 1 || type->size > WORD_SIZE)))
		return false;
	if (type->kind == KIND_ARRAY)
		return type->target < index &&
		       (uint64_t)type->count * function->types[type->target].size == type->size;
	if (type->kind != KIND_STRUCT)
		return true;
	if ((uint64_t)type->first_member + type->count > function->prototype->member_count)
		return false;
	for (uint32_t i = 0; i < type->count; i++) {
		const struct source_member *member = &function->members[type->first_member + i];

		if (member->name >= strings_size || member->type >= index)
			return false;
	}
	return true;
}

/* The reply comes from a process that the file may have corrupted. */
static bool parse_reply(struct function_type *function)
{
	const struct buffer *reply = &function->bytes;
	const struct prototype *prototype = function->prototype = (void *)reply->data;
	size_t start, strings_size;
	bool is_valid;

	if (reply->length < sizeof(*prototype))
		return false;
	start = sizeof(*prototype) + prototype->type_count * sizeof(struct source_type) +
		prototype->member_count * sizeof(struct source_member);
	if (prototype->parameter_count > PROTOTYPE_MAX_PARAMETERS ||
	    prototype->type_count > PROTOTYPE_MAX_TYPES || start >= reply->length ||
	    reply->data[reply->length - 1])
		return false;
	function->types = (const void *)(prototype + 1);
	function->members = (const void *)(function->types + prototype->type_count);
	function->strings = reply->data + start;
	strings_size = reply->length - start;
	is_valid = is_valid_parameter(function, &prototype->result, strings_size);
	for (uint32_t i = 0; i < prototype->parameter_count; i++)
		is_valid &= is_valid_parameter(function, &prototype->parameters[i], strings_size);
	for (uint32_t i = 0; i < prototype->type_count; i++)
		is_valid &= is_valid_type(function, i, strings_size);
	return is_valid;
}

/* It keeps only the fields that have been checked. */
static void finish_word(struct operand *word, struct prototype_request request)
{
	const uint64_t shift = word->base == REGISTER_PROGRAM_COUNTER
				       ? request.probe - request.function->address
				       : 0;

	*word = operand_from(word->form, word->base, (int64_t)(word->displacement - shift));
}

/* A scalar that is on the stack can be read in one step. */
static void finish_parameter(const struct function_type *function, struct parameter *parameter,
			     struct prototype_request request)
{
	for (size_t i = 0; i < PARAMETER_MAX_WORDS; i++)
		finish_word(&parameter->words[i], request);
	if (parameter->place == PLACE_INDIRECT && parameter->words[0].form == OPERAND_VALUE &&
	    !type_kind_is_compound(function->types[parameter->type].kind)) {
		parameter->place = PLACE_WORDS;
		parameter->words[0].form = OPERAND_MEMORY;
	}
}

struct function_type code_file_function_type(struct code_file *code,
					     struct prototype_request request)
{
	struct function_type function = { 0 };

	if (code_file_has_dwarf(code))
		code_file_ask(code,
			      (struct dwarf_request){
				      DWARF_REQUEST_PROTOTYPE, .address = request.function->address,
				      .is_global = request.function->is_global,
				      .is_copy = request.is_copy,
				      .follows_pointers = request.follows_pointers },
			      &function.bytes);
	if (!parse_reply(&function)) {
		function_type_free(&function);
		return function;
	}
	finish_parameter(&function, &function.prototype->result, request);
	for (uint32_t i = 0; i < function.prototype->parameter_count; i++)
		finish_parameter(&function, &function.prototype->parameters[i], request);
	return function;
}

void function_type_free(struct function_type *function)
{
	buffer_free(&function->bytes);
	*function = (struct function_type){ 0 };
}

const char *parameter_obstacle(const struct parameter *parameter)
{
	static const char *const obstacles[PLACE_COUNT] = {
		[PLACE_UNKNOWN] = "in no known place",
		[PLACE_OPTIMISED_OUT] = "optimised out",
		[PLACE_FLOAT_REGISTER] = "in a floating-point register",
	};

	return obstacles[parameter->place];
}
