/* A file's symbols, from its own tables or, once it is stripped, from wherever else they are. */
#pragma once

#include "elf/file.h"

struct symbol {
	const char *name;
	uint64_t address;
	uint64_t size;
	bool is_function;
	bool is_indirect; /* an IFUNC: the address is its resolver's, which picks the function */
	bool is_global;
};

typedef VECTOR(struct symbol) symbol_vector;
typedef VECTOR(const struct symbol *) function_vector;

enum contents {
	CONTENTS_UNKNOWN,
	CONTENTS_CODE,
	CONTENTS_DATA,
};

/* arm64's assemblers put a $x where instructions start, and a $d where data among them does. */
struct mapping_symbol {
	uint64_t address;
	enum contents contents;
};

struct symbol_table {
	symbol_vector symbols;       /* by name, then address, with no repeats */
	symbol_vector thread_locals; /* likewise; the address is an offset in their block */
	VECTOR(struct mapping_symbol) mappings; /* by address */
	function_vector functions;
	bool has_functions;
};

/* Read at first use, and kept until the file is closed. Empty if its budget is used up. */
const struct symbol_table *elf_file_symbols(struct elf_file *file);

/* By address. Of a function's aliases, the first has the fewest leading underscores. */
const function_vector *elf_file_functions(struct elf_file *file);
/* The function that `address` is in, or NULL. */
const struct symbol *elf_file_function_at(struct elf_file *file, uint64_t address);
/* Whether the symbol is rarely run code that the compiler has moved out of a function. */
bool symbol_is_cold_part(const struct symbol *symbol);
/* What the mapping symbols say of an address in the code. Stripping removes them. */
enum contents elf_file_contents_at(struct elf_file *file, uint64_t address);

/*
 * Fails for a name that several static symbols share, as there is no telling which is meant.
 * x@tpoff and x@dtpoff give what x86-64 code adds to reach a thread-local variable.
 */
bool elf_file_find_symbol(struct elf_file *file, const char *name, uint64_t *address);
/* Searches the dynamic symbols only, which is quick. */
bool elf_file_find_export(struct elf_file *file, const char *name, uint64_t *address);

/* Appends the exports as NAME@VERSION, and the defaults as NAME@@VERSION too. Free the names. */
void elf_file_add_versioned(struct elf_file *file, symbol_vector *symbols);

/* The index among the dynamic symbols of that undefined one, or 0. */
size_t elf_file_find_import(struct elf_file *file, const char *name);
