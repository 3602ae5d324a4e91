/* Finds the sites of uprobes and uretprobes. */
#include <fnmatch.h>
#include <stdio.h>

#include "catalog/load.h"
#include "elf/demangle.h"
#include "query/probes/files.h"
#include "symbolize/functions.h"
#include "util/text.h"

#define MAX_FUNCTION_SITES 16384

struct function_site {
	uint64_t key; /* its offset, and in the two lowest bits how it is probed */
	struct probe_site *site;
	UT_hash_handle hh;
};

struct function_search {
	struct plan *plan;
	struct probed_file *file;
	struct elf_file elf;
	struct code_files code_files;
	struct code_file *code; /* opened for the first uretprobe */
	struct function_site *sites;
	/* These are for the probe that is being bound. */
	const struct probe *probe;
	bool has_matched;
	struct suggestion suggestion;
	size_t left_out[HAZARD_COUNT];
};

static void bind_place(struct function_search *search, struct probe *probe, const char *name,
		       uint64_t address, bool replaces_return)
{
	const bool is_return = probe->kind == PROBE_URETPROBE;
	const char *path = probe->path && !is_glob(probe->path) ? probe->path : search->file->path;
	char suffix[24] = "";
	struct function_site *found;
	uint64_t offset, key;

	if (!elf_file_offset(&search->elf, address, 1, PF_X, &offset))
		return;
	key = 4 * offset + is_return + replaces_return;
	HASH_FIND(hh, search->sites, &key, sizeof(key), found);
	if (!found) {
		found = memory_copy(&(struct function_site){ key }, sizeof(*found));
		HASH_ADD(hh, search->sites, key, sizeof(key), found);
	}
	if (probe->name && probe->offset)
		snprintf(suffix, sizeof(suffix), "+%ju", (uintmax_t)probe->offset);
	plan_bind(search->plan, &found->site, probe,
		  string_format("%s:%s:%s%s", is_return ? "uretprobe" : "uprobe", path, name,
				suffix));
	if (found->site->function)
		return;
	found->site->offset = offset;
	found->site->replaces_return = replaces_return;
	found->site->function = demangle_symbol(name, true);
	found->site->function[strnlen(found->site->function, NAME_SIZE - 1)] = '\0';
	vector_push(&search->file->sites, found->site);
}

static bool matches_function(const char *pattern, const char *name)
{
	bool matches = !fnmatch(pattern, name, 0);

	for (int full = 0; !matches && full < 2 && text_starts_with(name, "_Z"); full++) {
		char *readable = demangle_symbol(name, full);

		matches = !fnmatch(pattern, readable, 0);
		free(readable);
	}
	return matches;
}

static bool matches(void *context, const struct symbol *symbol)
{
	struct function_search *search = context;
	const struct probe *probe = search->probe;
	const bool is_match = probe->name ? matches_function(probe->name, symbol->name) &&
						    (!probe->offset || probe->offset < symbol->size)
					  : symbol->address == probe->offset;

	search->has_matched |= is_match;
	if (!search->has_matched && !probe->match_count && probe->name)
		suggestion_consider(&search->suggestion, symbol->name);
	return is_match;
}

static void bind_function(struct function_search *search, struct probe *probe,
			  const struct symbol *function, enum function_view view)
{
	code_address_vector places = { 0 };
	struct function_placement placement = { HAZARD_NONE };

	if (probe->name && probe->offset)
		vector_push(&places, function->address + probe->offset);
	else
		placement =
			function_place_probes(&search->elf, search->code, function, view, &places);
	if (placement.hazard != HAZARD_NONE)
		search->left_out[placement.hazard]++;
	else if (!places.count)
		probe->match_count++; /* it never returns, which is no mistake in the script */
	vector_for_each(place, &places)
		bind_place(search, probe, function->name, *place, placement.replaces_return);
	vector_free(&places);
}

