/* Finds the files that a program's symbols and debug information were moved to. */
#pragma once

#include "elf/file.h"

/* NULL if there is none. It is looked for once, and closed with `file`. */
struct elf_file *elf_file_debug_file(struct elf_file *file);
/*
 * Opens the file into which dwz moved the DWARF that `file` shares with others, or gives NULL.
 * `root` is as in struct elf_file. Close it with elf_file_free.
 */
struct elf_file *elf_file_open_shared_debug_file(const struct elf_file *file, const char *root);
/* The same for MiniDebugInfo: a file of symbols, compressed into .gnu_debugdata. */
struct elf_file *elf_file_open_mini_debug_file(const struct elf_file *file);
