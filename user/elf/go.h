/* What Go's linker leaves in a program, even a stripped one. */
#pragma once

#include "elf/file.h"

bool elf_file_is_go(const struct elf_file *file);
/* Whether it was built by Go 1.18 or later, which has today's table of functions. */
bool go_is_recent(struct elf_file *file);
/* The functions in that table. The names last until the file is closed. */
void go_visit_functions(struct elf_file *file,
			void (*visit)(void *context, const char *name, uint64_t address,
				      uint64_t size),
			void *context);
