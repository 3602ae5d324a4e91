#include "query/parse/type_name.h"

#include <ctype.h>

#define MAX_STRUCT_SIZE (1 << 28)
#define MAX_STRUCT_DEPTH 32

static const char c_words[] = " const volatile signed unsigned char short int long ";
static const char other_words[] = " struct union enum void float double ";
/* These may be included, as the types that they declare are built in. */
static const char known_headers[] =
	" <stdint.h> <stdbool.h> <stddef.h> <inttypes.h> <sys/types.h> <linux/types.h> ";

static const struct {
	uint8_t size;
	bool is_signed;
	const char *names;
} integers[] = {
	{ 1, true, " int8 int8_t s8 __s8 " },
	{ 1, false, " uint8 uint8_t u8 __u8 bool _Bool " },
	{ 2, true, " int16 int16_t s16 __s16 " },
	{ 2, false, " uint16 uint16_t u16 __u16 " },
	{ 4, true, " int32 int32_t s32 __s32 pid_t " },
	{ 4, false, " uint32 uint32_t u32 __u32 uid_t gid_t " },
	{ 8, true, " int64 int64_t s64 __s64 ssize_t off_t intptr_t ptrdiff_t time_t " },
	{ 8, false, " uint64 uint64_t u64 __u64 size_t uintptr_t " },
};

/* An array of these is a string. */
static const struct type type_char = { FORM_INTEGER, 1, 1, .is_signed = true };

static size_t find_integer(const char *name)
{
	size_t i = 0;

	while (i < ARRAY_SIZE(integers) && !words_contain(integers[i].names, name))
		i++;
	return i;
}

bool parser_sees_type(const struct parser *parser)
{
	return parser_sees_one_of(parser, c_words) || parser_sees_one_of(parser, other_words) ||
	       (parser->token.kind == TOKEN_NAME &&
		find_integer(parser->token.text) < ARRAY_SIZE(integers));
}

static void skip_qualifiers(struct parser *parser)
{
	while (parser_sees_one_of(parser, " const volatile "))
		parser_advance(parser);
}

/* Stops at the number, because what follows a #define cannot be read as a token. */
static uint64_t see_constant(struct parser *parser)
{
	const bool is_negative = parser_takes(parser, "-");

	vector_for_each(constant, &parser->constants) {
		if (parser_sees(parser, constant->name))
			return is_negative ? -constant->value : constant->value;
	}
	if (parser->token.kind != TOKEN_INTEGER)
		parser_fail_expecting(parser, "a plain number");
	return is_negative ? -parser->token.number : parser->token.number;
}

static uint64_t parse_constant(struct parser *parser)
{
	const uint64_t value = see_constant(parser);

	parser_advance(parser);
	return value;
}

static void check_size(struct parser *parser, uint64_t size, unsigned int depth)
{
	if (size > MAX_STRUCT_SIZE || depth > MAX_STRUCT_DEPTH)
		source_fail(
			parser->source, parser->previous,
			"this type is over 256 MiB or nested over %d deep; declare only the part that you read",
			MAX_STRUCT_DEPTH);
}

static const struct type *parse_pointers(struct parser *parser, const struct type *type)
{
	for (skip_qualifiers(parser); parser_takes(parser, "*"); skip_qualifiers(parser))
		type = type_pointer(parser->source, type);
	return type;
}

static const struct type *parse_dimensions(struct parser *parser, const struct type *element)
{
	struct type *array;
	uint64_t count;

	if (!parser_takes(parser, "["))
		return element;
	parser_descend(parser);
	count = parser_sees(parser, "]") ? 0 : parse_constant(parser);
	parser_expect(parser, "]");
	element = parse_dimensions(parser, element);
	parser->nesting--;
	check_size(parser, count, element->depth);
	check_size(parser, count * element->size, element->depth);
	if (element == &type_char)
		return type_new(parser->source, FORM_STRING, count);
	array = type_new(parser->source, FORM_ARRAY, count * element->size);
	array->element = element;
	array->count = count;
	array->alignment = element->alignment;
	array->depth = element->depth + 1;
	return array;
}

struct layout {
	struct type *type;
	struct field *fields;
	uint64_t next_bit;
	uint64_t size;
	uint32_t count;
	uint32_t alignment;
	bool is_union;
};

