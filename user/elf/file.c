#include "elf/file.h"

#include <unistd.h>

#include "elf/reading.h"
#include "util/number.h"

#define MAX_SEGMENTS 1024
#define MAX_BUDGET (2 * GIB)
#define MAX_SECTION_NAMES_SIZE (16 * MIB)
/* No longer name is ever looked for, and comparing long ones would make sorting slow. */
#define MAX_SECTION_NAME_LENGTH 32
#define MAX_DYNAMIC_SIZE MIB

void *elf_file_keep(struct elf_file *file, void *memory)
{
	vector_push(&file->allocations, memory);
	return memory;
}

void elf_file_charge(struct elf_file *file, uint64_t bytes)
{
	file->charged_bytes += bytes;
	if (file->budget)
		file->budget->used += bytes;
}

bool elf_budget_has_room(const struct elf_budget *budget)
{
	return !budget || budget->used < MAX_BUDGET;
}

/* NULL unless the file has all `size` bytes. A NUL is added after them. */
static void *read_block(int fd, uint64_t offset, size_t size)
{
	char *bytes = memory_zeroed(size + 1, 1);

	if (read_exactly_without_lock(fd, bytes, size, offset))
		return bytes;
	free(bytes);
	return NULL;
}

const char *elf_section_read(const struct elf_file *file, struct elf_section *section, size_t limit)
{
	const Elf64_Shdr *header = section ? &section->header : NULL;

	if (!header || !header->sh_size || header->sh_size > limit || header->sh_type == SHT_NULL ||
	    header->sh_type == SHT_NOBITS || (header->sh_flags & SHF_COMPRESSED))
		return NULL;
	if (!section->data && !section->is_unreadable)
		section->data = read_block(file->fd, header->sh_offset, header->sh_size);
	section->is_unreadable = !section->data;
	return section->data;
}

struct elf_section *elf_file_section_at(const struct elf_file *file, size_t index)
{
	return index < file->sections.count ? &file->sections.items[index] : NULL;
}

/* The first section called `name` whose index is at least `first_index`. */
static struct elf_section *find_section(const struct elf_file *file, const char *name,
					size_t first_index)
{
	struct elf_section *const *sorted = file->sections_by_name.items;
	size_t low = 0;

	for (size_t high = file->sections_by_name.count; low < high;) {
		const size_t middle = low + (high - low) / 2;
		const size_t index = sorted[middle] - file->sections.items;

		if ((strcmp(sorted[middle]->name, name) ?: compare_numbers(index, first_index)) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < file->sections_by_name.count && strcmp(sorted[low]->name, name) == 0
		       ? sorted[low]
		       : NULL;
}

struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
	return find_section(file, name, 0);
}

struct elf_section *elf_file_next_section(const struct elf_file *file,
					  const struct elf_section *section)
{
	return find_section(file, section->name, section - file->sections.items + 1);
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	const struct elf_section *section = elf_file_section(file, name);

	return section && section->header.sh_type != SHT_NOBITS;
}

static int compare_sections(const void *left, const void *right)
{
	const struct elf_section *a = *(struct elf_section *const *)left;
	const struct elf_section *b = *(struct elf_section *const *)right;

	return strcmp(a->name, b->name) ?: compare_numbers(a, b);
}

static void name_sections(struct elf_file *file, size_t names_index)
{
	struct elf_section *table = elf_file_section_at(file, names_index);
	const char *names = elf_section_read(file, table, MAX_SECTION_NAMES_SIZE);

	if (!names)
		return;
	elf_file_charge(file, table->header.sh_size);
	vector_for_each(section, &file->sections) {
		const size_t at = section->header.sh_name;

		if (at < table->header.sh_size &&
		    strnlen(names + at, MAX_SECTION_NAME_LENGTH + 1) <= MAX_SECTION_NAME_LENGTH) {
			section->name = names + at;
			vector_push(&file->sections_by_name, section);
		}
	}
	vector_sort(&file->sections_by_name, compare_sections);
}

/* A file whose table of sections is cut off is taken to have none. */
static void read_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
	Elf64_Shdr *table = header->e_shoff ? read_block(file->fd, header->e_shoff,
							 header->e_shnum * sizeof(*table))
					    : NULL;

	if (!table)
		return;
	for (size_t i = 0; i < header->e_shnum; i++)
		vector_push(&file->sections, (struct elf_section){ table[i], "" });
	elf_file_charge(file, file->sections.capacity *
				      (sizeof(struct elf_section) + sizeof(struct elf_section *)));
	name_sections(file,
		      header->e_shstrndx == SHN_XINDEX ? table[0].sh_link : header->e_shstrndx);
	free(table);
}

static void read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
	const size_t count = header->e_phnum < MAX_SEGMENTS ? header->e_phnum : MAX_SEGMENTS;
	Elf64_Phdr *table = header->e_phoff
				    ? read_block(file->fd, header->e_phoff, count * sizeof(*table))
				    : NULL;

	for (size_t i = 0; table && i < count; i++) {
		const Elf64_Phdr segment = table[i];

		if (segment.p_type == PT_LOAD)
			vector_push(&file->segments, segment);
		if (segment.p_type == PT_TLS)
			file->thread_block_size =
				segment.p_memsz + (-(segment.p_vaddr + segment.p_memsz) &
						   (segment.p_align ? segment.p_align - 1 : 0));
		if (segment.p_type == PT_INTERP)
			file->is_library = false;
	}
	free(table);
}

