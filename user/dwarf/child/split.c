#include "dwarf/child/split.h"

#include <dwarf.h>

#include "helper/untrusted.h"
#include "os/file.h"

/* With the checks that any path from a traced file gets. */
static int open_split_file(struct split_folders folders, const char *compiled_in, const char *name)
{
	const int folder = (int)(basename(folders.program) - folders.program);
	char *full = *name == '/' ? string_copy(name) : string_format("%s/%s", compiled_in, name);
	char *const paths[] = { string_format("%s%s", folders.root, full), full,
				string_format("%.*s%s", folder, folders.program, name),
				string_format("%.*s%s", folder, folders.program, basename(name)) };
	int fd = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		fd = fd < 0 ? open_debug_file(paths[i]) : fd;
		free(paths[i]);
	}
	return fd;
}

/* Where the image stores the attribute's offset in .debug_str, or NULL. */
static void *find_string_offset(const struct section_image *image, Dwarf_Die *unit,
				const Dwarf_Attribute *name)
{
	const Elf_Data *offsets = section_image_find(image, ".debug_str_offsets");
	Dwarf_Attribute attribute;
	Dwarf_Word place;

	if (name->form == DW_FORM_strp)
		return name->valp;
	if (!offsets || (name->form != DW_FORM_strx1 && name->form != DW_FORM_strx) ||
	    dwarf_formudata(dwarf_attr(unit, DW_AT_str_offsets_base, &attribute), &place))
		return NULL;
	place += *name->valp * sizeof(uint32_t);
	return place < offsets->d_size && offsets->d_size - place >= sizeof(uint32_t)
		       ? (char *)offsets->d_buf + place
		       : NULL;
}

/*
 * libdw cannot be given a .dwo file. It opens whatever the skeleton names, even a pipe or a device.
 * So the name is changed, in our copy, to that of a descriptor that has been checked.
 */
static bool rename_split_file(const struct section_image *image, Dwarf_Die *unit,
			      Dwarf_Attribute *name, int fd)
{
	const Elf_Data *strings = section_image_find(image, ".debug_str");
	void *stored = strings ? find_string_offset(image, unit, name) : NULL;
	const struct descriptor_path path = file_descriptor_path(fd);
	uint32_t spare;

	_Static_assert(sizeof(path) <= SPARE_STRING_SIZE, "the path fits");
	if (!stored)
		return false;
	spare = strings->d_size - SPARE_STRING_SIZE;
	memcpy((char *)strings->d_buf + spare, &path, sizeof(path));
	memcpy(stored, &spare, sizeof(spare));
	return strcmp(dwarf_formstring(name) ?: "", path.text) == 0;
}

bool split_unit_find(const struct section_image *image, struct split_folders folders,
		     Dwarf_Die *unit)
{
	Dwarf_Attribute name, folder;
	Dwarf_Die contents = { 0 };
	int fd;

	if (!dwarf_attr(unit, DW_AT_dwo_name, &name) &&
	    !dwarf_attr(unit, DW_AT_GNU_dwo_name, &name))
		return true;
	fd = open_split_file(folders,
			     dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &folder)) ?: "",
			     dwarf_formstring(&name) ?: "");
	if (fd >= 0 && rename_split_file(image, unit, &name, fd))
		dwarf_cu_info(unit->cu, NULL, NULL, NULL, &contents, NULL, NULL, NULL);
	file_close(&fd);
	if (contents.addr)
		*unit = contents;
	return contents.addr;
}
