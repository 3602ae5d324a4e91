#include "elf/symbols.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/number.h"

#define MAX_TABLE_SIZE (256 * MIB)
#define MAX_NAME_LENGTH 4096
#define MAX_CHECKSUMMED_SIZE GIB

struct symbol_walk {
	const struct elf_file *file;
	Elf_Data *data;
	size_t names;
	int next;
};

static struct symbol_walk walk_table(const struct elf_file *file, const char *section)
{
	struct symbol_walk walk = { .file = file };
	GElf_Shdr header = { 0 };
	Elf_Data *data =
		elf_section_data(elf_file_section(file, section, NULL, &header), MAX_TABLE_SIZE);

	if (data && elf_section_data(elf_getscn(file->elf, header.sh_link), MAX_TABLE_SIZE)) {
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
		    (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE))
			return name;
	}
	return NULL;
}

static bool add_table(struct symbol_table *table, const struct elf_file *file, const char *section)
{
	struct symbol_walk walk = walk_table(file, section);
	size_t name_bytes = 0;
	GElf_Sym symbol;

	for (const char *name; name_bytes < MAX_TABLE_SIZE && (name = walk_next(&walk, &symbol));) {
		char *copy = string_slice(name, MAX_NAME_LENGTH);

		name_bytes += strlen(copy);
		/* A version, as in stderr@GLIBC_2.2.5, is not part of the name. */
		copy[strcspn(copy, "@")] = '\0';
		vector_push(&table->symbols,
			    (struct symbol){ copy, symbol.st_value, symbol.st_size,
					     GELF_ST_TYPE(symbol.st_info) == STT_FUNC });
	}
	return walk.data != NULL;
}

static bool has_checksum(int fd, uint32_t wanted)
{
	uint32_t checksum = 0;
	uint8_t block[16384];
	off_t offset = 0;

	for (ssize_t got; (uint64_t)offset < MAX_CHECKSUMMED_SIZE &&
			  (got = pread(fd, block, sizeof(block), offset)) > 0;
	     offset += got)
		checksum = crc32(checksum, block, got);
	return checksum == wanted;
}

/* What tells that a debug file belongs to its program: the build id, or failing that a CRC. */
struct debug_link {
	char *build_id;
	const char *name;
	uint32_t checksum;
};

static bool add_debug_file(struct symbol_table *table, const struct debug_link *link,
			   const char *path)
{
	const int fd = open_regular_file(AT_FDCWD, path);
	struct elf_file debug;
	struct error ignored;
	bool added = false;

	if (fd < 0)
		return false;
	if (elf_file_open(&debug, fd, path, &ignored) == 0) {
		char *build_id = elf_file_build_id(&debug);

		if (link->build_id ? build_id && strcmp(build_id, link->build_id) == 0
				   : has_checksum(fd, link->checksum))
			added = add_table(table, &debug, ".symtab");
		free(build_id);
		elf_file_close(&debug);
	}
	close(fd);
	return added;
}

static struct debug_link read_debug_link(const struct elf_file *file)
{
	struct debug_link link = { .build_id = elf_file_build_id(file) };
	GElf_Shdr header;
	const Elf_Data *data =
		elf_section_data(elf_file_section(file, ".gnu_debuglink", NULL, &header), 4096);

	if (data && data->d_size > 4 && memchr(data->d_buf, '\0', data->d_size - 4) &&
	    !strchr(data->d_buf, '/')) {
		link.name = data->d_buf;
		memcpy(&link.checksum, link.name + data->d_size - 4, 4);
	}
	return link;
}

/* The places where gdb looks. */
static bool add_debug_file_under(struct symbol_table *table, const struct elf_file *file,
				 const char *root)
{
	const struct debug_link link = read_debug_link(file);
	const char *slash = strrchr(file->path, '/');
	const int directory = slash ? (int)(slash + 1 - file->path) : 0;
	string_vector paths = { 0 };
	bool added = false;

	if (link.build_id)
		vector_push(&paths, string_format("%s/usr/lib/debug/.build-id/%.2s/%s.debug", root,
						  link.build_id, link.build_id + 2));
	if (link.name) {
		vector_push(&paths,
			    string_format("%s%.*s%s", root, directory, file->path, link.name));
		vector_push(&paths, string_format("%s%.*s.debug/%s", root, directory, file->path,
						  link.name));
		vector_push(&paths, string_format("%s/usr/lib/debug%.*s%s", root, directory,
						  file->path, link.name));
	}
	vector_for_each(path, &paths)
		added = added || add_debug_file(table, &link, *path);
	string_vector_free(&paths);
	free(link.build_id);
	return added;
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

const struct symbol_table *elf_file_symbols(struct elf_file *file)
{
	struct symbol_table *table = file->symbols;
	size_t kept = 0;

	if (table)
		return table;
	table = file->symbols = memory_zeroed(1, sizeof(*table));
	add_table(table, file, ".dynsym");
	if (!add_table(table, file, ".symtab") &&
	    !(file->root && add_debug_file_under(table, file, file->root)))
		add_debug_file_under(table, file, "");
	vector_sort(&table->symbols, compare_symbols);
	vector_for_each(symbol, &table->symbols) {
		if (kept && compare_symbols(symbol, &table->symbols.items[kept - 1]) == 0)
			free(symbol->name);
		else
			table->symbols.items[kept++] = *symbol;
	}
	table->symbols.count = kept;
	return table;
}

void symbol_table_free(struct symbol_table *table)
{
	if (!table)
		return;
	vector_for_each(symbol, &table->symbols)
		free(symbol->name);
	vector_free(&table->symbols);
	free(table);
}

bool elf_file_find_symbol(struct elf_file *file, const char *name, uint64_t *address)
{
	const struct symbol_table *table = elf_file_symbols(file);
	const struct symbol wanted = { .name = (char *)name }, *all = table->symbols.items;
	const size_t count = table->symbols.count;
	const struct symbol *found =
		count ? bsearch(&wanted, all, count, sizeof(wanted), compare_names) : NULL;

	if (!found || (found > all && compare_names(found - 1, found) == 0) ||
	    (found + 1 < all + count && compare_names(found + 1, found) == 0))
		return false;
	*address = found->address;
	return true;
}

bool elf_file_find_export(const struct elf_file *file, const char *name, uint64_t *address)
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
