#include "template/format.h"

/* A conversion's width and precision, once those given through `*` are known. */
struct layout {
	int width; /* negative to align left */
	int precision;
};

const char *value_status_name(enum value_status status)
{
	static const char *const names[] = {
		[VALUE_OK] = "ok",
		[VALUE_NULL] = "null",
		[VALUE_UNREADABLE] = "unreadable",
		[VALUE_CUT] = "cut",
	};

	return names[status];
}

static int field_from(const struct value *value)
{
	const int32_t number = value->status == VALUE_OK ? (int32_t)value->bits : -1;

	if (number < -TEMPLATE_MAX_WIDTH)
		return -TEMPLATE_MAX_WIDTH;
	return number > TEMPLATE_MAX_WIDTH ? TEMPLATE_MAX_WIDTH : number;
}

static struct layout resolve_layout(const struct conversion *conversion, const struct value *value)
{
	struct layout layout = { conversion->width, conversion->precision };

	if (conversion->precision == FIELD_FROM_ARGUMENT)
		layout.precision = field_from(--value);
	if (conversion->width == FIELD_FROM_ARGUMENT)
		layout.width = field_from(--value);
	else if (conversion->width == FIELD_ABSENT)
		layout.width = 0;
	if (layout.width > 0 && strchr(conversion->flags, '-'))
		layout.width = -layout.width;
	return layout;
}

static void add_padded(struct buffer *out, int width, const char *text, size_t length,
		       const char *mark)
{
	const size_t start = out->length, total = length + strlen(mark);

	if (width > 0 && (size_t)width > total)
		buffer_fill(out, ' ', width - total);
	buffer_add(out, text, length);
	buffer_add_string(out, mark);
	if (width < 0)
		buffer_pad(out, start, -width);
}

static void add_string(struct buffer *out, struct layout layout, const struct value *value)
{
	static const char null_text[] = "(null)";
	const size_t limit = layout.precision < 0 ? SIZE_MAX : (size_t)layout.precision;

	/* glibc shows all of "(null)" or none of it. */
	if (value->status == VALUE_NULL)
		add_padded(out, layout.width, "", 0, limit >= strlen(null_text) ? null_text : "");
	else
		add_padded(out, layout.width, value->text,
			   value->length < limit ? value->length : limit,
			   value->status == VALUE_CUT ? "..." : "");
}

/* For all other conversions. The format has only flags and letters that the parser accepted. */
static void add_with_printf(struct buffer *out, const struct conversion *conversion,
			    struct layout layout, uint8_t kind, const struct value *value)
{
	const bool is_long = kind_is_integer(kind) && conversion->letter != 'c';
	char format[sizeof(conversion->flags) + sizeof("%*.*lld")] = "%";
	char *end = stpcpy(stpcpy(format + 1, conversion->flags), is_long ? "*.*ll" : "*.*");

	*end = conversion->letter;
	if (is_long)
		buffer_printf(out, format, layout.width, layout.precision, (long long)value->bits);
	else if (kind_class(kind) == CLASS_FLOAT)
		buffer_printf(out, format, layout.width, layout.precision, value->real);
	else if (kind_class(kind) == CLASS_POINTER)
		buffer_printf(out, format, layout.width, layout.precision, (void *)value->bits);
	else
		buffer_printf(out, format, layout.width, layout.precision, (int)value->bits);
}

static void add_conversion(struct buffer *out, const struct conversion *conversion, uint8_t kind,
			   const struct value *recorded)
{
	const struct layout layout = resolve_layout(conversion, recorded);
	const bool is_plain = !conversion->flags[0] && !layout.width && layout.precision < 0;
	const char letter = conversion->letter;
	struct value value = *recorded;

	if (kind_is_integer(kind))
		value.bits = integer_extend(value.bits, conversion->size,
					    kind_class(kind) == CLASS_SIGNED);
	if (value.status == VALUE_UNREADABLE)
		add_padded(out, layout.width, "", 0, "(unreadable)");
	else if (is_plain && letter == 's' && value.status == VALUE_OK)
		buffer_add(out, value.text, value.length);
	else if (letter == 's')
		add_string(out, layout, &value);
	else if (is_plain && letter == 'd')
		buffer_add_signed(out, (int64_t)value.bits);
	else if (is_plain && letter == 'u')
		buffer_add_decimal(out, value.bits, 0);
	else if (is_plain && letter == 'x')
		buffer_add_hex(out, value.bits, 0);
	else
		add_with_printf(out, conversion, layout, kind, &value);
}

/* Between conversions, every % is the first of a pair. */
static void add_literal(struct buffer *out, const char *text, const char *end)
{
	if (end - text == 1) {
		buffer_add_char(out, *text);
		return;
	}
	for (const char *percent; (percent = memchr(text, '%', end - text)); text = percent + 2)
		buffer_add(out, text, percent + 1 - text);
	buffer_add(out, text, end - text);
}

void template_format(const struct parsed_template *parsed, const struct value *values,
		     struct buffer *out)
{
	const char *literal = parsed->text;

	for (size_t i = 0; i < parsed->conversion_count; i++) {
		const struct conversion *conversion = &parsed->conversions[i];

		add_literal(out, literal, parsed->text + conversion->start);
		literal = parsed->text + conversion->end;
		if (values)
			add_conversion(out, conversion, parsed->kinds[conversion->argument],
				       &values[conversion->argument]);
		else
			buffer_add_string(out, "???");
	}
	add_literal(out, literal, literal + strlen(literal));
}
