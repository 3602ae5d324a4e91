#include "dwarf/code.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <unistd.h>

#include "dwarf/budget.h"
#include "dwarf/lines.h"
#include "elf/debug_file.h"
#include "elf/reading.h"
#include "util/number.h"
#include "util/text.h"

/* libdw reads whole sections into memory. */
#define MAX_DWARF_SIZE GIB
#define MAX_FRAME_TABLE_SIZE (256 * MIB)
#define MAX_BUILD_ID_SIZE 64

static bool has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	return elf_file_section(file, name, NULL, &header) && header.sh_type != SHT_NOBITS;
}

static uint64_t frame_table_size(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	return elf_file_section(file, name, NULL, &header) && header.sh_size <= MAX_FRAME_TABLE_SIZE
		       ? header.sh_size
		       : 0;
}

struct code_file *code_file_open(int fd, const char *path, const char *root)
{
	struct code_file *code;
	struct elf_file elf;
	struct error ignored;

	fd = elf_files_have_room() ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (fd < 0)
		return NULL;
	if (elf_file_open(&elf, fd, path, &ignored) || elf.machine != HOST_MACHINE) {
		elf_file_close(&elf);
		close(fd);
		return NULL;
	}
	elf_file_charge(&elf, frame_table_size(&elf, ".eh_frame") +
				      frame_table_size(&elf, ".eh_frame_hdr"));
	elf.path = string_copy(path);
	elf.root = string_copy(root);
	code = memory_copy(&(struct code_file){ elf }, sizeof(*code));
	/* Now, because `root` goes away with its process. */
	if (!has_section(&elf, ".debug_info") || !has_section(&elf, ".symtab"))
		elf_file_debug_file(&code->elf);
	return code;
}

void code_file_close(struct code_file *code)
{
	if (!code)
		return;
	line_index_free(code->lines);
	dwarf_cfi_end(code->exception_frames);
	dwarf_end(code->dwarf);
	dwarf_end(code->shared_dwarf);
	debug_file_close(code->shared_file);
	close(code->elf.fd);
	free((char *)code->elf.path);
	free((char *)code->elf.root);
	elf_file_close(&code->elf);
	free(code);
}

/* Once it is decompressed. */
static uint64_t size_in_memory(const struct elf_file *file, const GElf_Shdr *header,
			       const char *name)
{
	struct {
		char magic[4];
		uint64_t size;
	} __attribute__((packed)) old_style = { 0 };
	Elf64_Chdr compression = { 0 };
	uint64_t size;

	if (header->sh_flags & SHF_COMPRESSED)
		read_without_lock(file->fd, &compression, sizeof(compression),
				  (off_t)header->sh_offset);
	if (text_starts_with(name, ".zdebug"))
		read_without_lock(file->fd, &old_style, sizeof(old_style),
				  (off_t)header->sh_offset);
	size = header->sh_size > compression.ch_size ? header->sh_size : compression.ch_size;
	return size > be64toh(old_style.size) ? size : be64toh(old_style.size);
}

/*
 * libdw 0.188 lets a string run off the end of its section. In a sound file these end in a zero
 * already, but for a last unit that has no functions.
 */
static void end_strings(const struct elf_file *file, size_t names)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(file->elf, names, header.sh_name)
					   : NULL;
		const Elf_Data *data = name && (text_matches("*debug*_str", name) ||
						text_matches("*debug*_str.dwo", name) ||
						text_matches("*debug_info*", name))
					       ? elf_getdata(section, NULL)
					       : NULL;

		if (data && data->d_buf && data->d_size)
			((char *)data->d_buf)[data->d_size - 1] = '\0';
	}
}

static Dwarf *open_dwarf(const struct elf_file *file)
{
	uint64_t room = MAX_DWARF_SIZE;
	GElf_Shdr header;
	Dwarf *dwarf;
	size_t names;

	if (!file ||
	    !(has_section(file, ".debug_str") || has_section(file, ".debug_info") ||
	      has_section(file, ".zdebug_info") || has_section(file, ".debug_frame")) ||
	    elf_getshdrstrndx(file->elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(file->elf, names, header.sh_name)
					   : NULL;
		const uint64_t size =
			name && strstr(name, "debug") ? size_in_memory(file, &header, name) : 0;

		if (size > room)
			return NULL;
		room -= size;
	}
	/* This decompresses the sections in place. */
	dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (dwarf)
		end_strings(file, names);
	return dwarf;
}

static struct elf_file *find_shared_file(const struct code_file *code, const char *beside,
					 const char *name, const char *build_id)
{
	const char *const roots[] = { code->elf.root ? code->elf.root : "", "" };
	const char *slash = strrchr(beside, '/');
	struct elf_file *found = NULL;
	string_vector paths = { 0 };

	if (*name != '/')
		vector_push(&paths, string_format("%.*s%s", slash ? (int)(slash + 1 - beside) : 0,
						  beside, name));
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		vector_push(&paths, string_format("%s/usr/lib/debug/.build-id/%.2s/%s.debug",
						  roots[i], build_id, build_id + 2));
		if (*name == '/')
			vector_push(&paths, string_format("%s%s", roots[i], name));
	}
	vector_for_each(path, &paths)
		found = found ? found : debug_file_open(*path, build_id);
	string_vector_free(&paths);
	return found;
}

