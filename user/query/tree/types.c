#include "query/tree/types.h"

#include <sys/param.h>

const struct type type_none = { FORM_NONE };
const struct type type_int64 = { FORM_INTEGER, WORD, WORD, .is_signed = true };
const struct type type_uint64 = { FORM_INTEGER, WORD, WORD };
const struct type type_double = { FORM_FLOAT, WORD, WORD };
const struct type type_symbol = { FORM_SYMBOL, 2 * WORD, WORD };
const struct type type_time = { FORM_TIME, 2 * WORD, WORD };
const struct type type_bool = { FORM_INTEGER, 1, 1, .is_bool = true };
const struct type type_char = { FORM_INTEGER, 1, 1, .is_signed = true };

struct type *type_new(struct source *source, enum form form, uint32_t size)
{
	struct type *type = source_allocate(source, 1, sizeof(*type));

	*type = (struct type){ form, size, form == FORM_STRING ? 1 : size };
	return type;
}

struct type *type_integer(struct source *source, uint32_t size, bool is_signed)
{
	struct type *type = type_new(source, FORM_INTEGER, size);

	type->is_signed = is_signed;
	return type;
}

const struct type *type_pointer(struct source *source, const struct type *element)
{
	struct type *type = type_new(source, FORM_POINTER, WORD);

	type->element = element;
	return type;
}

const struct type *type_array(struct source *source, const struct type *element, uint32_t count)
{
	const struct type array = { FORM_ARRAY,         count * element->size,
				    element->alignment, .depth = element->depth + 1,
				    .element = element, .count = count };

	return element == &type_char ? type_new(source, FORM_STRING, count)
				     : type_copy(source, &array);
}

struct type *type_copy(struct source *source, const struct type *type)
{
	return source_keep(source, memory_copy(type, sizeof(*type)));
}

const struct type *type_in_space(struct source *source, const struct type *type,
				 enum pointer_space space)
{
	struct type *copy;

	if (type->space == space)
		return type;
	copy = type_copy(source, type);
	copy->space = space;
	return copy;
}

const char *type_name_value(const struct type *type, uint64_t value)
{
	for (size_t i = 0; type->enumeration && i < type->enumeration->count; i++) {
		if (type->enumeration->items[i].value == value)
			return type->enumeration->items[i].name;
	}
	return NULL;
}

const struct type *type_tuple(struct source *source, struct field *fields, uint32_t count)
{
	struct type *type = type_new(source, FORM_TUPLE, 0);

	type->fields = fields;
	type->count = count;
	for (uint32_t i = 0; i < count; i++) {
		fields[i].offset = type->size;
		type->size += type_storage(fields[i].type);
	}
	return type;
}

static uint32_t alignment_in_c(const struct type *type)
{
	uint32_t most = type->alignment && type->alignment < WORD ? type->alignment : WORD;

	for (uint32_t i = 0; type->form == FORM_TUPLE && i < type->count; i++) {
		const uint32_t own = alignment_in_c(type->fields[i].type);

		most = !i || own > most ? own : most;
	}
	return most;
}

uint32_t type_size_in_c(const struct type *type)
{
	uint32_t size = 0;

	if (type->form != FORM_TUPLE)
		return type->size;
	for (uint32_t i = 0; i < type->count; i++)
		size = roundup(size, alignment_in_c(type->fields[i].type)) +
		       type_size_in_c(type->fields[i].type);
	return roundup(size, alignment_in_c(type));
}

static const struct type *merge_tuples(struct source *source, const struct type *old,
				       const struct type *added)
{
	struct field *fields = source_allocate(source, old->count, sizeof(*fields));
	bool has_grown = false;

	for (uint32_t i = 0; i < old->count; i++) {
		fields[i].name = old->fields[i].name;
		fields[i].type = type_merge(source, old->fields[i].type, added->fields[i].type);
		if (!fields[i].type ||
		    strcmp(fields[i].name ?: "", added->fields[i].name ?: "") != 0)
			return NULL;
		has_grown |= fields[i].type != old->fields[i].type;
	}
	return has_grown ? type_tuple(source, fields, old->count) : old;
}

/* The result is plain, or ordinary text such as "i" would be demangled too. */
static const struct type *merge_mangled(struct source *source, const struct type *old,
					const struct type *added)
{
	const uint32_t size = added->size > old->size ? added->size : old->size;

	return !old->is_mangled && size == old->size ? old : type_new(source, FORM_STRING, size);
}

static const struct type *merge_numbers(struct source *source, const struct type *old,
					const struct type *added)
{
	const bool takes_added = old->form != added->form
					 ? added->form == FORM_POINTER
					 : added->size > old->size || old->is_bool > added->is_bool;

	return type_in_space(source, takes_added ? added : old, old->space ?: added->space);
}

const struct type *type_merge(struct source *source, const struct type *old,
			      const struct type *added)
{
	if (old == added)
		return old;
	if (type_is_number(old) && type_is_number(added))
		return merge_numbers(source, old, added);
	if (old->form != added->form || old->count != added->count || old->style != added->style ||
	    old->decode != added->decode ||
	    (old->form == FORM_STRUCT && old->fields != added->fields))
		return NULL;
	if (old->form == FORM_TUPLE)
		return merge_tuples(source, old, added);
	if (old->form == FORM_ARRAY)
		return old->size == added->size && type_merge(source, old->element, added->element)
			       ? old
			       : NULL;
	if (old->is_mangled != added->is_mangled)
		return merge_mangled(source, old, added);
	return added->size > old->size ? added : old;
}

bool type_find_field(const struct type *type, const char *name, struct field *found)
{
	for (uint32_t i = 0; i < type->count; i++) {
		const struct field *field = &type->fields[i];

		if (field->name && strcmp(field->name, name) == 0) {
			*found = *field;
			return true;
		}
		if (!field->name && field->type->form == FORM_STRUCT &&
		    type_find_field(field->type, name, found)) {
			found->offset += field->offset;
			return true;
		}
	}
	return false;
}

static void describe(struct buffer *out, const struct type *type)
{
	static const char *const names[] = {
		[FORM_NONE] = "nothing",       [FORM_FLOAT] = "float",   [FORM_POINTER] = "pointer",
		[FORM_STRING] = "string",      [FORM_BUFFER] = "buffer", [FORM_ARRAY] = "array",
		[FORM_STACK] = "stack",        [FORM_SYMBOL] = "symbol", [FORM_TIME] = "timestamp",
		[FORM_TEXT] = "template text",
	};

	if (type->form == FORM_CODE || type->is_bool) {
		buffer_add_string(out, type->is_bool ? "bool" : type->name);
	} else if (type->form == FORM_INTEGER) {
		buffer_printf(out, "%sint%u", type->is_signed ? "" : "u", 8 * type->size);
	} else if (type->form == FORM_STRUCT) {
		buffer_printf(out, "struct %s", type->name);
	} else if (type->form == FORM_TUPLE) {
		for (uint32_t i = 0; i < type->count; i++) {
			buffer_add_string(out, i ? ", " : "(");
			if (type->fields[i].name)
				buffer_printf(out, "%s = ", type->fields[i].name);
			describe(out, type->fields[i].type);
		}
		buffer_add_char(out, ')');
	} else {
		buffer_add_string(out, names[type->form]);
	}
}

const char *type_describe(struct source *source, const struct type *type)
{
	struct buffer out = { 0 };

	describe(&out, type);
	return source_keep(source, buffer_string(&out));
}
