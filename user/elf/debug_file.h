/* Finds the file that a program's symbols and debug information were moved to. */
#pragma once

#include "elf/file.h"

/* NULL if there is none. It is looked for once, on this machine only, and closed with `file`. */
struct elf_file *elf_file_debug_file(struct elf_file *file);
/* Opens the file at `path` if it has that build id. Close it with debug_file_close. */
struct elf_file *debug_file_open(const char *path, const char *build_id);
void debug_file_close(struct elf_file *debug);
