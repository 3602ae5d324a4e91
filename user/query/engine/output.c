#include "query/engine/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "capture/capture.h"
#include "os/clock.h"
#include "records/record.h"
#include "symbolize/symbols.h"
#include "util/json.h"
#include "util/text.h"

#define PRINTF_STACK_INDENT 8
#define MAP_STACK_INDENT 4

static void add_text(struct buffer *out, const char *text, size_t length, enum value_style style)
{
	size_t start = 0;

	for (size_t i = 0; style == STYLE_LINES && i < length; i++) {
		if (text[i] != '\n' && text[i] != '\t')
			continue;
		text_escape(out, text + start, i - start);
		buffer_add_char(out, text[i]);
		start = i + 1;
	}
	if (style == STYLE_RAW)
		buffer_add(out, text, length);
	else if (length)
		text_escape(out, text + start, length - start);
}

static void add_bytes(struct buffer *out, const struct type *type, const char *value, char variant)
{
	for (uint64_t i = 0; i < word_at(value) && WORD + i < type->size; i++) {
		const unsigned char byte = value[WORD + i];

		if (variant == 'h')
			buffer_printf(out, "%s%02x", i ? " " : "", byte);
		else if (!variant && byte >= ' ' && byte <= '~')
			buffer_add_char(out, (char)byte);
		else
			buffer_printf(out, "\\x%02x", byte);
	}
}

static void add_symbol(struct query_output *output, struct buffer *out, const char *value)
{
	const uint64_t address = word_at(value + WORD);
	char *name = symbolize_address(&output->address_spaces, (pid_t)word_at(value),
				       LATEST_MAPPINGS, address)
			     .name;

	if (name)
		text_escape_string(out, name);
	else
		buffer_printf(out, "0x%" PRIx64, address);
	free(name);
}

/*
 * A call that never returns can be its function's last instruction. A signal's return has no call.
 */
static struct symbolized symbolize_frame(struct query_output *output, pid_t pid, uint64_t address,
					 bool is_return)
{
	struct symbolized found = symbolize_address(&output->address_spaces, pid, LATEST_MAPPINGS,
						    address - is_return);

	found.offset += is_return;
	return found.name || !is_return ? found : symbolize_frame(output, pid, address, false);
}

static void add_stack(struct query_output *output, struct buffer *out, const struct type *type,
		      const char *value, unsigned int indent)
{
	buffer_add_char(out, '\n');
	for (uint32_t at = WORD; at < type->size && word_at(value + at); at += WORD) {
		const uint64_t address = word_at(value + at);
		struct symbolized found;

		if (type->style == STACK_RAW) {
			buffer_printf(out, "%" PRIx64 "\n", address);
			continue;
		}
		found = symbolize_frame(output, (pid_t)word_at(value), address, at > WORD);
		if (type->style == STACK_PERF)
			buffer_printf(out, "\t%" PRIx64 " ", address);
		else
			buffer_fill(out, ' ', indent);
		text_escape_string(out, found.name ? found.name : "");
		buffer_printf(out, found.name ? "+%" PRIu64 : "0x%" PRIx64,
			      found.name ? found.offset : address);
		if (type->style == STACK_PERF) {
			buffer_add_string(out, " (");
			text_escape_string(out, found.path ? found.path : "[unknown]");
			buffer_add_char(out, ')');
		}
		buffer_add_char(out, '\n');
		free(found.name);
	}
}

/* strftime's, and %f for microseconds. */
static void add_time(const struct query_output *output, struct buffer *out, const char *format,
		     uint64_t nanoseconds)
{
	const uint64_t wall = nanoseconds + (uint64_t)output->wall_offset;
	const time_t seconds = (time_t)(wall / SECOND);
	const size_t room = 32 * strlen(format) + 64;
	struct buffer plain = { 0 };
	struct tm local = { 0 };
	char *end;

	for (const char *next = format; *next; next += next[0] == '%' && next[1] ? 2 : 1) {
		if (next[0] == '%' && next[1] == 'f')
			buffer_add_decimal(&plain, wall % SECOND / MICROSECOND, 6);
		else
			buffer_add(&plain, next, next[0] == '%' && next[1] ? 2 : 1);
	}
	localtime_r(&seconds, &local);
	end = buffer_reserve(out, room);
	out->length += strftime(end, room, buffer_string(&plain), &local);
	buffer_free(&plain);
}

