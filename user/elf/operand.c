#include "elf/operand.h"

#include <ctype.h>
#include <elf.h>
#include <stdlib.h>

#include "elf/operand_syntax.h"
#include "util/memory.h"
#include "util/text.h"

static bool evaluate_term(const char *term, const struct operand_context *context, uint64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)*term))
		return *term && context->find_symbol(context->symbols, term, value);
	*value = strtoull(term, &end, 0);
	return !*end;
}

bool operand_evaluate(const char *text, const struct operand_context *context, int64_t *sum,
		      bool *has_symbol)
{
	uint64_t total = 0;

	*has_symbol = false;
	while (*text) {
		const bool negative = *text == '-';
		const char *start = text + (negative || *text == '+');
		const bool is_symbol = !isdigit((unsigned char)*start);
		char *term = string_slice(start, strcspn(start, "+-"));
		uint64_t value = 0;
		const bool known = evaluate_term(term, context, &value);

		text = start + strlen(term);
		free(term);
		if (!known || (is_symbol && (negative || *has_symbol)))
			return false;
		*has_symbol |= is_symbol;
		total += negative ? -value : value;
	}
	*sum = (int64_t)total;
	return true;
}

bool operand_split(char *text, char **fields, size_t count)
{
	char *const end = text + strlen(text);

	for (size_t i = 0; i < count; i++)
		fields[i] = text ? text_trim(strsep(&text, ",")) : end;
	return !text;
}

void operand_limit_size(struct operand *operand, uint8_t register_size)
{
	if (operand->size > register_size)
		operand->size = register_size;
}

/* Reads a prefix such as -4@ or 8f@. Without one, the operand is a whole word. */
static char *parse_size(char *text, struct operand *operand)
{
	char *end;
	const long size = strtol(text, &end, 10);
	const bool is_float = *end == 'f';

	operand->size = 8;
	if (end == text || end[is_float] != '@')
		return text;
	if (size < -8 || size > 8 || __builtin_popcountl(labs(size)) != 1 ||
	    (is_float && labs(size) < 4))
		return NULL;
	operand->size = labs(size);
	operand->is_signed = size < 0 && !is_float;
	operand->is_float = is_float;
	return end + is_float + 1;
}

static struct operand parse_one(char *text, const struct operand_context *context)
{
	struct operand operand = { .base = REGISTER_NONE, .index = REGISTER_NONE };
	char *place = parse_size(text, &operand);

	if (!place || !*place ||
	    !(context->machine == EM_X86_64 ? operand_parse_x86
					    : operand_parse_arm64)(place, context, &operand))
		operand.form = OPERAND_UNREADABLE;
	return operand;
}

static bool has_size(const char *text)
{
	const size_t length = strspn(text, "-0123456789f");

	return length && text[length] == '@';
}

/*
 * An operand can have spaces in it, as [sp, 112] and QWORD PTR [rax] do. So it runs to the next
 * size prefix or, in an old note that has none, to a space outside brackets.
 */
static size_t operand_length(const char *text)
{
	const bool is_sized = has_size(text);
	bool bracketed = false;
	size_t length = 0;

	for (; text[length]; length++) {
		if (text[length] == ' ' && (is_sized ? has_size(text + length + 1) : !bracketed))
			break;
		if (strchr("([", text[length]))
			bracketed = true;
		else if (strchr(")]", text[length]))
			bracketed = false;
	}
	return length;
}

size_t operands_parse(const char *text, const struct operand_context *context,
		      struct operand operands[MAX_OPERANDS])
{
	size_t count = 0;

	for (text += strspn(text, " "); *text && count < MAX_OPERANDS; text += strspn(text, " ")) {
		char *one = string_slice(text, operand_length(text));

		text += strlen(one);
		operands[count++] = parse_one(text_trim(one), context);
		free(one);
	}
	return count;
}
