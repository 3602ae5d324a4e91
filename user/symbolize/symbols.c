#include "symbolize/symbols.h"

#include "elf/demangle.h"

static int compare_addresses(const void *left, const void *right)
{
	return compare_numbers((*(const struct symbol *const *)left)->address,
			       (*(const struct symbol *const *)right)->address);
}

/* A symbol with no size names only its own address. A signal handler returns to such a one. */
static const struct symbol *find_unsized_function(struct mapped_file *file, uint64_t address)
{
	const struct symbol *const key = &(struct symbol){ .address = address }, *const * found;

	if (!file->has_sought_unsized) {
		vector_for_each(symbol, &elf_file_symbols(&file->code->elf)->symbols) {
			if (symbol->is_function && !symbol->size)
				vector_push(&file->unsized, symbol);
		}
		vector_sort(&file->unsized, compare_addresses);
		file->has_sought_unsized = true;
	}
	if (!file->unsized.count)
		return NULL;
	found = bsearch(&key, file->unsized.items, file->unsized.count, sizeof(key),
			compare_addresses);
	return found ? *found : NULL;
}

struct symbolized symbolize_address(struct address_spaces *address_spaces, pid_t pid, uint64_t time,
				    uint64_t address)
{
	const struct file_location location =
		address_spaces_find(address_spaces, pid, time, address);
	const struct symbol *function = NULL;
	uint64_t in_file = 0;

	if (location.file && elf_file_address(&location.file->code->elf, location.offset, &in_file))
		function = elf_file_function_at(&location.file->code->elf, in_file)
				   ?: find_unsized_function(location.file, in_file);
	if (!function)
		return (struct symbolized){ .path = location.path };
	return (struct symbolized){ demangle_symbol(function->name, true),
				    in_file - function->address, location.path };
}