static void add_string(struct buffer *out, const struct type *type, const char *bytes,
		       enum value_style style)
{
	struct value value = { .text = bytes, .length = strnlen(bytes, type->size) };
	char demangled[STRING_MAX_LENGTH];

	if (type->is_mangled && value.length < type->size)
		value_demangle(&value, demangled);
	add_text(out, value.text, value.length, style);
}

static void add_template(const struct query_output *output, struct buffer *out,
			 const struct type *type, const char *value, enum value_style style)
{
	const uint32_t room = output->script->string_length + WORD, number = word_at(value);
	char demangled[TEMPLATE_MAX_ARGUMENTS][STRING_MAX_LENGTH];
	struct value values[TEMPLATE_MAX_ARGUMENTS];
	char names[TEMPLATE_MAX_ARGUMENTS][24];
	struct buffer text = { 0 };
	const struct site *site;
	uint32_t at = WORD;

	if (!number || number > output->catalog->sites.count)
		return;
	site = output->catalog->sites.items[number - 1];
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		const bool is_string = kind_class(site->arguments[i].kind) == CLASS_STRING;
		const uint32_t size = WORD + (is_string ? room : 0);

		if (at + size > type->size ||
		    (word_at(value) & input_unreadable_bit(INPUT_DECLARED + i)))
			values[i] = (struct value){ VALUE_UNREADABLE, .text = "" };
		else if (is_string)
			values[i] = (struct value){ word_at(value + at), .text = value + at + WORD,
						    .length = strnlen(value + at + WORD, room) };
		else
			values[i] = (struct value){ .bits = word_at(value + at), .text = "" };
		if (site->arguments[i].demangle && !output->script->is_replay &&
		    values[i].status == VALUE_OK)
			value_demangle(&values[i], demangled[i]);
		if (site->arguments[i].value_names && values[i].status == VALUE_OK)
			value_set_name(&values[i], site->arguments[i].value_names, names[i],
				       sizeof(names[i]));
		at += size;
	}
	template_format(&site->parsed, values, &text);
	add_text(out, buffer_string(&text), text.length, style);
	buffer_free(&text);
}

static double real_at(const char *value)
{
	double real;

	memcpy(&real, value, sizeof(real));
	return real;
}

static void add_real(struct buffer *out, const struct type *type, const char *value, bool is_json)
{
	struct buffer text = { 0 };
	size_t quote;

	if (type->size < WORD)
		json_float(&(struct json){ &text }, NULL, (float)real_at(value));
	else
		json_double(&(struct json){ &text }, NULL, real_at(value));
	quote = !is_json && *buffer_string(&text) == '"';
	buffer_add(out, text.data + quote, text.length - 2 * quote);
	buffer_free(&text);
}

/* Gives a member of a struct or an array the form that a value of its type has, in `word`. */
static const char *member_value(const struct type *whole, const struct field *field,
				const char *value, uint64_t *word)
{
	const struct type *type = field->type;
	const unsigned int bits = field->bit_width ? field->bit_width : 8 * type->size;
	float single;

	value += field->offset;
	if (whole->form == FORM_TUPLE || !type_is_word(type))
		return value;
	*word = 0;
	memcpy(word, value, type->size);
	memcpy(&single, word, sizeof(single));
	*word = *word >> field->bit_offset << (64 - bits);
	*word = opcode_evaluate(type->is_signed ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT, *word,
				64 - bits);
	if (type->form == FORM_FLOAT && type->size < WORD)
		memcpy(word, &(double){ single }, WORD);
	return (const char *)word;
}

static void add_integer(struct buffer *out, const struct type *type, uint64_t value, bool by_name)
{
	const char *name = !by_name        ? NULL
			   : type->is_bool ? value ? "true" : "false"
					   : type_name_value(type, value);

	if (name)
		buffer_add_string(out, name);
	else if (type->is_signed)
		buffer_add_signed(out, (int64_t)value);
	else
		buffer_add_decimal(out, value, 1);
}

/* It can come from a traced file's DWARF. */
static void add_member_name(struct buffer *out, const char *name, bool as_json)
{
	if (as_json) {
		json_string(&(struct json){ out }, NULL, name);
	} else {
		buffer_add_char(out, '.');
		text_escape_string(out, name);
	}
	buffer_add_string(out, as_json ? ": " : " = ");
}

