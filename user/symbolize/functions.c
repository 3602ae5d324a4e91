#include "symbolize/functions.h"

#include <inttypes.h>
#include <sys/param.h>

#include "dwarf/eh_frame.h"
#include "elf/go.h"
#include "symbolize/indirect.h"

#define MAX_REMARKS 5
#define MAX_INDIRECT_FUNCTIONS 1024
#define MAX_RESOLVERS_COMPARED 512
#define MAX_CHECKED_FOR_MERGING 64
#define MIN_VARIED_LENGTH 4

void function_finder_remark(struct function_finder *finder, char *text)
{
	bool is_new = true;

	vector_for_each(said, &finder->remarks)
		is_new &= strcmp(*said, text) != 0;
	if (is_new && finder->remarks.count < MAX_REMARKS) {
		vector_push(&finder->remarks, text);
		return;
	}
	finder->unsaid_remarks += is_new;
	free(text);
}

void function_finder_report(struct function_finder *finder,
			    void (*warn)(void *context, const char *text), void *context)
{
	if (finder->unsaid_remarks)
		vector_push(
			&finder->remarks,
			string_format(
				"%zu more functions are left out, or have such remarks; name one to see why",
				finder->unsaid_remarks));
	vector_for_each(remark, &finder->remarks) {
		string_replace(remark, string_format("%s: %s", finder->elf->path, *remark));
		warn(context, *remark);
	}
	string_vector_free(&finder->remarks);
	finder->unsaid_remarks = 0;
}

/*
 * Nothing calls these, so they have no return address. Unwinders also recognise __restore_rt, where
 * a signal handler returns, by the bytes of its code, which a probe would change.
 */
static bool is_never_called(const struct elf_file *elf, const struct symbol *symbol)
{
	return (!elf->is_library && symbol->address == elf->entry) ||
	       strcmp(symbol->name, "_start") == 0 || strcmp(symbol->name, "__restore_rt") == 0;
}

/* The name under which the symbol matches, or NULL. */
static const char *match(struct function_finder *finder, const char *own_name, bool is_go)
{
	char *name = strchr(own_name, '.') ? symbol_source_name(own_name) : NULL;
	char *number = name && !is_go ? strrchr(name, '.') : NULL;

	/* clang's link-time optimisation numbers the static functions that share a name. */
	if (number && number[1] && !number[1 + strspn(number + 1, "0123456789")])
		*number = '\0';
	if (name && strcmp(name, own_name) != 0 && finder->matches(finder->context, name)) {
		vector_push(&finder->names, name);
		return name;
	}
	free(name);
	return finder->matches(finder->context, own_name) ? own_name : NULL;
}

static void remark_on_sharer(struct function_finder *finder, const char *name, const char *sharer,
			     const char *seen)
{
	char *own = demangle_function(name), *other = demangle_function(sharer);

	if (strcmp(own, other) != 0)
		function_finder_remark(
			finder,
			string_format(
				"%s shares its code with %s, whose %s are seen too; only their callers tell them apart",
				own, other, seen));
	free(own);
	free(other);
}

static void remark_on_sharers(struct function_finder *finder, const struct indirect_file *file,
			      const struct symbol *indirect, const char *name,
			      const struct implementations *own)
{
	size_t compared = 0;

	vector_for_each(other, &elf_file_symbols(finder->elf)->symbols) {
		enum sharing sharing;

		if (!other->is_indirect || other->address == indirect->address ||
		    *other->name == '_' || finder->matches(finder->context, other->name) ||
		    compared++ > MAX_RESOLVERS_COMPARED)
			continue;
		sharing = indirect_find_sharing(file, own, other);
		if (sharing == SHARES_ALL || (sharing == SHARES_END && finder->view != VIEW_ENTRY))
			remark_on_sharer(finder, name, other->name,
					 sharing == SHARES_ALL ? "calls" : "returns");
	}
}

/* As cfree is to free, or open64 to open. */
static bool is_variant(const char *name, const char *other)
{
	return (*other == '_' && other[1] != 'Z' && other[1] != 'R') || strpbrk(other, ".@") ||
	       strchr(name, '@') ||
	       (MIN(strlen(name), strlen(other)) >= MIN_VARIED_LENGTH &&
		(strstr(other, name) || strstr(name, other)));
}

/* A compiler or a linker may merge functions that have the same code. */
static void remark_on_merged(struct function_finder *finder)
{
	for (size_t i = 0;
	     finder->found.count <= MAX_CHECKED_FOR_MERGING && i < finder->found.count; i++) {
		const struct found_function *function = &finder->found.items[i];

		vector_for_each(other, &elf_file_symbols(finder->elf)->symbols) {
			if (other->address == function->symbol.address && other->is_function &&
			    !function->resolver &&
			    !is_variant(function->symbol.name, other->name) &&
			    !finder->matches(finder->context, other->name))
				remark_on_sharer(finder, function->symbol.name, other->name,
						 "calls");
		}
	}
}

