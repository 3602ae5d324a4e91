#include "recorder/functions.h"

#include "elf/go.h"
#include "recorder/function_site.h"
#include "symbolize/exporter.h"
#include "symbolize/inlining.h"
#include "symbolize/placement.h"
#include "util/number.h"

#define MAX_REMEMBERED_FILES 16384
#define MAX_DECODED_SIZE (64 * MIB)

struct defined_function {
	uint64_t address;
	struct site *entry;
	size_t site_count; /* they follow the entry in the catalog */
};

struct function_file {
	struct file_version version;
	bool is_examined;
	struct object *object;                   /* NULL until it has a function */
	VECTOR(struct defined_function) defined; /* by address, between searches */
	UT_hash_handle hh;
};

struct wanted_function {
	const struct found_function *found;
	char *name;
	bool shows_arguments;
	const struct defined_function *twin; /* its sites with the other choice of that, or NULL */
	size_t first_probe;
	size_t probe_count; /* 0 if it is left out */
};

struct examination {
	const struct function_search *search;
	struct function_file *file;
	struct function_finder finder;
	VECTOR(struct wanted_function) wanted;
	function_probe_vector probes;
	size_t next_defined; /* in file->defined, as functions are found by address */
};

static void warn(void *context, const char *text)
{
	const struct examination *examination = context;
	char *line = string_format("warning: %s", text);

	notice_render(examination->search->warnings, line);
	free(line);
}

static uint64_t bits_for(const struct examination *examination, const char *name)
{
	return settings_want_function(examination->search->settings, examination->finder.elf->path,
				      name);
}

/* A copy that is asked for by its own name keeps that. */
static char *readable_name(const char *symbol)
{
	return symbol_role(symbol) == ROLE_WHOLE && !strchr(symbol, '@')
		       ? demangle_function(symbol)
		       : demangle_symbol(symbol, true);
}

static bool matches(void *context, const char *symbol)
{
	char *name = readable_name(symbol);
	const bool is_match = bits_for(context, name);

	free(name);
	return is_match;
}

/* Whether an earlier search has traced it as it is wanted now, maybe under another name. */
static bool is_traced(struct examination *examination, struct wanted_function *function)
{
	const struct defined_function *defined = examination->file->defined.items;
	const uint64_t address = function->found->symbol.address;
	const size_t count = examination->file->defined.count;
	size_t *next = &examination->next_defined;

	while (*next < count && defined[*next].address < address)
		++*next;
	for (size_t i = *next; i < count && defined[i].address == address; i++) {
		const char *name = defined[i].entry->tracepoint->spans.items[0];

		if (strcmp(name, function->name) == 0 &&
		    defined[i].entry->shows_arguments != function->shows_arguments)
			function->twin = &defined[i];
		else if (bits_for(examination, name))
			return true;
	}
	return false;
}

static void choose_functions(struct examination *examination)
{
	functions_find(&examination->finder);
	vector_for_each(found, &examination->finder.found) {
		struct wanted_function function = { found, readable_name(found->symbol.name) };

		function.shows_arguments = bits_for(examination, function.name) & PLAN_ARGUMENTS;
		if (is_traced(examination, &function))
			free(function.name);
		else
			vector_push(&examination->wanted, function);
	}
}

/* For patterns that name this file and one function, such as libpthread/pthread_create. */
static void remark_on_moved(struct examination *examination)
{
	struct function_finder *finder = &examination->finder;

	vector_for_each(rule, &examination->search->settings->rules) {
		const struct method_pattern pattern = selector_method(rule->selector);
		char *exporter;

		if (!rule->selector->function_ends || rule->selector->removes || !*pattern.file ||
		    strpbrk(pattern.file, "*?") || !method_searches(pattern, finder->elf->path))
			continue;
		exporter = function_find_exporter(finder->thread, pattern.name);
		if (exporter && !method_searches(pattern, exporter))
			function_finder_remark(
				finder,
				string_format("%s is not here but in %s; write %.*s/%s",
					      pattern.name, exporter, (int)strcspn(exporter, "."),
					      exporter, pattern.name));
		free(exporter);
	}
}

/* Fails if they have over `room` sites. */
static bool find_probes(struct examination *examination, size_t room)
{
	uint64_t decoded = 0;

	if (examination->wanted.count > room)
		return false;
	vector_for_each(function, &examination->wanted) {
		const uint64_t size = function->found->symbol.size;
		struct function_placement placement;

		function->first_probe = examination->probes.count;
		placement = function_place_probes(&examination->finder, function->found,
						  &examination->probes);
		function->probe_count = examination->probes.count - function->first_probe;
		decoded += size < MIB ? size : MIB;
		if (examination->probes.count > room || decoded > MAX_DECODED_SIZE)
			return false;
		if (placement.problem)
			function_remark_on_problem(&examination->finder, function->found,
						   placement);
	}
	return true;
}

static struct function_type read_type(struct examination *examination,
				      const struct wanted_function *function)
{
	const struct found_function *found = function->found;
	const struct function_type type = code_file_function_type(
		examination->finder.code,
		(struct prototype_request){
			&found->symbol, examination->probes.items[function->first_probe].address,
			found->role != ROLE_WHOLE });

	if (!type.prototype && !found->is_unused)
		function_finder_remark(
			&examination->finder,
			string_format(
				"the arguments of %s are not recorded, as it has no DWARF for them; build it with -g, or install its debug package",
				function->name));
	return type;
}

