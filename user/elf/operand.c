#include "elf/operand.h"

#include <elf.h>
#include <stdlib.h>

#include "elf/operand_arm64.h"
#include "elf/operand_x86.h"
#include "util/memory.h"
#include "util/text.h"

#define WORD_SIZE 8

/* Reads a prefix such as -4@ or 8f@. Without one, the operand is a whole word. */
static char *parse_size(char *text, struct operand *operand)
{
	char *end;
	const long size = strtol(text, &end, 10);
	const bool is_float = *end == 'f';

	operand->size = WORD_SIZE;
	if (end == text || end[is_float] != '@')
		return text;
	if (size < -WORD_SIZE || size > WORD_SIZE || __builtin_popcountl(labs(size)) != 1 ||
	    (is_float && labs(size) < (long)sizeof(float)))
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