/* A static PIE has no interpreter, so only this flag tells it from a library. */
static bool is_marked_pie(const struct elf_file *file)
{
	struct elf_section *section = elf_file_section(file, ".dynamic");
	const Elf64_Dyn *entries = (const void *)elf_section_read(file, section, MAX_DYNAMIC_SIZE);

	for (size_t i = 0; entries && i < section->header.sh_size / sizeof(*entries); i++) {
		if (entries[i].d_tag == DT_FLAGS_1)
			return entries[i].d_un.d_val & DF_1_PIE;
	}
	return false;
}

static const char is_32_bit[] =
	"is a 32-bit file, which is not supported; use a build for x86-64 or arm64";

/* Returns why the file is refused, as words that follow its name, or NULL. */
static const char *read_header(int fd, bool may_be_unlinked, Elf64_Ehdr *header)
{
	if (!read_exactly_without_lock(fd, header, sizeof(*header), 0) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return "is not an ELF file; name an executable or a shared library";
	if (header->e_ident[EI_CLASS] == ELFCLASS32)
		return is_32_bit;
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64))
		return "is not for x86-64 or arm64; use a build for one of those";
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN &&
	    (header->e_type != ET_REL || !may_be_unlinked))
		return "is not linked yet, or is a core file; name an executable or a shared library";
	/* Extended counts would let a small sparse file have gigabytes of headers. */
	if ((header->e_shoff && !header->e_shnum) || header->e_phnum == PN_XNUM)
		return "has more than 65,279 sections or segments; relink it with fewer";
	if (header->e_ident[EI_VERSION] != EV_CURRENT)
		return "is a damaged ELF file (unknown version); rebuild it";
	return NULL;
}

static int open_file(struct elf_file *file, int fd, const char *path, bool may_be_unlinked,
		     struct error *error)
{
	Elf64_Ehdr header;
	const char *problem = read_header(fd, may_be_unlinked, &header);

	*file = (struct elf_file){ .fd = fd, .path = path };
	if (problem)
		return error_set(error, problem == is_32_bit ? -ENOTSUP : -ENOEXEC, "%s %s", path,
				 problem);
	file->machine = header.e_machine;
	file->entry = header.e_entry;
	read_sections(file, &header);
	file->is_library = header.e_type == ET_DYN && !is_marked_pie(file);
	read_segments(file, &header);
	return 0;
}

int elf_file_open(struct elf_file *file, int fd, const char *path, struct error *error)
{
	return open_file(file, fd, path, false, error);
}

bool elf_file_open_any(struct elf_file *file, int fd)
{
	struct error ignored;

	return open_file(file, fd, "", true, &ignored) == 0;
}

bool elf_file_adopt(struct elf_file *file, int fd, const char *path, const char *root,
		    struct elf_budget *budget)
{
	if (!elf_file_open_any(file, fd)) {
		close(fd);
		return false;
	}
	file->owns_descriptor = true;
	file->path = elf_file_keep(file, string_copy(path));
	file->root = elf_file_keep(file, string_copy(root));
	file->budget = budget;
	if (budget)
		budget->used += file->charged_bytes;
	return true;
}

void elf_file_close(struct elf_file *file)
{
	if (file->budget)
		file->budget->used -= file->charged_bytes;
	if (file->owns_descriptor)
		close(file->fd);
	elf_file_free(file->debug_file);
	elf_file_free(file->mini_debug_file);
	vector_for_each(section, &file->sections)
		free(section->data);
	vector_for_each(memory, &file->allocations)
		free(*memory);
	vector_free(&file->allocations);
	vector_free(&file->segments);
	vector_free(&file->sections);
	vector_free(&file->sections_by_name);
	*file = (struct elf_file){ .fd = -1 };
}

void elf_file_free(struct elf_file *file)
{
	if (file)
		elf_file_close(file);
	free(file);
}

bool elf_file_offset(const struct elf_file *file, uint64_t address, size_t size, uint32_t flags,
		     uint64_t *offset)
{
	vector_for_each(segment, &file->segments) {
		if ((segment->p_flags & flags) == flags && address >= segment->p_vaddr &&
		    segment->p_filesz >= size &&
		    address - segment->p_vaddr <= segment->p_filesz - size) {
			*offset = address - segment->p_vaddr + segment->p_offset;
			return true;
		}
	}
	return false;
}

bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	vector_for_each(segment, &file->segments) {
		if ((segment->p_flags & PF_X) && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool elf_file_is_in_linkage_table(const struct elf_file *file, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct elf_section *section = elf_file_section(file, names[i]);

		if (section && address - section->header.sh_addr < section->header.sh_size)
			return true;
	}
	return false;
}
