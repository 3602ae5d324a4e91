#include "dwarf/child/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "dwarf/child/protocol.h"
#include "dwarf/child/split.h"
#include "os/file.h"

/* libdw needs whole sections in memory. */
#define MAX_DWARF_SIZE GIB
#define MAX_ORIGIN_STEPS 8

struct dwarf_file {
	struct elf_file elf;
	struct section_image image;
	Dwarf *dwarf;
};

struct unit {
	Dwarf_Die die;
	Dwarf_Die contents;
	bool has_sought_contents;
	bool has_contents;
};

struct debug_info {
	char *root;
	VECTOR(struct unit) units;
	struct elf_file code;
	struct section_image frame_tables;
	Dwarf_CFI *eh_frame;
	bool has_read_eh_frame;
	struct dwarf_file debug;
	struct dwarf_file shared;
	bool has_read_dwarf;
};

/* A file that is missing, or is no longer ELF, is left with no sections. */
static void open_elf(struct elf_file *file, const struct ipc_fds *fds, enum dwarf_descriptor which)
{
	if (which < fds->count)
		elf_file_open_any(file, fds->items[which]);
}

struct debug_info *debug_info_open(const struct ipc_fds *fds, const char *root)
{
	struct debug_info *info = memory_zeroed(1, sizeof(*info));

	info->root = string_copy(root);
	open_elf(&info->code, fds, DWARF_FD_CODE);
	open_elf(&info->debug.elf, fds, DWARF_FD_DEBUG);
	open_elf(&info->shared.elf, fds, DWARF_FD_SHARED);
	return info;
}

static void close_dwarf(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	file->dwarf = NULL;
	section_image_free(&file->image);
	elf_file_close(&file->elf);
}

void debug_info_close(struct debug_info *info)
{
	dwarf_cfi_end(info->eh_frame);
	section_image_free(&info->frame_tables);
	close_dwarf(&info->debug);
	close_dwarf(&info->shared);
	elf_file_close(&info->code);
	vector_free(&info->units);
	free(info->root);
	free(info);
}

const struct elf_file *debug_info_code(const struct debug_info *info)
{
	return &info->code;
}

static bool is_debug_section(const struct elf_section *section)
{
	return strstr(section->name, "debug");
}

static Dwarf *read_dwarf(struct dwarf_file *file)
{
	file->image = section_image_read(&file->elf, is_debug_section, MAX_DWARF_SIZE);
	if (file->image.elf)
		file->dwarf = dwarf_begin_elf(file->image.elf, DWARF_C_READ, NULL);
	return file->dwarf;
}

/* libdw would open whatever such a link names, even a pipe or a device, unless it has the file. */
static bool links_to_shared_file(Dwarf *dwarf)
{
	const void *build_id;
	const char *name;

	return dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id) != 0;
}

Dwarf *debug_info_dwarf(struct debug_info *info)
{
	if (info->has_read_dwarf)
		return info->debug.dwarf;
	info->has_read_dwarf = true;
	if (!read_dwarf(&info->debug) || !links_to_shared_file(info->debug.dwarf))
		return info->debug.dwarf;
	if (read_dwarf(&info->shared) && !links_to_shared_file(info->shared.dwarf))
		dwarf_setalt(info->debug.dwarf, info->shared.dwarf);
	else
		close_dwarf(&info->debug);
	return info->debug.dwarf;
}

static bool is_frame_table(const struct elf_section *section)
{
	return section->header.sh_size <= MAX_FRAME_TABLE_SIZE &&
	       (strcmp(section->name, ".eh_frame") == 0 ||
		strcmp(section->name, ".eh_frame_hdr") == 0);
}

Dwarf_CFI *debug_info_eh_frame(struct debug_info *info)
{
	if (info->has_read_eh_frame)
		return info->eh_frame;
	info->has_read_eh_frame = true;
	info->frame_tables =
		section_image_read(&info->code, is_frame_table, 2 * MAX_FRAME_TABLE_SIZE);
	if (info->frame_tables.elf)
		info->eh_frame = dwarf_getcfi_elf(info->frame_tables.elf);
	return info->eh_frame;
}

/* Asking for a split unit's contents here would make libdw open the file that it names. */
size_t debug_info_unit_count(struct debug_info *info)
{
	Dwarf *dwarf = info->units.count ? NULL : debug_info_dwarf(info);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		if (die.addr)
			vector_push(&info->units, (struct unit){ die, die });
	}
	return info->units.count;
}

Dwarf_Die debug_info_unit(const struct debug_info *info, size_t number)
{
	return info->units.items[number].die;
}

bool debug_info_contents(struct debug_info *info, size_t number, Dwarf_Die *contents)
{
	struct unit *unit = &info->units.items[number];

	if (!unit->has_sought_contents) {
		char *program = file_path_of_descriptor(info->debug.elf.fd);

		unit->has_sought_contents = true;
		unit->has_contents = split_unit_find(&info->debug.image,
						     (struct split_folders){ info->root, program },
						     &unit->contents);
		free(program);
	}
	*contents = unit->contents;
	return unit->has_contents;
}

const char *die_symbol_name(Dwarf_Die *die)
{
	static const unsigned int kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	Dwarf_Attribute attribute;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const char *name =
			dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));

		if (name)
			return name;
	}
	return NULL;
}

bool die_follow(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target)
{
	Dwarf_Attribute found;

	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target);
}

uint64_t die_number(Dwarf_Die *die, unsigned int attribute, uint64_t otherwise)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	bool flag;

	if (!dwarf_attr_integrate(die, attribute, &found))
		return otherwise;
	if (dwarf_formflag(&found, &flag) == 0)
		return flag;
	return dwarf_formudata(&found, &number) ? otherwise : number;
}

Dwarf_Die die_origin(Dwarf_Die die)
{
	Dwarf_Attribute origin;

	for (int i = 0; i < MAX_ORIGIN_STEPS; i++) {
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &origin), &die))
			break;
	}
	return die;
}
