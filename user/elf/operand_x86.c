#include "elf/operand_x86.h"

#include <ctype.h>
#include <stdlib.h>

#include "elf/operand_syntax.h"
#include "util/memory.h"
#include "util/text.h"

enum {
	NAME_64,
	NAME_32,
	NAME_16,
	NAME_LOW_8,
	NAME_HIGH_8,
	NAME_COUNT
};

static const char *const register_names[][NAME_COUNT] = {
	[REGISTER_X86_R15] = { "r15", "r15d", "r15w", "r15b" },
	[REGISTER_X86_R14] = { "r14", "r14d", "r14w", "r14b" },
	[REGISTER_X86_R13] = { "r13", "r13d", "r13w", "r13b" },
	[REGISTER_X86_R12] = { "r12", "r12d", "r12w", "r12b" },
	[REGISTER_X86_BP] = { "rbp", "ebp", "bp", "bpl" },
	[REGISTER_X86_BX] = { "rbx", "ebx", "bx", "bl", "bh" },
	[REGISTER_X86_R11] = { "r11", "r11d", "r11w", "r11b" },
	[REGISTER_X86_R10] = { "r10", "r10d", "r10w", "r10b" },
	[REGISTER_X86_R9] = { "r9", "r9d", "r9w", "r9b" },
	[REGISTER_X86_R8] = { "r8", "r8d", "r8w", "r8b" },
	[REGISTER_X86_AX] = { "rax", "eax", "ax", "al", "ah" },
	[REGISTER_X86_CX] = { "rcx", "ecx", "cx", "cl", "ch" },
	[REGISTER_X86_DX] = { "rdx", "edx", "dx", "dl", "dh" },
	[REGISTER_X86_SI] = { "rsi", "esi", "si", "sil" },
	[REGISTER_X86_DI] = { "rdi", "edi", "di", "dil" },
	[REGISTER_X86_IP] = { "rip" },
	[REGISTER_X86_SP] = { "rsp", "esp", "sp", "spl" },
};

/* Returns which of the register's names it is, or -1. */
static int find_bare_register(const char *text, uint8_t *number)
{
	for (size_t i = 0; i < ARRAY_SIZE(register_names); i++) {
		for (int name = 0; name < NAME_COUNT && register_names[i][name]; name++) {
			if (strcmp(text, register_names[i][name]) == 0) {
				*number = i;
				return name;
			}
		}
	}
	return -1;
}

static int find_register(const char *text, uint8_t *number)
{
	return *text == '%' ? find_bare_register(text + 1, number) : -1;
}

static bool parse_register(const char *text, struct operand *operand)
{
	static const uint8_t sizes[NAME_COUNT] = { 8, 4, 2, 1, 1 };
	const int name = find_bare_register(text, &operand->base);

	if (name < 0)
		return false;
	operand->form = OPERAND_VALUE;
	operand->base_shift = name == NAME_HIGH_8 ? 8 : 0;
	operand_limit_size(operand, sizes[name]);
	return true;
}

static bool parse_scale(const char *text, struct operand *operand)
{
	static const char scales[] = "1248";

	if (strlen(text) != 1 || !strchr(scales, *text))
		return false;
	operand->index_shift = strchr(scales, *text) - scales;
	return true;
}

static bool parse_displacement(const char *text, const struct operand_context *context,
			       struct operand *operand)
{
	bool has_symbol;

	if (!operand_evaluate(text, context, &operand->displacement, &has_symbol))
		return false;
	/* Without %rip, a symbol can only be in code that loads at its own address. */
	if (operand->base != REGISTER_X86_IP)
		return true;
	operand->displacement = (int64_t)(operand->displacement - context->site_address);
	return has_symbol;
}

static bool parse_address_registers(char *text, struct operand *operand)
{
	char *fields[3];

	if (!text_ends_with(text, ")"))
		return false;
	text[strlen(text) - 1] = '\0';
	return operand_split(text, fields, ARRAY_SIZE(fields)) &&
	       (!*fields[0] || find_register(fields[0], &operand->base) == NAME_64) &&
	       (!*fields[1] || find_register(fields[1], &operand->index) == NAME_64) &&
	       (!*fields[2] || parse_scale(fields[2], operand));
}

/* Takes a term such as rdi, rsi*4 or 4*rsi. */
static bool parse_intel_register(char *term, struct operand *operand)
{
	char *name = strsep(&term, "*");

	if (!term && operand->base == REGISTER_NONE)
		return find_bare_register(name, &operand->base) == NAME_64;
	if (operand->index != REGISTER_NONE)
		return false;
	if (term && isdigit((unsigned char)*name))
		return parse_scale(name, operand) &&
		       find_bare_register(term, &operand->index) == NAME_64;
	return (!term || parse_scale(term, operand)) &&
	       find_bare_register(name, &operand->index) == NAME_64;
}

/* The brackets only add, so it is one sum. What is not a register goes to the displacement. */
static bool parse_intel_address(const char *text, const struct operand_context *context,
				struct operand *operand)
{
	static const char separators[] = "+-[] ";
	struct buffer displacement = { 0 };
	bool is_valid = strchr(text, '[') ? text_ends_with(text, "]") : *text != '\0';

	while (is_valid && *text) {
		const size_t gap = strspn(text, separators);
		const bool negative = memchr(text, '-', gap);
		char *term = string_slice(text + gap, strcspn(text + gap, separators));
		uint8_t unused;

		text += gap + strlen(term);
		if (strchr(term, '*') || find_bare_register(term, &unused) >= 0)
			is_valid = !negative && parse_intel_register(term, operand);
		else if (*term)
			buffer_printf(&displacement, "%c%s", negative ? '-' : '+', term);
		free(term);
	}
	is_valid = is_valid && parse_displacement(buffer_string(&displacement), context, operand);
	buffer_free(&displacement);
	return is_valid;
}

bool operand_parse_x86(char *text, const struct operand_context *context, struct operand *operand)
{
	static const char pointer[] = " PTR ", offset[] = "OFFSET FLAT:", segment[] = "fs:";
	char *address = strcasestr(text, pointer);
	char *registers = strchr(text, '(');

	if (parse_register(text + (*text == '%'), operand))
		return true;
	if (*text == '$' || text_starts_with(text, offset)) {
		text += *text == '$' ? 1 : strlen(offset);
		operand->form = OPERAND_VALUE;
		return *text && parse_displacement(text, context, operand);
	}
	operand->form = OPERAND_MEMORY;
	if (address)
		text = address + strlen(pointer);
	operand->is_thread_local = text_starts_with(text + (*text == '%'), segment);
	if (operand->is_thread_local)
		text = strchr(text, ':') + 1;
	if (address || strchr(text, '['))
		return parse_intel_address(text, context, operand);
	if (registers) {
		*registers++ = '\0';
		return parse_address_registers(registers, operand) &&
		       parse_displacement(text, context, operand);
	}
	if (!parse_displacement(text, context, operand))
		return false;
	/* In Intel syntax a constant is a bare number, as an address is in AT&T syntax. */
	if (!operand->is_thread_local && !text[strspn(text, "-0123456789")] &&
	    operand->displacement < LOWEST_ADDRESS)
		operand->form = OPERAND_VALUE;
	return true;
}
