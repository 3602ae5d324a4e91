/*
 * The function finder, for methods= and for a query's uprobes: which code in a file a name means.
 */
#pragma once

#include <sys/types.h>

#include "dwarf/code.h"
#include "elf/demangle.h"
#include "elf/symbols.h"

enum function_view {
	VIEW_ENTRY,  /* to read its arguments: a uprobe */
	VIEW_RETURN, /* to read its result: a uretprobe */
	VIEW_SPAN,   /* to time it, from its entry to each way out: methods= */
};

/* One piece of code that calls of a function go to. */
struct found_function {
	struct symbol symbol; /* under the name that matched */
	const char *own_name; /* as the symbol table has it */
	enum symbol_role role;
	uint64_t resolver; /* for an IFUNC's implementation; else 0 */
	bool is_unused;    /* the resolver has picked another implementation for the process */
};

/* Fill in the fields up to `context`, and zero the rest. */
struct function_finder {
	struct elf_file *elf;
	struct code_file *code; /* the same file; NULL if it is only being listed */
	enum function_view view;
	pid_t thread; /* of a process that maps the file, or 0 */
	/*
	 * It is given a function's name, and failing that its copy's own, as add and then
	 * add.isra.0.
	 */
	bool (*matches)(void *context, const char *name);
	void *context;

	VECTOR(struct found_function) found;
	/* What the user must be told, each with a next step. */
	string_vector remarks;
	size_t unsaid_remarks;
	string_vector names; /* that those in `found` point to */
};

/*
 * For VIEW_SPAN, code that has several names is found once, under the first that matches. Otherwise
 * each name is found, in their order.
 */
void functions_find(struct function_finder *finder);
/* Finds the function that `address` is in, which needs no symbol. */
bool functions_find_at(struct function_finder *finder, uint64_t address);
/* Takes over `text`. Past the first few, remarks are only counted. */
void function_finder_remark(struct function_finder *finder, char *text);
/* Passes on each remark, with the file's name, and then drops them all. */
void function_finder_report(struct function_finder *finder,
			    void (*warn)(void *context, const char *text), void *context);
void function_finder_free(struct function_finder *finder);
