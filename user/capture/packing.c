#include "capture/packing.h"

#include "capture/site_config.h"
#include "trace/type_names.h"

#define STRING_STATUS_MASK 3

_Static_assert((int)STRING_NULL == VALUE_NULL && (int)STRING_UNREADABLE == VALUE_UNREADABLE &&
		       (int)STRING_CUT == VALUE_CUT,
	       "a string's status is stored as it comes");

struct packing packing_for_site(const struct site *site)
{
	struct packing packing = { site->argument_count, .has_only_integers = true };

	for (size_t i = 0; i < site->argument_count; i++) {
		const struct argument *argument = &site->arguments[i];
		const struct operand *operand = site_argument_operand(site, i);
		const enum argument_class class = kind_class(argument->kind);

		if (argument->follows || argument->demangle ||
		    (class == CLASS_FLOAT && operand->size != sizeof(double)))
			packing.count = 0;
		packing.has_only_integers &= class != CLASS_STRING && class != CLASS_FLOAT;
		packing.arguments[i].size = operand->size;
		packing.arguments[i].is_signed = operand->is_signed;
		packing.arguments[i].step = class == CLASS_STRING   ? PACK_STRING
					    : class == CLASS_FLOAT  ? PACK_DOUBLE
					    : class == CLASS_SIGNED ? PACK_SIGNED
								    : PACK_UNSIGNED;
	}
	return packing;
}

char *packing_add_any(const struct packing *packing, const char *body, size_t size, char *end)
{
	const char *text = body + packing->count * sizeof(uint64_t);

	for (size_t i = 0; i < packing->count; i++) {
		if (packing->arguments[i].step == PACK_DOUBLE) {
			end = mempcpy(end, body + i * sizeof(uint64_t), sizeof(double));
		} else if (packing->arguments[i].step == PACK_STRING) {
			const size_t left = body + size - text, length = strnlen(text, left);

			if (length + STRING_END_SIZE > left || length > STRING_MAX_LENGTH ||
			    text[length + 1] != STRING_OK)
				return NULL;
			end = mempcpy(varint_store(end, length), text, length);
			text += length + STRING_END_SIZE;
		} else {
			end = packing_add_integer(packing, body, i, end);
		}
	}
	return end;
}

static void take_string(struct cursor *strings, struct value *value)
{
	value->text = cursor_terminated(strings);
	value->length = strnlen(value->text, STRING_MAX_LENGTH);
	value->status = cursor_fixed(strings, 1) & STRING_STATUS_MASK;
	if (strings->failed)
		value->status = VALUE_UNREADABLE;
}

static void take_number(const struct site *site, size_t index, struct value *value)
{
	const struct operand *operand = site_argument_operand(site, index);
	const uint8_t kind = site->arguments[index].kind;

	if (site->arguments[index].follows && kind_is_integer(kind))
		value->bits = integer_extend(value->bits, kind_size(kind),
					     kind_class(kind) == CLASS_SIGNED);
	if (operand->size == sizeof(value->bits) || site->arguments[index].follows)
		return;
	value->bits = integer_extend(value->bits, operand->size, operand->is_signed);
	if (kind_class(kind) == CLASS_FLOAT) {
		float narrow;

		memcpy(&narrow, &value->bits, sizeof(narrow));
		value->real = narrow;
	}
}

size_t packing_apply_general(const struct site *site, uint16_t unreadable, const char *body,
			     size_t size, char *payload)
{
	char demangled[TEMPLATE_MAX_ARGUMENTS][STRING_MAX_LENGTH];
	const size_t count = site->argument_count;
	struct cursor strings = cursor_over(body, size);
	struct value values[TEMPLATE_MAX_ARGUMENTS];

	cursor_take(&strings, count * sizeof(uint64_t));
	if (strings.failed)
		return 0;
	for (size_t i = 0; i < count; i++) {
		struct value *value = &values[i];

		if (kind_class(site->arguments[i].kind) == CLASS_STRING) {
			take_string(&strings, value);
			if (site->arguments[i].demangle && value->status == VALUE_OK)
				value_demangle(value, demangled[i]);
		} else {
			value->status = unreadable & (1 << i) ? VALUE_UNREADABLE : VALUE_OK;
			memcpy(&value->bits, body + i * sizeof(uint64_t), sizeof(uint64_t));
			take_number(site, i, value);
		}
	}
	return payload_pack(site, values, payload);
}
