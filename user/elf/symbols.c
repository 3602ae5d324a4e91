#include "elf/symbols.h"

#include "elf/debug_file.h"
#include "elf/go.h"
#include "util/number.h"

#define MAX_TABLE_SIZE (256 * MIB)
#define MAX_NAME_LENGTH 4096
#define MAX_VERSIONS_SIZE MIB
#define VERSION_HIDDEN 0x8000 /* it is not the default one */

struct symbol_walk {
	const Elf64_Sym *next;
	size_t left;
	const char *names; /* NULL if the table cannot be read */
	size_t names_size;
};

static struct symbol_walk walk_table(struct elf_file *file, const char *name)
{
	struct elf_section *table = elf_file_section(file, name), *strings;
	const char *entries = elf_section_read(file, table, MAX_TABLE_SIZE), *names;

	if (!entries)
		return (struct symbol_walk){ 0 };
	elf_file_charge(file, table->header.sh_size);
	strings = elf_file_section_at(file, table->header.sh_link);
	names = elf_section_read(file, strings, MAX_TABLE_SIZE);
	if (!names)
		return (struct symbol_walk){ 0 };
	elf_file_charge(file, strings->header.sh_size);
	return (struct symbol_walk){ (const void *)entries,
				     table->header.sh_size / sizeof(Elf64_Sym), names,
				     strings->header.sh_size };
}

/* The name of the next symbol that has an address, or NULL. */
static const char *walk_next(struct symbol_walk *walk, Elf64_Sym *symbol)
{
	while (walk->left) {
		const int type = ELF64_ST_TYPE(walk->next->st_info);

		*symbol = *walk->next++;
		walk->left--;
		if (symbol->st_name < walk->names_size && walk->names[symbol->st_name] &&
		    symbol->st_shndx != SHN_UNDEF &&
		    (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT ||
		     type == STT_NOTYPE || type == STT_TLS))
			return walk->names + symbol->st_name;
	}
	return NULL;
}

/* clang puts mapping symbols in debug sections too, whose addresses are not real. */
static void add_mapping(struct symbol_table *table, const struct elf_file *file, const char *name,
			const Elf64_Sym *symbol)
{
	const struct elf_section *section = elf_file_section_at(file, symbol->st_shndx);

	if (section && (section->header.sh_flags & SHF_EXECINSTR))
		vector_push(&table->mappings,
			    (struct mapping_symbol){ symbol->st_value, name[1] == 'x'
									       ? CONTENTS_CODE
									       : CONTENTS_DATA });
}