static uint64_t round_up(uint64_t number, uint64_t unit)
{
	return (number + unit - 1) / unit * unit;
}

/* As the System V ABIs have it: a bit field never straddles a unit of its own type. */
static void place_field(struct parser *parser, struct layout *layout, struct field field)
{
	const uint64_t unit = UINT64_C(8) * field.type->alignment;
	uint64_t bit = layout->is_union ? 0 : layout->next_bit;

	if (!unit)
		source_fail(parser->source, parser->previous,
			    "this field's type has no size; define it first, or use a pointer");
	if (!field.bit_width || bit % unit + field.bit_width > unit)
		bit = round_up(bit, unit);
	field.offset = bit / unit * unit / 8;
	field.bit_offset = bit % unit;
	layout->next_bit =
		bit + (field.bit_width ? field.bit_width : UINT64_C(8) * field.type->size);
	if (layout->size < round_up(layout->next_bit, 8) / 8)
		layout->size = round_up(layout->next_bit, 8) / 8;
	if (layout->alignment < field.type->alignment)
		layout->alignment = field.type->alignment;
	if (layout->type->depth <= field.type->depth)
		layout->type->depth = field.type->depth + 1;
	check_size(parser, layout->size, layout->type->depth);
	/* The array is full whenever the count is a power of two. */
	if (!(layout->count & (layout->count - 1))) {
		struct field *grown =
			source_allocate(parser->source, (size_t)2 * layout->count, sizeof(field));

		if (layout->fields)
			memcpy(grown, layout->fields, layout->count * sizeof(field));
		layout->fields = grown;
	}
	layout->fields[layout->count++] = field;
}

static const struct type *parse_base_type(struct parser *parser);

static void parse_fields(struct parser *parser, struct layout *layout)
{
	const struct type *base = parse_base_type(parser);

	do {
		struct field field = { .type = parse_pointers(parser, base) };

		if (field.type->form != FORM_STRUCT || !parser_sees(parser, ";"))
			field.name = parser_take_name(parser, "a field's name");
		field.type = parse_dimensions(parser, field.type);
		if (parser_takes(parser, ":")) {
			const uint64_t width = parse_constant(parser);

			if (field.type->form != FORM_INTEGER || !width ||
			    width > UINT64_C(8) * field.type->size)
				source_fail(
					parser->source, parser->previous,
					"this width does not suit the field's type; correct one of them");
			field.bit_width = width;
		}
		place_field(parser, layout, field);
	} while (parser_takes(parser, ","));
	if (!parser_sees(parser, "}"))
		parser_expect(parser, ";");
}

static struct type *find_struct(struct parser *parser, const char *name)
{
	struct type *type;

	vector_for_each(known, &parser->structs) {
		if (name && strcmp((*known)->name, name) == 0)
			return *known;
	}
	type = type_new(parser->source, FORM_STRUCT, 0);
	type->name = name ? name : "(anonymous)";
	vector_push(&parser->structs, type);
	return type;
}

static const char *take_tag(struct parser *parser)
{
	if (parser_sees(parser, "__attribute__"))
		source_fail(parser->source, parser->token.at,
			    "`__attribute__` is not supported; read packed fields through casts");
	return parser_sees(parser, "{") ? NULL : parser_take_name(parser, "a name");
}

/* Starts at the opening brace. This and parse_enumerators stop at the closing one. */
static void parse_struct_body(struct parser *parser, struct type *type, bool is_union)
{
	struct layout layout = { type, .alignment = 1, .is_union = is_union };
	const struct location tag = parser->previous;

	parser_descend(parser);
	parser_expect(parser, "{");
	while (!parser_sees(parser, "}"))
		parse_fields(parser, &layout);
	parser->nesting--;
	/* Checked after the body, as the other definition may be nested in it. */
	if (type->alignment)
		source_fail(parser->source, tag, "struct %s is defined twice; remove one",
			    type->name);
	type->fields = layout.fields;
	type->count = layout.count;
	type->alignment = layout.alignment;
	type->size = round_up(layout.size, layout.alignment);
}

static void parse_enumerators(struct parser *parser)
{
	parser_expect(parser, "{");
	for (uint64_t value = 0; !parser_sees(parser, "}"); value++) {
		const char *name = parser_take_name(parser, "a name");

		if (parser_takes(parser, "="))
			value = parse_constant(parser);
		vector_push(&parser->constants, (struct named_constant){ name, value });
		if (!parser_sees(parser, "}"))
			parser_expect(parser, ",");
	}
}

