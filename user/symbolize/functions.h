/*
 * The function finder, for methods= and for a query's uprobes: which of a file's functions a name
 * means, and which of their instructions to probe.
 */
#pragma once

#include "dwarf/code.h"
#include "elf/symbols.h"

enum function_view {
	VIEW_ENTRY,  /* to read its arguments: a uprobe */
	VIEW_RETURN, /* to read its result: a uretprobe */
	VIEW_SPAN,   /* to time it, from its entry to each way out: methods= */
};

/* Why a function cannot be probed. */
enum function_hazard {
	HAZARD_NONE,
	HAZARD_FIRST_INSTRUCTION, /* some kernels run it wrongly under a probe */
	HAZARD_THROWS,            /* an exception would meet a replaced return address */
	HAZARD_RETURNS_TWICE,     /* the second return would meet one */
	HAZARD_COUNT,
};

struct function_placement {
	enum function_hazard hazard;
	/* The one probe is at the entry, and must be the kernel's return probe. */
	bool replaces_return;
};

/*
 * Appends the functions that `matches` accepts and that can be seen in this view. For VIEW_SPAN
 * they are offered by address, and a function with several names is found under the first that
 * matches. Otherwise they are offered by name, and each name is found.
 */
void functions_find(struct elf_file *elf, enum function_view view,
		    bool (*matches)(void *context, const struct symbol *symbol), void *context,
		    function_vector *found);
/*
 * Appends where to probe one of them for VIEW_ENTRY or VIEW_RETURN, or nothing if there is a
 * hazard. `code` is the same file as `elf`, or NULL. VIEW_SPAN needs guards too: see
 * disasm/function.h.
 */
struct function_placement function_place_probes(const struct elf_file *elf, struct code_file *code,
						const struct symbol *function,
						enum function_view view,
						code_address_vector *addresses);
