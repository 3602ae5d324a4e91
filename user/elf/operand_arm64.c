#include "elf/operand_arm64.h"

#include "elf/operand_syntax.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/text.h"

#define MAX_INDEX_SHIFT 4

static bool find_register(const char *text, uint8_t *number)
{
	int64_t parsed;

	if (strcmp(text, "sp") == 0 || strcmp(text, "wsp") == 0)
		*number = REGISTER_ARM64_SP;
	else if (strcmp(text, "xzr") == 0 || strcmp(text, "wzr") == 0)
		*number = REGISTER_NONE;
	else if ((*text == 'x' || *text == 'w') &&
		 number_parse(text + 1, 0, REGISTER_ARM64_LAST_GENERAL, &parsed))
		*number = parsed;
	else
		return false;
	return true;
}

static char *without_hash(char *text)
{
	return text + (*text == '#');
}

static bool parse_constant(char *text, const struct operand_context *context,
			   struct operand *operand)
{
	bool has_symbol;

	/* A name here is a floating-point register, which BPF programs cannot see. */
	text = without_hash(text);
	return strspn(text, "-0123456789") &&
	       operand_evaluate(text, context, &operand->displacement, &has_symbol) && !has_symbol;
}

/* lsl 2, sxtw, uxtw #3 and so on. */
static bool parse_extension(char *text, struct operand *operand)
{
	const char *name = strsep(&text, " ");
	int64_t shift = 0;

	if (text && !number_parse(without_hash(text_trim(text)), 0, MAX_INDEX_SHIFT, &shift))
		return false;
	operand->index_shift = shift;
	if (strcmp(name, "sxtw") == 0)
		operand->index_width = INDEX_SIGNED_32;
	else if (strcmp(name, "uxtw") == 0)
		operand->index_width = INDEX_UNSIGNED_32;
	else
		return !*name || strcmp(name, "lsl") == 0 || strcmp(name, "sxtx") == 0;
	return true;
}

/* The base holds the symbol's page, so the symbol alone gives the address. */
static bool parse_symbol(const char *text, const struct operand_context *context,
			 struct operand *operand)
{
	bool has_symbol;

	if (!operand_evaluate(text, context, &operand->displacement, &has_symbol))
		return false;
	operand->base = REGISTER_ARM64_PC;
	operand->displacement = (int64_t)(operand->displacement - context->site_address);
	return has_symbol;
}

bool operand_parse_arm64(char *text, const struct operand_context *context, struct operand *operand)
{
	static const char low_bits[] = ":lo12:";
	char *fields[3];

	operand->form = *text == '[' ? OPERAND_MEMORY : OPERAND_VALUE;
	if (*text == 'w')
		operand_limit_size(operand, sizeof(uint32_t));
	if (*text != '[')
		return find_register(text, &operand->base) ||
		       parse_constant(text, context, operand);
	if (!text_ends_with(text, "]"))
		return false;
	text[strlen(text) - 1] = '\0';
	if (!operand_split(text + 1, fields, ARRAY_SIZE(fields)) ||
	    !find_register(fields[0], &operand->base))
		return false;
	if (find_register(fields[1], &operand->index))
		return parse_extension(fields[2], operand);
	if (*fields[2])
		return false;
	if (text_starts_with(without_hash(fields[1]), low_bits))
		return parse_symbol(without_hash(fields[1]) + strlen(low_bits), context, operand);
	return !*fields[1] || parse_constant(fields[1], context, operand);
}
