/* A file's symbols, from its symbol table, its dynamic one and its separate debug file. */
#pragma once

#include "elf/file.h"

struct symbol {
	char *name;
	uint64_t address;
	uint64_t size;
	bool is_function;
};

struct symbol_table {
	VECTOR(struct symbol) symbols; /* by name, then address, with no repeats */
};

const struct symbol_table *elf_file_symbols(struct elf_file *file);
void symbol_table_free(struct symbol_table *table);

/* Fails for a name that several static symbols share, as there is no telling which is meant. */
bool elf_file_find_symbol(struct elf_file *file, const char *name, uint64_t *address);
/* Searches the dynamic symbols only, which is quick. */
bool elf_file_find_export(const struct elf_file *file, const char *name, uint64_t *address);
