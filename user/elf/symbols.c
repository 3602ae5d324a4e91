#include "elf/symbols.h"

#include "elf/debug_file.h"
#include "util/number.h"

#define MAX_TABLE_SIZE (256 * MIB)
#define MAX_NAME_LENGTH 4096

struct symbol_walk {
	const struct elf_file *file;
	Elf_Data *data;
	size_t names;
	int next;
};

static struct symbol_walk walk_table(struct elf_file *file, const char *section)
{
	struct symbol_walk walk = { .file = file };
	GElf_Shdr header = { 0 };
	Elf_Data *data =
		elf_section_data(elf_file_section(file, section, NULL, &header), MAX_TABLE_SIZE);

	elf_file_charge(file, data ? data->d_size : 0);
	if (data && elf_file_read_strings(file, header.sh_link, MAX_TABLE_SIZE)) {
		walk.data = data;
		walk.names = header.sh_link;
	}
	return walk;
}

/* The name of the next symbol that has an address, or NULL. */
static const char *walk_next(struct symbol_walk *walk, GElf_Sym *symbol)
{
	while (walk->data && gelf_getsym(walk->data, walk->next++, symbol)) {
		const char *name = elf_strptr(walk->file->elf, walk->names, symbol->st_name);
		const int type = GELF_ST_TYPE(symbol->st_info);

		if (name && *name && symbol->st_shndx != SHN_UNDEF &&
		    (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE ||
		     type == STT_TLS))
			return name;
	}
	return NULL;
}

/* clang adds a number, as in $d.3, and marks debug sections too, whose addresses are not real. */
static void add_mapping(struct symbol_table *table, const struct elf_file *file, const char *name,
			const GElf_Sym *symbol)
{
	GElf_Shdr header;

	if (gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &header) &&
	    (header.sh_flags & SHF_EXECINSTR))
		vector_push(&table->mappings,
			    (struct mapping_symbol){ symbol->st_value, name[1] == 'x'
									       ? CONTENTS_CODE
									       : CONTENTS_DATA });
}

static bool is_mapping(const struct elf_file *file, const char *name)
{
	return file->machine == EM_AARCH64 && name[0] == '$' &&
	       (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

static bool add_table(struct symbol_table *table, struct elf_file *file, const char *section)
{
	struct symbol_walk walk = walk_table(file, section);
	size_t name_bytes = 0;
	GElf_Sym symbol;

	for (const char *name; name_bytes < MAX_TABLE_SIZE && (name = walk_next(&walk, &symbol));) {
		struct symbol found;
		char *copy;

		if (is_mapping(file, name)) {
			add_mapping(table, file, name, &symbol);
			continue;
		}
		copy = string_slice(name, MAX_NAME_LENGTH);
		name_bytes += strlen(copy);
		elf_file_charge(file, strlen(copy) + 2 * sizeof(found));
		/* A version, as in stderr@GLIBC_2.2.5, is not part of the name. */
		copy[strcspn(copy, "@")] = '\0';
		found = (struct symbol){ copy, symbol.st_value, symbol.st_size,
					 GELF_ST_TYPE(symbol.st_info) == STT_FUNC };
		if (GELF_ST_TYPE(symbol.st_info) == STT_TLS)
			vector_push(&table->thread_locals, found);
		else
			vector_push(&table->symbols, found);
	}
	return walk.data != NULL;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct symbol *)left)->name, ((const struct symbol *)right)->name);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	const int by_name = compare_names(a, b);

	return by_name ? by_name : compare_numbers(a->address, b->address);
}

/* Data comes last at an address, so that it counts. */
static int compare_mappings(const void *left, const void *right)
{
	const struct mapping_symbol *a = left, *b = right;
	const int order = compare_numbers(a->address, b->address);

	return order ? order : compare_numbers(a->contents, b->contents);
}

static void sort_without_repeats(symbol_vector *symbols)
{
	size_t kept = 0;

	vector_sort(symbols, compare_symbols);
	vector_for_each(symbol, symbols) {
		if (kept && compare_symbols(symbol, &symbols->items[kept - 1]) == 0)
			free(symbol->name);
		else
			symbols->items[kept++] = *symbol;
	}
	symbols->count = kept;
}

