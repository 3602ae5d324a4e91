#include "template/template.h"

#include <string.h>

static const char too_many_arguments[] = "it takes more than 12 arguments";

bool kind_is_valid(uint8_t kind)
{
	return kind_name(kind) != NULL;
}

const char *kind_name(uint8_t kind)
{
	static const char *const names[UINT8_MAX + 1] = {
		[CLASS_SIGNED + 1] = "int8",     [CLASS_SIGNED + 2] = "int16",
		[CLASS_SIGNED + 4] = "int32",    [CLASS_SIGNED + 8] = "int64",
		[CLASS_UNSIGNED + 1] = "uint8",  [CLASS_UNSIGNED + 2] = "uint16",
		[CLASS_UNSIGNED + 4] = "uint32", [CLASS_UNSIGNED + 8] = "uint64",
		[CLASS_FLOAT + 4] = "float",     [CLASS_FLOAT + 8] = "double",
		[CLASS_POINTER + 8] = "pointer", [CLASS_BOOL + 1] = "bool",
		[CLASS_STRING + 8] = "string",
	};

	return names[kind];
}

static const char *take_argument(struct parsed_template *parsed, uint8_t kind)
{
	if (parsed->argument_count == TEMPLATE_MAX_ARGUMENTS)
		return too_many_arguments;
	parsed->kinds[parsed->argument_count++] = kind;
	return NULL;
}

static void parse_flags(const char **next, struct conversion *conversion)
{
	for (; **next && strchr("-+ #0'I", **next); ++*next) {
		if (!strchr(conversion->flags, **next))
			conversion->flags[strlen(conversion->flags)] = **next;
	}
}

/* A width or a precision. Leaves `field` alone if there is none. */
static const char *parse_field(struct parsed_template *parsed, const char **next, int16_t *field)
{
	const bool from_argument = **next == '*';
	const char *digits = *next + from_argument;
	const size_t digit_count = strspn(digits, "0123456789");
	int number = 0;

	if (digit_count && digits[digit_count] == '$')
		return "numbered arguments such as %1$d are not supported";
	if (from_argument) {
		++*next;
		*field = FIELD_FROM_ARGUMENT;
		return take_argument(parsed, CLASS_SIGNED + sizeof(int));
	}
	for (size_t i = 0; i < digit_count; i++) {
		number = number * 10 + digits[i] - '0';
		if (number > TEMPLATE_MAX_WIDTH)
			return "a width or precision is over 4096";
		*field = (int16_t)number;
	}
	*next += digit_count;
	return NULL;
}

/* Returns the size that the length modifier names. */
static uint8_t parse_length(const char **next)
{
	const char letter = **next;
	const bool doubled = (letter == 'h' || letter == 'l') && (*next)[1] == letter;

	if (!letter || !strchr("hlqjzZt", letter))
		return sizeof(int);
	*next += 1 + doubled;
	return letter != 'h' ? sizeof(long) : doubled ? sizeof(char) : sizeof(short);
}

static const char *parse_letter(struct parsed_template *parsed, const struct conversion *conversion)
{
	const uint8_t passed_size = conversion->size == sizeof(long) ? sizeof(long) : sizeof(int);
	const char letter = conversion->letter;

	if (!letter)
		return "it ends inside a conversion (write %% for a percent sign)";
	if (strchr("di", letter))
		return take_argument(parsed, CLASS_SIGNED + passed_size);
	if (strchr("uoxXbB", letter))
		return take_argument(parsed, CLASS_UNSIGNED + passed_size);
	if (strchr("fFeEgGaA", letter) && conversion->size >= sizeof(int))
		return take_argument(parsed, CLASS_FLOAT + sizeof(double));
	if (strchr("csp", letter) && conversion->size == sizeof(int))
		return take_argument(parsed, letter == 'c'   ? CLASS_SIGNED + sizeof(int)
					     : letter == 's' ? CLASS_STRING + sizeof(char *)
							     : CLASS_POINTER + sizeof(void *));
	if (strchr("csCS", letter))
		return "wide characters (%ls, %lc) are not supported";
	if (letter == 'n')
		return "%n is not supported";
	if (letter == 'm')
		return "%m is not supported (pass errno to %d)";
	if (letter == 'L')
		return "%L is not supported (cast to double, or use %ll)";
	return "it has an unknown conversion (write %% for a percent sign)";
}

static const char *parse_conversion(struct parsed_template *parsed, const char **next)
{
	struct conversion conversion = {
		.start = *next - parsed->text,
		.width = FIELD_ABSENT,
		.precision = FIELD_ABSENT,
	};
	const char *problem;

	++*next;
	parse_flags(next, &conversion);
	problem = parse_field(parsed, next, &conversion.width);
	if (!problem && **next == '.') {
		++*next;
		conversion.precision = 0;
		problem = parse_field(parsed, next, &conversion.precision);
	}
	if (problem)
		return problem;
	conversion.size = parse_length(next);
	conversion.letter = **next;
	conversion.argument = parsed->argument_count;
	problem = parse_letter(parsed, &conversion);
	if (problem)
		return problem;
	conversion.end = ++*next - parsed->text;
	parsed->conversions[parsed->conversion_count++] = conversion;
	return NULL;
}

const char *template_parse(struct parsed_template *parsed, const char *text)
{
	const char *problem = NULL;

	*parsed = (struct parsed_template){ .text = text };
	if (strnlen(text, TEMPLATE_MAX_LENGTH + 1) > TEMPLATE_MAX_LENGTH)
		return "it is over 4096 bytes long";
	while (!problem && (text = strchr(text, '%'))) {
		if (text[1] == '%')
			text += 2;
		else
			problem = parse_conversion(parsed, &text);
	}
	return problem;
}

bool template_accepts(const struct parsed_template *parsed, size_t argument, uint8_t kind)
{
	const uint8_t wanted = parsed->kinds[argument];

	if (kind_is_integer(wanted))
		return kind_is_integer(kind) &&
		       (kind_size(kind) == sizeof(long)) == (kind_size(wanted) == sizeof(long));
	if (kind_class(wanted) == CLASS_FLOAT)
		return kind_class(kind) == CLASS_FLOAT;
	return kind_class(kind) == CLASS_POINTER || kind_class(kind) == CLASS_STRING;
}

const struct conversion *template_conversion_of(const struct parsed_template *parsed,
						size_t argument)
{
	for (size_t i = 0; i < parsed->conversion_count; i++) {
		if (parsed->conversions[i].argument == argument)
			return &parsed->conversions[i];
	}
	return NULL;
}
