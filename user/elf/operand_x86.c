/* AT&T syntax: %reg, $constant, and displacement(base,index,scale) with any part left out. */
#include "base/memory.h"
#include "base/text.h"
#include "elf/operand_syntax.h"

enum {
	NAME_64,
	NAME_32,
	NAME_16,
	NAME_LOW_8,
	NAME_HIGH_8,
	NAME_COUNT
};

/* In the order of struct pt_regs. */
static const char *const register_names[][NAME_COUNT] = {
	{ "r15", "r15d", "r15w", "r15b" },    { "r14", "r14d", "r14w", "r14b" },
	{ "r13", "r13d", "r13w", "r13b" },    { "r12", "r12d", "r12w", "r12b" },
	{ "rbp", "ebp", "bp", "bpl" },        { "rbx", "ebx", "bx", "bl", "bh" },
	{ "r11", "r11d", "r11w", "r11b" },    { "r10", "r10d", "r10w", "r10b" },
	{ "r9", "r9d", "r9w", "r9b" },        { "r8", "r8d", "r8w", "r8b" },
	{ "rax", "eax", "ax", "al", "ah" },   { "rcx", "ecx", "cx", "cl", "ch" },
	{ "rdx", "edx", "dx", "dl", "dh" },   { "rsi", "esi", "si", "sil" },
	{ "rdi", "edi", "di", "dil" },        [REGISTER_X86_IP] = { "rip" },
	[19] = { "rsp", "esp", "sp", "spl" },
};

/* Returns which of the register's names it is, or -1. */
static int find_register(const char *text, uint8_t *number)
{
	for (size_t i = 0; i < ARRAY_SIZE(register_names) && *text == '%'; i++) {
		for (int name = 0; name < NAME_COUNT && register_names[i][name]; name++) {
			if (strcmp(text + 1, register_names[i][name]) == 0) {
				*number = i;
				return name;
			}
		}
	}
	return -1;
}

static bool parse_address_registers(char *text, struct operand *operand)
{
	static const char scales[] = "1248";
	char *fields[3];

	if (!text_ends_with(text, ")"))
		return false;
	text[strlen(text) - 1] = '\0';
	if (!operand_split(text, fields, ARRAY_SIZE(fields)) ||
	    (*fields[0] && find_register(fields[0], &operand->base) != NAME_64) ||
	    (*fields[1] && find_register(fields[1], &operand->index) != NAME_64))
		return false;
	if (!*fields[2])
		return true;
	if (fields[2][1] || !strchr(scales, *fields[2]))
		return false;
	operand->index_shift = strchr(scales, *fields[2]) - scales;
	return true;
}

bool operand_parse_x86(char *text, const struct operand_context *context, struct operand *operand)
{
	char *registers = strchr(text, '(');
	bool has_symbol;

	operand->form = *text == '%' || *text == '$' ? OPERAND_VALUE : OPERAND_MEMORY;
	if (*text == '%') {
		const int name = find_register(text, &operand->base);

		operand->base_shift = name == NAME_HIGH_8 ? 8 : 0;
		return name >= 0;
	}
	if (registers) {
		*registers++ = '\0';
		if (*text == '$' || !parse_address_registers(registers, operand))
			return false;
	}
	if (!operand_evaluate(text + (*text == '$'), context, &operand->displacement, &has_symbol))
		return false;
	/* Without %rip, a symbol can only be in code that loads at its own address. */
	if (operand->base != REGISTER_X86_IP)
		return true;
	operand->displacement = (int64_t)(operand->displacement - context->site_address);
	return has_symbol;
}