const struct symbol_table *elf_file_symbols(struct elf_file *file)
{
	struct symbol_table *table = file->symbols;

	if (table)
		return table;
	table = file->symbols = memory_zeroed(1, sizeof(*table));
	if (!elf_files_have_room())
		return table;
	add_table(table, file, ".dynsym");
	if (!add_table(table, file, ".symtab") && elf_file_debug_file(file))
		add_table(table, file->debug_file, ".symtab");
	sort_without_repeats(&table->symbols);
	sort_without_repeats(&table->thread_locals);
	vector_sort(&table->mappings, compare_mappings);
	return table;
}

void symbol_table_free(struct symbol_table *table)
{
	if (!table)
		return;
	vector_for_each(symbol, &table->symbols)
		free(symbol->name);
	vector_free(&table->symbols);
	vector_for_each(symbol, &table->thread_locals)
		free(symbol->name);
	vector_free(&table->thread_locals);
	vector_free(&table->mappings);
	vector_free(&table->functions);
	free(table);
}

bool symbol_is_cold_part(const struct symbol *symbol)
{
	return strstr(symbol->name, ".cold");
}

static int compare_functions(const void *left, const void *right)
{
	const struct symbol *a = *(const struct symbol *const *)left;
	const struct symbol *b = *(const struct symbol *const *)right;
	int order = compare_numbers(a->address, b->address);

	order = order ? order : compare_numbers(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ? order : compare_numbers(strlen(a->name), strlen(b->name));
	return order ? order : compare_names(a, b);
}

const function_vector *elf_file_functions(struct elf_file *file)
{
	const struct symbol_table *table = elf_file_symbols(file);
	function_vector *functions = &file->symbols->functions;

	if (table->has_functions)
		return functions;
	file->symbols->has_functions = true;
	vector_for_each(symbol, &table->symbols) {
		if (symbol->is_function && symbol->size)
			vector_push(functions, symbol);
	}
	vector_sort(functions, compare_functions);
	return functions;
}

/* How many functions start below `address`. */
static size_t count_below(const function_vector *functions, uint64_t address)
{
	size_t low = 0;

	for (size_t high = functions->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (functions->items[middle]->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct symbol *elf_file_function_at(struct elf_file *file, uint64_t address)
{
	const function_vector *functions = elf_file_functions(file);
	const size_t count = count_below(functions, address + 1);
	const struct symbol *found;

	if (!count)
		return NULL;
	found = functions->items[count_below(functions, functions->items[count - 1]->address)];
	return address - found->address < found->size ? found : NULL;
}

enum contents elf_file_contents_at(struct elf_file *file, uint64_t address)
{
	const struct symbol_table *table = elf_file_symbols(file);
	size_t low = 0;

	for (size_t high = table->mappings.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (table->mappings.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? table->mappings.items[low - 1].contents : CONTENTS_UNKNOWN;
}

static bool find_only(const symbol_vector *symbols, const char *name, uint64_t *address)
{
	const struct symbol wanted = { .name = (char *)name }, *all = symbols->items;
	const size_t count = symbols->count;
	const struct symbol *found =
		count ? bsearch(&wanted, all, count, sizeof(wanted), compare_names) : NULL;

	if (!found || (found > all && compare_names(found - 1, found) == 0) ||
	    (found + 1 < all + count && compare_names(found + 1, found) == 0))
		return false;
	*address = found->address;
	return true;
}

/*
 * A program's block ends at the thread pointer, and its linker makes x@dtpoff count from there too.
 * A library's code finds the start of its block first.
 */
static bool find_thread_local(struct elf_file *file, const char *name, uint64_t *offset)
{
	const char *kind = strchr(name, '@');
	bool is_found;
	char *bare;

	if (strcasecmp(kind, "@dtpoff") != 0 &&
	    (file->is_library || strcasecmp(kind, "@tpoff") != 0))
		return false;
	bare = string_slice(name, kind - name);
	is_found = find_only(&elf_file_symbols(file)->thread_locals, bare, offset);
	free(bare);
	if (is_found && !file->is_library)
		*offset -= file->thread_block_size;
	return is_found;
}

bool elf_file_find_symbol(struct elf_file *file, const char *name, uint64_t *address)
{
	return strchr(name, '@') ? find_thread_local(file, name, address)
				 : find_only(&elf_file_symbols(file)->symbols, name, address);
}

bool elf_file_find_export(struct elf_file *file, const char *name, uint64_t *address)
{
	struct symbol_walk walk = walk_table(file, ".dynsym");
	GElf_Sym symbol;

	for (const char *found; (found = walk_next(&walk, &symbol));) {
		if (strcmp(found, name) == 0) {
			*address = symbol.st_value;
			return true;
		}
	}
	return false;
}
