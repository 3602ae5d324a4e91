#include "elf/operand_syntax.h"

#include <ctype.h>
#include <stdlib.h>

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
