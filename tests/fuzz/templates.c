/* A template file, and the same bytes as operands for each architecture. */
#include <elf.h>

#include "catalog/descriptions.h"
#include "fuzz.h"

static bool find_symbol(void *symbols, const char *name, uint64_t *address)
{
	(void)symbols;
	*address = UINT64_MAX / strlen(name);
	return *name != 'u';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = string_slice((const char *)data, size);
	struct descriptions descriptions = { 0 };
	struct operand operands[MAX_OPERANDS];
	struct error error;

	if (descriptions_parse(&descriptions, "input", text, &error))
		require_plain_error(&error);
	descriptions_free(&descriptions);
	operands_parse(text, &(struct operand_context){ EM_X86_64, 4096, find_symbol }, operands);
	operands_parse(text, &(struct operand_context){ EM_AARCH64, 4096, find_symbol }, operands);
	free(text);
	return 0;
}