/* With no `out`, as JSON. */
static void add_members(struct query_output *output, struct buffer *out, const struct type *type,
			const char *value, enum value_style style)
{
	const bool is_struct =
		type->form == FORM_STRUCT || (type->form == FORM_TUPLE && type->fields->name);
	const bool is_list = type->form == FORM_ARRAY || (!out && !is_struct);
	const bool is_tight = !out && output->script->follows_0_27;
	struct buffer *to = out ? out : &output->text;

	buffer_add_string(to, is_list ? "[" : !is_struct ? "(" : is_tight ? "{" : "{ ");
	for (uint32_t i = 0; i < type->count; i++) {
		const struct field field =
			type->form == FORM_ARRAY
				? (struct field){ NULL, type->element, i * type->element->size }
				: type->fields[i];
		uint64_t word;
		const char *member = member_value(type, &field, value, &word);

		buffer_add_string(to, !i ? "" : is_list ? "," : ", ");
		if (is_struct)
			add_member_name(to, field.name ?: "", !out);
		if (out)
			output_add_value(output, out, field.type, member, style);
		else
			output_add_json(output, field.type, member);
	}
	buffer_add_string(to, is_list ? "]" : !is_struct ? ")" : is_tight ? "}" : " }");
}

void output_add_value(struct query_output *output, struct buffer *out, const struct type *type,
		      const char *value, enum value_style style)
{
	struct buffer text = { 0 };

	switch (type->form) {
	case FORM_INTEGER:
	case FORM_POINTER:
		if (output_shows_hex(output, type))
			buffer_printf(out, "0x%" PRIx64, word_at(value));
		else
			add_integer(out, type, word_at(value), type_prints_name(type));
		break;
	case FORM_CODE:
		type->decode(&text, value);
		add_text(out, text.data, text.length, style);
		buffer_free(&text);
		break;
	case FORM_FLOAT:
		add_real(out, type, value, false);
		break;
	case FORM_STRING:
		add_string(out, type, value, style);
		break;
	case FORM_BUFFER:
		add_bytes(out, type, value, 0);
		break;
	case FORM_STACK:
		add_stack(output, out, type, value,
			  output->script->follows_0_27 ? PRINTF_STACK_INDENT : MAP_STACK_INDENT);
		break;
	case FORM_SYMBOL:
		add_symbol(output, out, value);
		break;
	case FORM_TIME:
		add_time(output, out, output->script->time_formats.items[word_at(value + WORD)],
			 word_at(value));
		break;
	case FORM_TEXT:
		add_template(output, out, type, value, style);
		break;
	default:
		add_members(output, out, type, value, style);
	}
}

void output_add_quoted(struct query_output *output, const struct buffer *text)
{
	json_bytes(&(struct json){ &output->text }, NULL, text->data ? text->data : "",
		   text->length);
}

void output_add_json(struct query_output *output, const struct type *type, const char *value)
{
	struct buffer text = { 0 };

	if (type_is_number(type)) {
		add_integer(&output->text, type, word_at(value), type->is_bool);
	} else if (type->form == FORM_FLOAT) {
		add_real(&output->text, type, value, true);
	} else if (type->form == FORM_TUPLE || type->form == FORM_STRUCT ||
		   type->form == FORM_ARRAY) {
		add_members(output, NULL, type, value, STYLE_RAW);
	} else {
		output_add_value(output, &text, type, value, STYLE_RAW);
		output_add_quoted(output, &text);
		buffer_free(&text);
	}
}

void output_start_json(struct query_output *output, const char *type)
{
	buffer_printf(&output->text, "{\"type\": \"%s\", \"data\": ", type);
}

static void add_number(struct buffer *out, const struct format_piece *piece, const char *value)
{
	const uint64_t number = integer_extend(word_at(value), piece->size,
					       piece->letter == 'd' || piece->letter == 'i');
	char format[16];

	snprintf(format, sizeof(format), "%%%s*.*%s%c", piece->flags,
		 piece->kind == PIECE_FLOAT ? "" : "j", piece->letter);
	if (piece->kind == PIECE_FLOAT)
		buffer_printf(out, format, piece->width, piece->precision, real_at(value));
	else
		buffer_printf(out, format, piece->width, piece->precision, (uintmax_t)number);
}