static int report_left_out(const struct function_search *search, const struct probe *probe,
			   struct error *error)
{
	static const char *const reasons[HAZARD_COUNT] = {
		[HAZARD_FIRST_INSTRUCTION] =
			"first instruction is one that some kernels run wrongly under a probe; probe its caller",
		[HAZARD_THROWS] =
			"return could only be probed by replacing the return address, which crashes a process if an exception passes; use a uprobe, or probe the function that is called last",
		[HAZARD_RETURNS_TWICE] =
			"return could only be probed by replacing the return address, which crashes a process when it returns a second time; use a uprobe",
	};

	for (size_t i = 0; i < HAZARD_COUNT; i++) {
		const size_t count = search->left_out[i];

		if (count && !probe->match_count)
			return error_set(error, -EINVAL, "this function's %s", reasons[i]);
		if (count)
			notice("warning: %zu function%s in %s left out, whose %s", count,
			       count == 1 ? "" : "s", search->file->path, reasons[i]);
	}
	return 0;
}

/*
 * A breakpoint in the middle of an instruction, or a return address that is none, kills a process.
 */
static int bind_functions(struct function_search *search, struct probe *probe, struct error *error)
{
	const bool is_return = probe->kind == PROBE_URETPROBE;
	const enum function_view view = is_return ? VIEW_RETURN : VIEW_ENTRY;
	function_vector found = { 0 };

	search->probe = probe;
	search->has_matched = false;
	search->suggestion = (struct suggestion){ probe->name ? probe->name : "" };
	memset(search->left_out, 0, sizeof(search->left_out));
	if (is_return && !search->code)
		search->code = code_file_open(&search->code_files, search->file->fd,
					      search->file->path, NULL);
	if (is_return && search->code && code_file_is_go(search->code))
		return error_set(
			error, -EINVAL,
			"a uretprobe would crash a Go program, which moves its stacks; use a uprobe");
	if (probe->name && probe->offset &&
	    (is_return || HOST_MACHINE == EM_X86_64 || probe->offset % 4))
		return error_set(
			error, -EINVAL,
			"an offset that is not an instruction's would crash the process, and that cannot be checked here; probe the function's start");
	functions_find(&search->elf, view, matches, search, &found);
	vector_for_each(function, &found)
		bind_function(search, probe, *function, view);
	vector_free(&found);
	if (probe->match_count > MAX_FUNCTION_SITES)
		return error_set(error, -E2BIG,
				 "this matches over %d places in functions; narrow the pattern",
				 MAX_FUNCTION_SITES);
	if (report_left_out(search, probe, error))
		return -EINVAL;
	if (probe->match_count || (probe->path && is_glob(probe->path)))
		return 0;
	if (search->suggestion.best)
		return error_set(error, -ENOENT,
				 "no function in %s matches this; did you mean `%s`?",
				 search->file->path, search->suggestion.best);
	return error_set(
		error, -ENOENT,
		"no function in %s matches this; `tracenote query -l 'uprobe:PATH:*'` lists them",
		search->file->path);
}

int probed_file_bind_functions(struct plan *plan, struct probed_file *file, bool is_for_listing,
			       struct error *error)
{
	struct function_search search = { plan, file };
	bool is_open = false;
	int result = 0;

	for (size_t i = 0; !result && i < plan->script->probes.count; i++) {
		struct probe *probe = &plan->script->probes.items[i];

		if (!file->is_named[i] || probe_is_on_tracepoints(probe->kind))
			continue;
		if (!is_open)
			result = elf_file_open(&search.elf, file->fd, file->path, error);
		is_open = !result;
		if (!result && !is_for_listing)
			result = catalog_check_machine(&search.elf, error);
		if (!result)
			result = bind_functions(&search, probe, error);
		if (result)
			source_locate(&plan->script->source, probe->at, error);
	}
	if (is_open)
		elf_file_close(&search.elf);
	if (search.code)
		code_file_close(search.code);
	code_files_free(&search.code_files);
	hash_release_all(search.sites, free);
	return result;
}