static struct defined_function add_sites(struct examination *examination,
					 const struct wanted_function *function)
{
	struct catalog *catalog = examination->search->files->catalog;
	struct function_type type = function->shows_arguments ? read_type(examination, function)
							      : (struct function_type){ 0 };
	const size_t first = catalog->sites.count;

	for (size_t i = 0; function->twin && i < function->twin->site_count; i++)
		catalog->sites.items[function->twin->entry->index + i]->has_twin = true;
	for (size_t i = 0; i < function->probe_count; i++) {
		const struct function_probe *probe =
			&examination->probes.items[function->first_probe + i];
		struct site_draft draft = function_site_draft(
			function->name, probe, function->shows_arguments ? &type : NULL);

		draft.site.has_twin = function->twin != NULL;
		elf_file_offset(examination->finder.elf, probe->address, 1, PF_X,
				&draft.site.offset);
		catalog_add_site(catalog, examination->file->object, &draft);
	}
	function_type_free(&type);
	return (struct defined_function){ function->found->symbol.address,
					  catalog->sites.items[first], function->probe_count };
}

static int compare_addresses(const void *left, const void *right)
{
	return compare_numbers(((const struct defined_function *)left)->address,
			       ((const struct defined_function *)right)->address);
}

static int add_functions(struct examination *examination, struct error *error)
{
	const struct elf_file *elf = examination->finder.elf;
	struct function_file *file = examination->file;
	const struct function_search *search = examination->search;
	const int result = file_set_adopt(search->files, elf->fd, elf->path, &file->object, error);
	typeof(file->defined) added = { 0 };

	if (result == -EAGAIN)
		return error_set(error, result,
				 "%s is being overwritten; try again when that is done", elf->path);
	if (result)
		return result;
	if (!file->object->sites.count)
		file->object->is_library = elf->is_library;
	vector_for_each(function, &examination->wanted) {
		if (function->probe_count)
			vector_push(&added, add_sites(examination, function));
	}
	/* Only now, as each `twin` points into this vector. */
	vector_for_each(function, &added) {
		if (function->entry->tracepoint->is_function)
			vector_push(&file->defined, *function);
	}
	vector_free(&added);
	vector_sort(&file->defined, compare_addresses);
	if (elf->is_library && search->unfiltered_by) {
		char *text = string_format(
			"with %s, every process that uses %s pays for its traced functions; on a busy host, trace one process with -p",
			search->unfiltered_by, elf->path);

		warn(examination, text);
		free(text);
	}
	return 0;
}

static int examine(struct function_set *set, struct examination *examination, struct error *error)
{
	struct function_finder *finder = &examination->finder;
	const struct elf_file *elf = finder->elf;
	const size_t room = CATALOG_MAX_SITES - examination->search->files->catalog->sites.count;
	int result;

	choose_functions(examination);
	if (elf_file_is_go(elf) && (examination->wanted.count || !elf->is_library))
		return error_set(
			error, -ENOTSUP,
			"cannot trace functions in %s: it is Go, whose goroutines move between threads and restart a function to grow its stack, so entries and exits would not pair up; use Go's own tracer, or name a C library as in methods=libz/deflate",
			elf->path);
	/* Reading every library's DWARF, for a function that has no symbol there, would be slow. */
	if (examination->wanted.count || (!elf->is_library && !finder->found.count))
		functions_remark_on_inlining(finder);
	if (!finder->found.count)
		remark_on_moved(examination);
	if (!find_probes(examination,
			 room < MAX_SLOTS - set->site_count ? room : MAX_SLOTS - set->site_count))
		return error_set(
			error, -E2BIG,
			"%zu functions match in %s, which takes a recorder past its %d sites; use a narrower pattern",
			examination->wanted.count, elf->path, MAX_SLOTS);
	set->site_count += examination->probes.count;
	result = examination->probes.count ? add_functions(examination, error) : 0;
	function_finder_report(finder, warn, examination);
	return result;
}

static struct function_file *find_or_add_file(struct function_set *set,
					      const struct file_version *version)
{
	struct function_file *file;

	HASH_FIND(hh, set->files, version, sizeof(*version), file);
	if (!file) {
		file = memory_copy(&(struct function_file){ *version }, sizeof(*file));
		HASH_ADD(hh, set->files, version, sizeof(*version), file);
	}
	return file;
}

static bool is_current(const struct file_version *version, int fd)
{
	const struct file_version now = file_version_of(fd);

	return memcmp(&now, version, sizeof(now)) == 0;
}

static void free_file(struct function_file *file)
{
	vector_free(&file->defined);
	free(file);
}

int function_set_examine(struct function_set *set, const struct mapped_file *mapped,
			 const struct function_search *search, struct error *error)
{
	struct function_file *file = find_or_add_file(set, &mapped->version);
	struct examination examination = { search,
					   file,
					   { &mapped->code->elf, mapped->code, VIEW_SPAN,
					     search->thread, matches, &examination } };
	int result = 0;

	/* The file was detached and closed, so its functions have to be added again. */
	if (file->object && file->object->fd < 0) {
		file->object = NULL;
		file->defined.count = 0;
		file->is_examined = false;
	}
	/* An earlier version's symbols would put probes in the wrong places. */
	if (!file->is_examined && settings_search_file(search->settings, mapped->code->elf.path) &&
	    is_current(&mapped->version, mapped->code->elf.fd))
		result = examine(set, &examination, error);
	file->is_examined = true;
	vector_for_each(function, &examination.wanted)
		free(function->name);
	vector_free(&examination.wanted);
	vector_free(&examination.probes);
	function_finder_free(&examination.finder);
	/* Past the limit, a file with no traced function is just searched again each time. */
	if (!file->object && HASH_COUNT(set->files) > MAX_REMEMBERED_FILES) {
		HASH_DEL(set->files, file);
		free_file(file);
	}
	return result;
}

void function_set_reset(struct function_set *set)
{
	for (struct function_file *file = set->files; file; file = file->hh.next)
		file->is_examined = false;
}

void function_set_free(struct function_set *set)
{
	hash_release_all(set->files, free_file);
}