/* Left to itself, libdw would open whatever the link names, even a pipe or a device. */
static bool link_shared_file(struct code_file *code, const struct elf_file *holder)
{
	struct buffer build_id = { 0 };
	const void *id;
	const char *name;
	const ssize_t size = dwelf_dwarf_gnu_debugaltlink(code->dwarf, &name, &id);

	if (size < 2 || size > MAX_BUILD_ID_SIZE)
		return size == 0;
	for (ssize_t i = 0; i < size; i++)
		buffer_add_hex(&build_id, ((const uint8_t *)id)[i], 2);
	code->shared_file = find_shared_file(code, holder->path, name, buffer_string(&build_id));
	buffer_free(&build_id);
	code->shared_dwarf = open_dwarf(code->shared_file);
	if (!code->shared_dwarf || dwelf_dwarf_gnu_debugaltlink(code->shared_dwarf, &name, &id))
		return false;
	dwarf_setalt(code->dwarf, code->shared_dwarf);
	return true;
}

Dwarf *code_file_dwarf(struct code_file *code)
{
	const struct elf_file *holder =
		code->elf.debug_file && !has_section(&code->elf, ".debug_info")
			? code->elf.debug_file
			: &code->elf;

	if (code->has_sought_dwarf)
		return code->dwarf;
	code->has_sought_dwarf = true;
	code->dwarf = open_dwarf(holder);
	if (code->dwarf && !link_shared_file(code, holder)) {
		dwarf_end(code->dwarf);
		code->dwarf = NULL;
	}
	return code->dwarf;
}

static Elf_Data *frame_table(const struct code_file *code, const char *name, uint64_t *address)
{
	GElf_Shdr header = { 0 };
	Elf_Data *data = elf_section_data(elf_file_section(&code->elf, name, NULL, &header),
					  MAX_FRAME_TABLE_SIZE);

	*address = header.sh_addr;
	return data;
}

static bool has_small_frame_tables(const struct code_file *code)
{
	static const char *const names[] = { ".eh_frame", ".eh_frame_hdr" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		for (Elf_Scn *section = NULL;
		     (section = elf_file_section(&code->elf, names[i], section, &header));) {
			if (header.sh_size > MAX_FRAME_TABLE_SIZE)
				return false;
		}
	}
	return has_section(&code->elf, ".eh_frame");
}

struct frame_search {
	struct code_file *code;
	uint64_t address;
	Dwarf_Frame *found;
};

static void find_frame(void *context)
{
	struct frame_search *search = context;
	struct code_file *code = search->code;
	Dwarf_Frame *frame;

	if (!code->has_sought_exception_frames && has_small_frame_tables(code))
		code->exception_frames = dwarf_getcfi_elf(code->elf.elf);
	code->has_sought_exception_frames = true;
	if (dwarf_cfi_addrframe(code->exception_frames, search->address, &frame) == 0 ||
	    dwarf_cfi_addrframe(dwarf_getcfi(code_file_dwarf(code)), search->address, &frame) == 0)
		search->found = frame;
}

Dwarf_Frame *code_file_frame(struct code_file *code, uint64_t address)
{
	struct frame_search search = { code, address };

	code_file_within_budget(code, find_frame, &search);
	return search.found;
}

static int64_t signed_word_at(const Elf_Data *data, uint64_t offset)
{
	int32_t word = 0;

	if (offset < data->d_size && data->d_size - offset >= sizeof(word))
		memcpy(&word, (const char *)data->d_buf + offset, sizeof(word));
	return word;
}

/* libdw does not give an entry's extent. This reads the one encoding that linkers write. */
bool code_file_unwind_entry(const struct code_file *code, uint64_t address,
			    struct unwind_entry *entry)
{
	static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };
	const size_t first_row = 12, row_size = 8;
	uint64_t index_address, entries_address, offset;
	const Elf_Data *index = frame_table(code, ".eh_frame_hdr", &index_address);
	const Elf_Data *entries = frame_table(code, ".eh_frame", &entries_address);
	size_t low = 0;

	if (!index || !entries || index->d_size < first_row ||
	    memcmp(index->d_buf, usual_header, sizeof(usual_header)) != 0)
		return false;
	for (size_t high = (index->d_size - first_row) / row_size; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (index_address + signed_word_at(index, first_row + middle * row_size) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	offset = first_row + (low - 1) * row_size;
	entry->start = index_address + signed_word_at(index, offset);
	entry->place = index_address + signed_word_at(index, offset + 4) - entries_address;
	entry->next_place = entry->place + 4 + signed_word_at(entries, entry->place);
	/* After its length and its CIE come its start, its size, and the size of its extra data. */
	offset = entry->place + 8;
	entry->size = (uint32_t)signed_word_at(entries, offset + 4);
	entry->has_handlers = (uint8_t)signed_word_at(entries, offset + 8) != 0;
	return entries_address + offset + signed_word_at(entries, offset) == entry->start &&
	       address - entry->start < entry->size;
}

bool code_file_is_go(const struct code_file *code)
{
	return has_section(&code->elf, ".go.buildinfo") || has_section(&code->elf, ".gopclntab") ||
	       has_section(&code->elf, ".note.go.buildid");
}
