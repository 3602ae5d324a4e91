/* libdw's handles for one file, each made at first use. libdw opens no path that a file names. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/file.h"
#include "os/ipc.h"

struct debug_info;

/* Borrows the descriptors, which are in the order of enum dwarf_descriptor. `root` may be "". */
struct debug_info *debug_info_open(const struct ipc_fds *fds, const char *root);
void debug_info_close(struct debug_info *info);

const struct elf_file *debug_info_code(const struct debug_info *info);
/* Each is NULL if the file has none that can be used. */
Dwarf *debug_info_dwarf(struct debug_info *info);
Dwarf_CFI *debug_info_eh_frame(struct debug_info *info);

/* Units are numbered in the file's order. A split unit's entry is its skeleton. */
size_t debug_info_unit_count(struct debug_info *info);
Dwarf_Die debug_info_unit(const struct debug_info *info, size_t number);
/* The entry whose children are the unit's. Fails for a split unit whose .dwo file is missing. */
bool debug_info_contents(struct debug_info *info, size_t number, Dwarf_Die *contents);

/* Its linkage name, or else its plain one, or NULL. */
const char *die_symbol_name(Dwarf_Die *die);
/*
 * The entry that describes the source, of which a compiled copy's entry has only the differences.
 */
Dwarf_Die die_origin(Dwarf_Die die);
/* The entry that a reference leads to. Fails if there is none. */
bool die_follow(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target);
/* A constant or a flag, which may come from the entry's origin. */
uint64_t die_number(Dwarf_Die *die, unsigned int attribute, uint64_t otherwise);

/* Entries can refer to each other in a circle, so a walk over them counts its steps. */
#define MAX_VISITS (16 << 20)
#define die_for_each_child(child, parent, visits)                                          \
	for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
	     more_ = ++*(visits) < MAX_VISITS && !dwarf_siblingof(&child, &child) ? &child : NULL)