static void add_conversion(struct query_output *output, struct buffer *out,
			   const struct format_piece *piece, const struct type *type,
			   const char *value, enum value_style style)
{
	struct buffer raw = { 0 }, text = { 0 };
	size_t padding;

	if (piece->letter == 'c')
		buffer_add_char(&raw, *value);
	else if (piece->letter == 'p')
		buffer_printf(&raw, word_at(value) ? "0x%" PRIx64 : "(nil)", word_at(value));
	else if (piece->kind == PIECE_BYTES)
		add_bytes(&raw, type, value, piece->variant);
	else if (type->form == FORM_INTEGER)
		add_integer(&raw, type, word_at(value), true);
	else if (type->form == FORM_STACK)
		add_stack(output, &raw, type, value, PRINTF_STACK_INDENT);
	else
		output_add_value(output, &raw, type, value, STYLE_RAW);
	/* Before it is escaped, as the cut may fall inside a character. */
	if (piece->kind != PIECE_INTEGER && raw.length > (size_t)piece->precision)
		raw.length = piece->precision;
	add_text(&text, raw.data, raw.length, style);
	padding = text.length < piece->width ? piece->width - text.length : 0;
	buffer_fill(out, ' ', strchr(piece->flags, '-') ? 0 : padding);
	buffer_add(out, text.data, text.length);
	buffer_fill(out, ' ', strchr(piece->flags, '-') ? padding : 0);
	buffer_free(&raw);
	buffer_free(&text);
}

static enum value_style style_of(const struct query_output *output, const struct action *action,
				 uint32_t argument)
{
	return output->as_json || (action->literals >> argument & 1) ? STYLE_RAW : STYLE_LINES;
}

void output_add_piece(struct query_output *output, struct buffer *out,
		      const struct format_piece *piece, const struct field *field,
		      const char *values, enum value_style style)
{
	if (piece->kind == PIECE_TEXT)
		buffer_add(out, piece->text, piece->length);
	else if ((piece->kind == PIECE_INTEGER || piece->kind == PIECE_FLOAT) &&
		 !strchr("cp", piece->letter))
		add_number(out, piece, values + field->offset);
	else
		add_conversion(output, out, piece, field->type, values + field->offset, style);
}

void output_add_formatted(struct query_output *output, struct buffer *out,
			  const struct action *action, const char *values, bool is_raw)
{
	struct format_piece piece;
	uint32_t index = 0;

	for (const char *rest = action->format; *rest; index += piece.kind != PIECE_TEXT) {
		rest = format_next_piece(rest, &piece);
		output_add_piece(output, out, &piece, &action->arguments->fields[index], values,
				 is_raw ? STYLE_RAW : style_of(output, action, index));
	}
}

/* As JSON it is one string, in a line of this type. */
static void add_message(struct query_output *output, const char *type, struct buffer *text)
{
	if (output->as_json) {
		output_start_json(output, type);
		output_add_quoted(output, text);
		buffer_add_string(&output->text, "}\n");
	}
	buffer_free(text);
}

void output_printf(struct query_output *output, const struct action *action, const char *values)
{
	struct buffer text = { 0 };

	output_add_formatted(output, output->as_json ? &text : &output->text, action, values,
			     false);
	add_message(output, "printf", &text);
}

void output_foreign_text(struct query_output *output, const char *type, struct buffer *text)
{
	if (!output->as_json)
		add_text(&output->text, text->data, text->length, STYLE_LINES);
	add_message(output, type, text);
}

void output_time(struct query_output *output, const char *format, uint64_t nanoseconds)
{
	struct buffer text = { 0 };

	add_time(output, output->as_json ? &text : &output->text, format, nanoseconds);
	add_message(output, "time", &text);
}

void output_print(struct query_output *output, const struct action *action, const char *value)
{
	const struct type *type = action->arguments->fields->type;

	if (output->as_json) {
		output_start_json(output, "value");
		output_add_json(output, type, value);
		buffer_add_char(&output->text, '}');
	} else {
		output_add_value(output, &output->text, type, value, style_of(output, action, 0));
	}
	buffer_add_char(&output->text, '\n');
}
