/* Both ends of getting a site's arguments: what the program is told, and what its answer means. */
#include "capture/captured.h"
#include "elf/demangle.h"

_Static_assert((int)STRING_NULL == VALUE_NULL && (int)STRING_UNREADABLE == VALUE_UNREADABLE &&
		       (int)STRING_CUT == VALUE_CUT,
	       "a string's status is stored as it comes");
_Static_assert(WIRE_MAX_ARGUMENTS == TEMPLATE_MAX_ARGUMENTS,
	       "a message has room for every argument");

#ifdef __x86_64__
#define PROGRAM_COUNTER REGISTER_X86_IP
#else
#define PROGRAM_COUNTER REGISTER_ARM64_PC
#endif

static const struct operand *operand_of(const struct site *site, size_t argument)
{
	static const struct operand missing = { .form = OPERAND_UNREADABLE, .size = 8 };
	const size_t index = site->arguments[argument].operand;

	return index < site->operand_count ? &site->operands[index] : &missing;
}

static struct fetch fetch_of_operand(const struct operand *operand)
{
	return (struct fetch){
		.displacement = operand->displacement,
		.precision = PRECISION_NONE,
		.flags = (operand->form == OPERAND_MEMORY ? FETCH_MEMORY : 0) |
			 (operand->form == OPERAND_UNREADABLE ? FETCH_UNREADABLE : 0) |
			 (operand->is_thread_local ? FETCH_THREAD_LOCAL : 0) |
			 (operand->index_width == INDEX_UNSIGNED_32 ? FETCH_INDEX_UNSIGNED_32 : 0) |
			 (operand->index_width == INDEX_SIGNED_32 ? FETCH_INDEX_SIGNED_32 : 0),
		.size = operand->size,
		.base = operand->base,
		.base_shift = operand->base_shift,
		.index = operand->index,
		.index_shift = operand->index_shift,
	};
}

static struct fetch fetch_of(const struct site *site, size_t index, const struct features *features)
{
	const struct operand *operand = operand_of(site, index);
	const struct argument *argument = &site->arguments[index];
	const struct conversion *conversion = template_conversion_of(&site->parsed, index);
	struct fetch fetch = fetch_of_operand(operand);

	if (operand->base == PROGRAM_COUNTER)
		fetch.displacement =
			(int64_t)((uint64_t)fetch.displacement - site_probe_skew(features, site));
	if (conversion && conversion->precision != FIELD_ABSENT &&
	    kind_class(argument->kind) == CLASS_STRING)
		fetch.precision = (int16_t)(conversion->precision == FIELD_FROM_ARGUMENT
						    ? PRECISION_FROM_ARGUMENT
						    : conversion->precision);
	fetch.follow_offset = argument->follow_offset;
	fetch.follow_size = argument_follow_size(argument);
	fetch.flags |= argument->follows ? FETCH_FOLLOW : 0;
	return fetch;
}

static uint8_t groups_of(const struct fetch *fetch)
{
	return (fetch->base == REGISTER_NONE ? 0 : 1 << fetch->base / REGISTER_GROUP_SIZE) |
	       (fetch->index == REGISTER_NONE ? 0 : 1 << fetch->index / REGISTER_GROUP_SIZE);
}

void site_config_fill(struct site_config *config, const struct site *site,
		      const struct features *features)
{
	*config = (struct site_config){ .argument_count = site->argument_count,
					.only_string = WIRE_MAX_ARGUMENTS };
	for (size_t i = 0; i < config->argument_count; i++) {
		const struct fetch fetch = fetch_of(site, i, features);

		config->fetches[i] = fetch;
		config->registers[i] = fetch.base;
		config->register_groups |= groups_of(&fetch);
		if (fetch.flags || fetch.displacement || fetch.base_shift ||
		    fetch.index != REGISTER_NONE)
			config->indirect |= 1 << i;
		if (kind_class(site->arguments[i].kind) == CLASS_STRING)
			config->strings |= 1 << i;
	}
	if (__builtin_popcount(config->strings) == 1 &&
	    config->fetches[__builtin_ctz(config->strings)].precision == PRECISION_NONE)
		config->only_string = __builtin_ctz(config->strings);
	if (site->guard)
		config->guard = *site->guard;
	if (site->guard && site->operand_count > GUARD_OPERAND) {
		config->fetches[GUARD_OPERAND] = fetch_of_operand(&site->operands[GUARD_OPERAND]);
		config->register_groups |= groups_of(&config->fetches[GUARD_OPERAND]);
		config->indirect |= 1 << GUARD_OPERAND;
	}
}

void value_demangle(struct value *value, char text[STRING_MAX_LENGTH])
{
	const size_t length = demangle_type(value->text, text, STRING_MAX_LENGTH);

	if (length) {
		value->text = text;
		value->length = length;
	}
}

static void take_string(struct cursor *strings, struct value *value)
{
	value->text = cursor_terminated(strings);
	value->length = strnlen(value->text, STRING_MAX_LENGTH);
	value->status = cursor_fixed(strings, 1) & VALUE_CUT;
	if (strings->failed)
		value->status = VALUE_UNREADABLE;
}

static void take_number(const struct site *site, size_t index, struct value *value)
{
	const struct operand *operand = operand_of(site, index);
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

struct packing site_packing(const struct site *site)
{
	struct packing packing = { site->argument_count, .has_only_integers = true };

	for (size_t i = 0; i < site->argument_count; i++) {
		const struct argument *argument = &site->arguments[i];
		const struct operand *operand = operand_of(site, i);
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

size_t site_payload_from_hit(const struct site *site, uint16_t unreadable, const char *body,
			     size_t size, char *payload)
{
	static char demangled[TEMPLATE_MAX_ARGUMENTS][STRING_MAX_LENGTH];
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