/* Starts at `struct`, `union` or `enum`. Returns whether there was a body. */
static bool parse_tagged(struct parser *parser, const struct type **type)
{
	const bool is_union = parser_sees(parser, "union"), is_enum = parser_sees(parser, "enum");
	struct type *made;
	const char *tag;

	parser_advance(parser);
	tag = take_tag(parser);
	*type = made = is_enum ? type_integer(parser->source, 4, false) : find_struct(parser, tag);
	if (!parser_sees(parser, "{"))
		return false;
	if (is_enum)
		parse_enumerators(parser);
	else
		parse_struct_body(parser, made, is_union);
	return true;
}

static const struct type *parse_c_integer(struct parser *parser)
{
	bool is_signed = true;
	uint32_t size = 4;

	for (; parser_sees_one_of(parser, c_words); parser_advance(parser)) {
		is_signed &= !parser_sees(parser, "unsigned");
		size = parser_sees(parser, "char")    ? 1
		       : parser_sees(parser, "short") ? 2
		       : parser_sees(parser, "long")  ? 8
						      : size;
	}
	return size == 1 && is_signed ? &type_char : type_integer(parser->source, size, is_signed);
}

static const struct type *parse_base_type(struct parser *parser)
{
	const struct type *type;
	size_t index;

	skip_qualifiers(parser);
	if (!parser_sees_type(parser))
		parser_fail_expecting(parser, "a type such as int, uint64_t or struct NAME");
	if (parser_sees_one_of(parser, c_words))
		return parse_c_integer(parser);
	if (parser_sees_one_of(parser, " struct union enum ")) {
		if (parse_tagged(parser, &type))
			parser_advance(parser);
		return type;
	}
	index = find_integer(parser->token.text);
	if (index < ARRAY_SIZE(integers))
		type = type_integer(parser->source, integers[index].size,
				    integers[index].is_signed);
	else if (parser_sees(parser, "void"))
		type = &type_none;
	else
		type = type_new(parser->source, FORM_FLOAT, parser_sees(parser, "float") ? 4 : 8);
	parser_advance(parser);
	return type;
}

const struct type *parse_type(struct parser *parser)
{
	const struct type *type = parse_pointers(parser, parse_base_type(parser));

	/* Only as a field is an array of char a string. */
	if (type == &type_char && parser_sees(parser, "["))
		type = type_integer(parser->source, 1, true);
	return parse_dimensions(parser, type);
}

static uint32_t parse_directive(struct parser *parser)
{
	const char *text = parser->source->text;
	const uint32_t start = parser->token.at.offset;
	const struct location line = { start, strcspn(text + start, "\n") };
	struct named_constant constant;

	parser_advance(parser);
	if (parser_sees(parser, "include")) {
		const char *header =
			text + lexer_skip_blanks(parser->source, location_end(parser->token.at));
		const size_t length = strcspn(header, " \t\r\n");

		if (!words_contain(known_headers,
				   source_keep(parser->source, string_slice(header, length))))
			source_fail(
				parser->source, line,
				"`#include` is not supported for this header; put the structs that you need in the script");
		return header + length - text;
	}
	if (!parser_takes(parser, "define"))
		source_fail(parser->source, line,
			    "this `#` line is not supported; a comment starts with //");
	constant.name = parser_take_name(parser, "a name");
	constant.value = see_constant(parser);
	vector_push(&parser->constants, constant);
	return location_end(parser->token.at);
}

uint32_t parse_definition(struct parser *parser, uint32_t offset)
{
	const char *text = parser->source->text;
	const struct type *type;

	if (text[offset] == ';')
		return offset + 1;
	if (!strchr("#_", text[offset]) && !isalpha((unsigned char)text[offset]))
		return offset;
	parser->token = lexer_read(parser->source, offset, false);
	if (parser_sees(parser, "#"))
		return parse_directive(parser);
	if (parser_sees(parser, "__attribute__"))
		take_tag(parser);
	if (!parser_sees_one_of(parser, " struct union enum "))
		return offset;
	if (!parse_tagged(parser, &type) && !parser_sees(parser, ";"))
		parser_fail_expecting(parser, "`{`");
	return parser->token.at.offset + 1;
}