static void add_implementations(struct function_finder *finder, struct indirect_file *file,
				const struct symbol *indirect, const char *name)
{
	struct implementations found = indirect_resolve(file, indirect);

	if (found.problem)
		function_finder_remark(
			finder,
			string_format("%s is left out, as it is an IFUNC %s; trace its caller",
				      name, found.problem));
	else
		remark_on_sharers(finder, file, indirect, name, &found);
	vector_for_each(each, &found.functions)
		vector_push(&finder->found,
			    (struct found_function){ { name, each->address, each->size, true },
						     name,
						     .resolver = indirect->address,
						     .is_unused = found.used &&
								  found.used != each->address });
	vector_free(&found.functions);
}

struct search {
	struct function_finder *finder;
	struct indirect_file indirect;
	size_t indirect_count;
	bool is_go;
	const char *no_entry; /* one that matches, and that no call goes to */
};

static void consider(struct search *search, const struct symbol *symbol)
{
	struct function_finder *finder = search->finder;
	const char *name = symbol->is_function || symbol->is_indirect
				   ? match(finder, symbol->name, search->is_go)
				   : NULL;

	if (!name)
		return;
	if ((symbol_is_cold_part(symbol) && !search->is_go) ||
	    (finder->view != VIEW_ENTRY && is_never_called(finder->elf, symbol)))
		search->no_entry = symbol->name;
	else if (!symbol->is_indirect || !finder->code)
		vector_push(&finder->found,
			    (struct found_function){ { name, symbol->address, symbol->size, true,
						       .is_global = symbol->is_global },
						     symbol->name,
						     symbol_role(symbol->name) });
	else if (search->indirect_count++ < MAX_INDIRECT_FUNCTIONS)
		add_implementations(finder, &search->indirect, symbol, name);
	else
		function_finder_remark(
			finder,
			string_format("%s is left out, as over %d IFUNCs match; narrow the pattern",
				      name, MAX_INDIRECT_FUNCTIONS));
}

static int compare_addresses(const void *left, const void *right)
{
	const struct found_function *a = *(struct found_function *const *)left,
				    *b = *(struct found_function *const *)right;

	return compare_numbers(a->symbol.address, b->symbol.address) ?: compare_numbers(a, b);
}

static void drop_aliases(struct function_finder *finder)
{
	VECTOR(struct found_function *) sorted = { 0 };
	typeof(finder->found) kept = { 0 };

	vector_for_each(each, &finder->found)
		vector_push(&sorted, each);
	vector_sort(&sorted, compare_addresses);
	vector_for_each(each, &sorted) {
		if (each == sorted.items || (*each)->symbol.address != each[-1]->symbol.address)
			vector_push(&kept, **each);
	}
	vector_free(&sorted);
	vector_free(&finder->found);
	finder->found = kept;
}

void functions_find(struct function_finder *finder)
{
	struct search search = { finder,
				 { finder->code, finder->thread },
				 .is_go = elf_file_is_go(finder->elf) };
	const bool is_span = finder->view == VIEW_SPAN;
	symbol_vector versioned = { 0 };

	/* In this order, the plainest of a function's names comes first. */
	for (size_t i = 0; is_span && i < elf_file_functions(finder->elf)->count; i++)
		consider(&search, elf_file_functions(finder->elf)->items[i]);
	vector_for_each(symbol, &elf_file_symbols(finder->elf)->symbols) {
		if (!is_span || ((symbol->is_indirect || !symbol->size) && *symbol->name != '_'))
			consider(&search, symbol);
	}
	vector_for_each(symbol, &elf_file_symbols(finder->elf)->symbols) {
		if (is_span && (symbol->is_indirect || !symbol->size) && *symbol->name == '_')
			consider(&search, symbol);
	}
	elf_file_add_versioned(finder->elf, &versioned);
	vector_for_each(symbol, &versioned) {
		vector_push(&finder->names, (char *)symbol->name);
		consider(&search, symbol);
	}
	vector_free(&versioned);
	if (is_span)
		drop_aliases(finder);
	remark_on_merged(finder);
	if (search.no_entry && !finder->found.count)
		function_finder_remark(
			finder,
			string_format(
				"%s is left out, as no call goes there; name a whole function",
				search.no_entry));
}

bool functions_find_at(struct function_finder *finder, uint64_t address)
{
	const struct symbol *symbol = elf_file_function_at(finder->elf, address);
	struct symbol unnamed = { .is_function = true };
	struct unwind_entry entry;

	vector_for_each(each, &elf_file_symbols(finder->elf)->symbols) {
		if (each->is_function && each->address == address &&
		    (!symbol || symbol->address != address))
			symbol = each;
	}
	if (!symbol && finder->code && code_file_unwind_entry(finder->code, address, &entry)) {
		vector_push(&finder->names, string_format("0x%" PRIx64, entry.start));
		unnamed = (struct symbol){ finder->names.items[finder->names.count - 1],
					   entry.start, entry.size, true };
		symbol = &unnamed;
	}
	if (symbol)
		vector_push(&finder->found, (struct found_function){ *symbol, symbol->name,
								     symbol_role(symbol->name) });
	return symbol;
}

void function_finder_free(struct function_finder *finder)
{
	vector_free(&finder->found);
	string_vector_free(&finder->remarks);
	string_vector_free(&finder->names);
}
