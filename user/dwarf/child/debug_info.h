/* libdw's handles for one file, each made at first use. libdw never opens a file itself. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/file.h"
#include "os/ipc.h"

struct debug_info;

/* Borrows the descriptors, which are in the order of enum dwarf_descriptor. */
struct debug_info *debug_info_open(const struct ipc_fds *fds);
void debug_info_close(struct debug_info *info);

const struct elf_file *debug_info_code(const struct debug_info *info);
/* Each is NULL if the file has none that can be used. */
Dwarf *debug_info_dwarf(struct debug_info *info);
Dwarf_CFI *debug_info_eh_frame(struct debug_info *info);
