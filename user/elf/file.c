#include "elf/file.h"

#include "elf/debug_file.h"
#include "elf/reading.h"
#include "elf/symbols.h"
#include "util/buffer.h"
#include "util/number.h"

#define MAX_SEGMENTS 1024
#define MAX_CHARGED_BYTES (2 * GIB)
#define BYTES_PER_SECTION 512
#define MAX_SECTION_NAMES_SIZE (16 << 20)
#define MAX_BUILD_ID_NOTE 256

static uint64_t charged_bytes;

void elf_file_charge(struct elf_file *file, uint64_t bytes)
{
	file->charged_bytes += bytes;
	charged_bytes += bytes;
}

bool elf_files_have_room(void)
{
	return charged_bytes < MAX_CHARGED_BYTES;
}

static void read_segments(struct elf_file *file)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			vector_push(&file->segments, segment);
		if (segment.p_type == PT_TLS)
			file->thread_block_size =
				segment.p_memsz + (-(segment.p_vaddr + segment.p_memsz) &
						   (segment.p_align ? segment.p_align - 1 : 0));
		if (segment.p_type == PT_INTERP)
			file->is_library = false;
	}
}

static int compare_section(const struct named_section *section, const char *name, size_t index)
{
	const int order = strcmp(section->name, name);

	return order ? order : compare_numbers(section->index, index);
}

static int compare_sections(const void *left, const void *right)
{
	const struct named_section *other = right;

	return compare_section(left, other->name, other->index);
}

static void read_sections(struct elf_file *file)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) ||
	    !elf_file_read_strings(file, names, MAX_SECTION_NAMES_SIZE))
		return;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(file->elf, names, header.sh_name)
					   : NULL;
		struct named_section named = { .index = elf_ndxscn(section) };

		if (name && memccpy(named.name, name, '\0', sizeof(named.name)))
			vector_push(&file->sections, named);
	}
	vector_sort(&file->sections, compare_sections);
}

/* A static PIE has no interpreter, so only this flag tells it from a library. */
static bool is_marked_pie(const struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *data =
		elf_section_data(elf_file_section(file, ".dynamic", NULL, &header), 1 << 20);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		if (entry.d_tag == DT_FLAGS_1)
			return entry.d_un.d_val & DF_1_PIE;
	}
	return false;
}

static const char *find_problem(int fd)
{
	Elf64_Ehdr header;

	if (read_without_lock(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return "is not an ELF file; name an executable or a shared library";
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
		return "is not for x86-64 or arm64; use a build for one of those";
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return "is not linked yet, or is a core file; name an executable or a shared library";
	/* Extended counts would let a small sparse file make libelf allocate gigabytes. */
	if ((header.e_shoff && !header.e_shnum) || header.e_phnum == PN_XNUM)
		return "has more than 65,279 sections or segments; relink it with fewer";
	return NULL;
}

int elf_file_open(struct elf_file *file, int fd, const char *path, struct error *error)
{
	const char *problem = find_problem(fd);
	GElf_Ehdr header;

	*file = (struct elf_file){ .fd = fd, .path = path };
	if (problem)
		return error_set(error, -ENOEXEC, "%s %s", path, problem);
	elf_version(EV_CURRENT);
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!file->elf || !gelf_getehdr(file->elf, &header)) {
		elf_file_close(file);
		return error_set(error, -ENOEXEC, "%s is a damaged ELF file (%s); rebuild it", path,
				 elf_errmsg(-1));
	}
	elf_file_charge(file, (uint64_t)header.e_shnum * BYTES_PER_SECTION);
	file->machine = header.e_machine;
	file->entry = header.e_entry;
	read_sections(file);
	file->is_library = header.e_type == ET_DYN && !is_marked_pie(file);
	read_segments(file);
	return 0;
}

void elf_file_close(struct elf_file *file)
{
	charged_bytes -= file->charged_bytes;
	symbol_table_free(file->symbols);
	debug_file_close(file->debug_file);
	vector_free(&file->segments);
	vector_free(&file->sections);
	elf_end(file->elf);
	*file = (struct elf_file){ .fd = -1 };
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, Elf_Scn *after,
			  GElf_Shdr *header)
{
	const size_t first = after ? elf_ndxscn(after) + 1 : 0;
	const struct named_section *all = file->sections.items;
	size_t low = 0;

	for (size_t high = file->sections.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (compare_section(&all[middle], name, first) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == file->sections.count || strcmp(all[low].name, name) != 0)
		return NULL;
	after = elf_getscn(file->elf, all[low].index);
	return gelf_getshdr(after, header) ? after : NULL;
}

Elf_Data *elf_section_data(Elf_Scn *section, size_t limit)
{
	GElf_Shdr header;
	Elf_Data *data;

	if (!section || !gelf_getshdr(section, &header) || header.sh_size > limit ||
	    (header.sh_flags & SHF_COMPRESSED))
		return NULL;
	data = elf_getdata(section, NULL);
	return data && data->d_buf ? data : NULL;
}

/* libelf searches back from the table's end for a NUL each time that it is asked for a string. */
bool elf_file_read_strings(struct elf_file *file, size_t section, size_t limit)
{
	const Elf_Data *data = elf_section_data(elf_getscn(file->elf, section), limit);

	if (data && data->d_size) {
		((char *)data->d_buf)[data->d_size - 1] = '\0';
		elf_file_charge(file, data->d_size);
	}
	return data;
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

char *elf_file_build_id(const struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(
		elf_file_section(file, ".note.gnu.build-id", NULL, &header), MAX_BUILD_ID_NOTE);
	struct buffer text = { 0 };
	size_t name, start;
	GElf_Nhdr note;

	if (!data || !gelf_getnote(data, 0, &note, &name, &start) || note.n_descsz < 2)
		return NULL;
	for (size_t i = 0; i < note.n_descsz; i++)
		buffer_add_hex(&text, ((const uint8_t *)data->d_buf)[start + i], 2);
	return buffer_string(&text);
}
