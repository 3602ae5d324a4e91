#include "symbolize/symbols.h"

#include <fcntl.h>
#include <sys/param.h>

#include "elf/demangle.h"
#include "os/file.h"

#define MAX_KALLSYMS_SIZE (256 * MIB)
/* The list has no sizes, so a symbol lasts until the next, within reason. */
#define MAX_KERNEL_FUNCTION_SIZE (256 * KIB)

static int compare_lines(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A line is an address, a letter, a name and maybe a module. A hidden address is 0. */
static void read_kernel_symbols(struct name_table *table)
{
	struct buffer text = { 0 };
	string_vector lines = { 0 };
	char *rest;

	file_read_at(AT_FDCWD, "/proc/kallsyms", MAX_KALLSYMS_SIZE, &text);
	for (rest = buffer_string(&text); rest;)
		vector_push(&lines, strsep(&rest, "\n"));
	vector_sort(&lines, compare_lines);
	for (size_t i = 0; i < lines.count; i++) {
		const uint64_t start = strtoull(lines.items[i], &rest, 16);
		const uint64_t size = i + 1 < lines.count
					      ? strtoull(lines.items[i + 1], NULL, 16) - start
					      : UINT64_MAX;

		rest[strcspn(rest, "\t")] = '\0';
		if (start && size && strlen(rest) > strlen(" t "))
			name_table_add(table, start, MIN(size, MAX_KERNEL_FUNCTION_SIZE),
				       rest + strlen(" t "));
	}
	if (!table->ranges.count) {
		notice("warning: /proc/kallsyms hides the kernel's addresses, so they have no names; run as root, with kernel.kptr_restrict below 2");
		name_table_add(table, 0, 0, "");
	}
	vector_free(&lines);
	buffer_free(&text);
}

uint64_t symbolize_find_in_kernel(const char *name)
{
	struct buffer text = { 0 };
	uint64_t address = 0;

	file_read_at(AT_FDCWD, "/proc/kallsyms", MAX_KALLSYMS_SIZE, &text);
	for (char *rest = buffer_string(&text), *line; !address && (line = strsep(&rest, "\n"));) {
		const uint64_t start = strtoull(line, &line, 16);

		line[strcspn(line, "\t")] = '\0';
		if (strlen(line) > strlen(" t ") && strcmp(line + strlen(" t "), name) == 0)
			address = start;
	}
	buffer_free(&text);
	return address;
}

static struct symbolized symbolize_in_kernel(struct name_table *table, uint64_t address)
{
	struct symbolized found = { .path = "[kernel]" };

	if (!table->ranges.count)
		read_kernel_symbols(table);
	found.name = string_copy(name_table_find(table, address, &found.offset));
	return found;
}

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

static struct symbolized symbolize_in_process(struct address_spaces *address_spaces, pid_t pid,
					      uint64_t time, uint64_t address)
{
	const struct file_location location =
		address_spaces_find(address_spaces, pid, time, address);
	const struct symbol *function = NULL;
	uint64_t in_file = 0;

	if (location.generated)
		return (struct symbolized){ string_copy(location.generated), location.offset,
					    GENERATED_CODE };
	if (location.file && elf_file_address(&location.file->code->elf, location.offset, &in_file))
		function = elf_file_function_at(&location.file->code->elf, in_file)
				   ?: find_unsized_function(location.file, in_file);
	if (!function)
		return (struct symbolized){ .path = location.path };
	return (struct symbolized){ demangle_symbol(function->name, true),
				    in_file - function->address, location.path };
}

struct symbolized symbolize_address(struct address_spaces *address_spaces, pid_t pid, uint64_t time,
				    uint64_t address)
{
	return (int64_t)address < 0 ? symbolize_in_kernel(&address_spaces->kernel_symbols, address)
				    : symbolize_in_process(address_spaces, pid, time, address);
}