/* $x or $d. clang adds a number, as in $d.3. */
static bool is_mapping(const struct elf_file *file, const char *name)
{
	return file->machine == EM_AARCH64 && name[0] == '$' &&
	       (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

static struct symbol symbol_from(const char *name, const Elf64_Sym *symbol)
{
	const int type = ELF64_ST_TYPE(symbol->st_info);

	return (struct symbol){ name,
				symbol->st_value,
				symbol->st_size,
				type == STT_FUNC,
				type == STT_GNU_IFUNC,
				ELF64_ST_BIND(symbol->st_info) != STB_LOCAL };
}

static bool add_table(struct symbol_table *table, struct elf_file *file, const char *section)
{
	struct symbol_walk walk = walk_table(file, section);
	size_t name_bytes = 0;
	Elf64_Sym symbol;

	for (const char *name; name_bytes < MAX_TABLE_SIZE && (name = walk_next(&walk, &symbol));) {
		size_t length = strnlen(name, MAX_NAME_LENGTH);
		/* A version, as in stderr@GLIBC_2.2.5, is not part of the name. */
		const char *version = memchr(name, '@', length);
		struct symbol found = symbol_from(name, &symbol);

		if (is_mapping(file, name)) {
			add_mapping(table, file, name, &symbol);
			continue;
		}
		name_bytes += length;
		elf_file_charge(file, length + 2 * sizeof(found));
		length = version ? (size_t)(version - name) : length;
		if (name[length])
			found.name = elf_file_keep(file, string_slice(name, length));
		if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS)
			vector_push(&table->thread_locals, found);
		else
			vector_push(&table->symbols, found);
	}
	return walk.names != NULL;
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

/* Of two at one address, the one for data sorts last, so that a search finds it. */
static int compare_mappings(const void *left, const void *right)
{
	const struct mapping_symbol *a = left, *b = right;
	const int order = compare_numbers(a->address, b->address);

	return order ? order
		     : compare_numbers(a->contents == CONTENTS_DATA, b->contents == CONTENTS_DATA);
}

static void sort_without_repeats(symbol_vector *symbols)
{
	size_t kept = 0;

	vector_sort(symbols, compare_symbols);
	vector_for_each(symbol, symbols) {
		if (!kept || compare_symbols(symbol, &symbols->items[kept - 1]) != 0)
			symbols->items[kept++] = *symbol;
	}
	symbols->count = kept;
}

static void add_go_function(void *symbols, const char *name, uint64_t address, uint64_t size)
{
	vector_push((symbol_vector *)symbols, (struct symbol){ name, address, size, true });
}

/* For a stripped file. */
static void add_other_tables(struct symbol_table *table, struct elf_file *file)
{
	if (elf_file_debug_file(file) && add_table(table, file->debug_file, ".symtab"))
		return;
	file->mini_debug_file = elf_file_open_mini_debug_file(file);
	if (file->mini_debug_file)
		add_table(table, file->mini_debug_file, ".symtab");
	go_visit_functions(file, add_go_function, &table->symbols);
}

const struct symbol_table *elf_file_symbols(struct elf_file *file)
{
	struct symbol_table *table = file->symbols;

	if (table)
		return table;
	table = file->symbols = elf_file_keep(file, memory_zeroed(1, sizeof(*table)));
	if (!elf_budget_has_room(file->budget))
		return table;
	add_table(table, file, ".dynsym");
	if (!add_table(table, file, ".symtab"))
		add_other_tables(table, file);
	sort_without_repeats(&table->symbols);
	sort_without_repeats(&table->thread_locals);
	vector_sort(&table->mappings, compare_mappings);
	elf_file_keep(file, table->symbols.items);
	elf_file_keep(file, table->thread_locals.items);
	elf_file_keep(file, table->mappings.items);
	return table;
}

bool symbol_is_cold_part(const struct symbol *symbol)
{
	const char *suffix = strstr(symbol->name, ".cold");

	return suffix && strchr(".", suffix[strlen(".cold")]);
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
	elf_file_keep(file, functions->items);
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
	const struct symbol wanted = { .name = name }, *all = symbols->items;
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
 * An executable's thread-local block ends at the thread pointer, and the linker makes both x@tpoff
 * and x@dtpoff relative to that. In a library, x@dtpoff is relative to the start of its block.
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
	Elf64_Sym symbol;

	for (const char *found; (found = walk_next(&walk, &symbol));) {
		if (strcmp(found, name) == 0) {
			*address = symbol.st_value;
			return true;
		}
	}
	return false;
}

/* Gives the offset of each version's name among the dynamic strings, by the version's number. */
static uint32_t *read_versions(struct elf_file *file)
{
	struct elf_section *section = elf_file_section(file, ".gnu.version_d");
	const char *bytes = elf_section_read(file, section, MAX_VERSIONS_SIZE);
	uint32_t *names = bytes ? memory_zeroed(VERSION_HIDDEN, sizeof(*names)) : NULL;
	Elf64_Verdef version = { .vd_next = 1 };

	for (uint64_t at = 0;
	     names && version.vd_next && at + sizeof(version) <= section->header.sh_size;
	     at += version.vd_next) {
		memcpy(&version, bytes + at, sizeof(version));
		if (!(version.vd_flags & VER_FLG_BASE) &&
		    at + version.vd_aux + sizeof(Elf64_Verdaux) <= section->header.sh_size)
			memcpy(&names[version.vd_ndx % VERSION_HIDDEN], bytes + at + version.vd_aux,
			       sizeof(*names));
	}
	return names;
}

void elf_file_add_versioned(struct elf_file *file, symbol_vector *symbols)
{
	struct elf_section *section = elf_file_section(file, ".gnu.version");
	const uint16_t *numbers = (const void *)elf_section_read(file, section, MAX_TABLE_SIZE);
	uint32_t *versions = numbers ? read_versions(file) : NULL;
	struct symbol_walk walk =
		versions ? walk_table(file, ".dynsym") : (struct symbol_walk){ 0 };
	const Elf64_Sym *first = walk.next;
	size_t name_bytes = 0;
	Elf64_Sym symbol;

	for (const char *name; name_bytes < MAX_TABLE_SIZE && (name = walk_next(&walk, &symbol));) {
		const size_t index = walk.next - first - 1;
		const uint16_t number =
			index < section->header.sh_size / sizeof(*numbers) ? numbers[index] : 0;
		const uint32_t version = versions[number % VERSION_HIDDEN];

		for (int signs = number & VERSION_HIDDEN ? 1 : 2;
		     version && version < walk.names_size && signs; signs--) {
			char *full = string_format("%.*s%.*s%.*s", MAX_NAME_LENGTH, name, signs,
						   "@@", MAX_NAME_LENGTH, walk.names + version);

			name_bytes += strlen(full);
			vector_push(symbols, symbol_from(full, &symbol));
		}
	}
	free(versions);
}

size_t elf_file_find_import(struct elf_file *file, const char *name)
{
	const struct symbol_walk walk = walk_table(file, ".dynsym");

	for (size_t i = 1; i < walk.left; i++) {
		const Elf64_Sym *symbol = &walk.next[i];

		if (symbol->st_shndx == SHN_UNDEF && symbol->st_name < walk.names_size &&
		    strcmp(walk.names + symbol->st_name, name) == 0)
			return i;
	}
	return 0;
}
