#include "query/returns.h"

#include <unistd.h>

#include "elf/function.h"

static bool is_plain_return(const struct elf_file *elf, uint64_t address)
{
	uint32_t bytes = 0;
	uint64_t offset;

	if (!elf_file_offset(elf, address, 1, PF_X, &offset) ||
	    pread(elf->fd, &bytes, sizeof(bytes), (off_t)offset) <= 0)
		return false;
	/* ret, and on x86-64 also rep ret. */
	return HOST_MACHINE == EM_X86_64 ? (uint8_t)bytes == 0xc3 || (uint16_t)bytes == 0xc3f3
					 : bytes == 0xd65f03c0;
}

bool function_find_returns(struct code_file *code, const struct symbol *function,
			   address_vector *returns)
{
	function_probe_vector places = { 0 };
	bool only_returns = !function_find_probes(code, function, &places);

	vector_for_each(place, &places) {
		if (!place->is_exit)
			continue;
		only_returns &= is_plain_return(&code->elf, place->address);
		vector_push(returns, place->address);
	}
	vector_free(&places);
	return only_returns;
}
