#include "recorder/functions.h"

#include "disasm/function.h"
#include "elf/demangle.h"
#include "options/methods.h"
#include "symbolize/functions.h"
#include "util/number.h"

#define MAX_WARNINGS 5
#define MAX_REMEMBERED_FILES 16384
#define MAX_DECODED_SIZE (64 * MIB)

struct defined_function {
	const struct tracepoint *entry;
	uint64_t address;
};

struct function_file {
	struct file_version version;
	bool is_examined;
	struct object *object;                   /* NULL until it has a function */
	VECTOR(struct defined_function) defined; /* by address, between searches */
	UT_hash_handle hh;
};

struct wanted_function {
	const struct symbol *symbol;
	char *name;
	size_t first_probe;
	size_t probe_count; /* 0 if it is left out */
};

struct examination {
	const struct function_search *search;
	struct function_file *file;
	struct code_file *code;
	VECTOR(struct wanted_function) wanted;
	function_probe_vector probes;
	size_t left_out;
	size_t next_defined; /* in file->defined, as functions are offered by address */
};

static void warn(const struct examination *examination, char *text)
{
	notice_render(examination->search->warnings, text);
	free(text);
}

static bool is_wanted(const struct examination *examination, const char *name)
{
	return settings_want_function(examination->search->settings, examination->code->elf.path,
				      name);
}

/* Whether an earlier search has traced it under another name, which is still wanted. */
static bool is_traced(struct examination *examination, uint64_t address)
{
	const struct defined_function *defined = examination->file->defined.items;
	const size_t count = examination->file->defined.count;
	size_t *next = &examination->next_defined;

	while (*next < count && defined[*next].address < address)
		++*next;
	for (size_t i = *next; i < count && defined[i].address == address; i++) {
		if (is_wanted(examination, defined[i].entry->spans.items[0]))
			return true;
	}
	return false;
}

static bool matches(void *context, const struct symbol *symbol)
{
	struct examination *examination = context;
	char *name = demangle_function(symbol->name);
	const bool is_match =
		is_wanted(examination, name) && !is_traced(examination, symbol->address);

	free(name);
	return is_match;
}

static void choose_functions(struct examination *examination)
{
	function_vector found = { 0 };

	functions_find(&examination->code->elf, VIEW_SPAN, matches, examination, &found);
	vector_for_each(symbol, &found)
		vector_push(
			&examination->wanted,
			(struct wanted_function){ *symbol, demangle_function((*symbol)->name) });
	vector_free(&found);
}

/* Fails if they have over `room` sites. */
static bool find_probes(struct examination *examination, size_t room)
{
	const char *path = examination->code->elf.path;
	uint64_t decoded = 0;

	if (examination->wanted.count > room)
		return false;
	vector_for_each(function, &examination->wanted) {
		const char *problem;

		function->first_probe = examination->probes.count;
		problem = function_find_probes(examination->code, function->symbol,
					       &examination->probes);
		function->probe_count = examination->probes.count - function->first_probe;
		decoded += function->symbol->size < MIB ? function->symbol->size : MIB;
		if (examination->probes.count > room || decoded > MAX_DECODED_SIZE)
			return false;
		if (problem && examination->left_out++ < MAX_WARNINGS)
			warn(examination,
			     string_format(
				     "warning: %s: %s is left out, as %s; trace its caller or what it calls",
				     path, function->name, problem));
	}
	if (examination->left_out > MAX_WARNINGS)
		warn(examination,
		     string_format(
			     "warning: %s: %zu more functions are left out; name one to see why",
			     path, examination->left_out - MAX_WARNINGS));
	return true;
}

static const struct site *add_site(const struct examination *examination, const char *name,
				   const struct function_probe *probe)
{
	const struct operand operands[] = {
		operand_in_register(HOST_MACHINE == EM_X86_64 ? REGISTER_X86_SP
							      : REGISTER_ARM64_SP),
		[GUARD_OPERAND] = probe->operand,
	};
	struct site_draft draft = {
		.component = string_copy(FUNCTION_COMPONENT),
		.name = string_format("%s%s", name, probe->is_exit ? "__exit" : "__entry"),
		.id = -1,
		.tracepoint = { .type = probe->is_exit ? TYPE_EXIT : TYPE_ENTRY,
				.level = DEFAULT_LEVEL,
				.is_function = true },
		.site = { .address = probe->address,
			  .guard = memory_copy(&probe->guard, sizeof(probe->guard)),
			  .operands = memory_copy(operands, sizeof(operands)),
			  .operand_count = 1 + (probe->operand.form != OPERAND_UNREADABLE) },
	};
	struct buffer text = { 0 };

	for (const char *next = name; *next; next++)
		buffer_fill(&text, *next, *next == '%' ? 2 : 1);
	site_draft_set_template(&draft, buffer_string(&text));
	site_draft_add_stack_pointer(&draft);
	vector_push(&draft.tracepoint.spans, string_copy(name));
	elf_file_offset(&examination->code->elf, probe->address, 1, PF_X, &draft.site.offset);
	return catalog_add_site(examination->search->files->catalog, examination->file->object,
				&draft);
}

static int compare_addresses(const void *left, const void *right)
{
	return compare_numbers(((const struct defined_function *)left)->address,
			       ((const struct defined_function *)right)->address);
}

static int add_functions(const struct examination *examination, struct error *error)
{
	const struct elf_file *elf = &examination->code->elf;
	struct function_file *file = examination->file;
	const struct function_search *search = examination->search;
	const int result = file_set_adopt(search->files, elf->fd, elf->path, &file->object, error);

	if (result == -EAGAIN)
		return error_set(error, result,
				 "%s is being overwritten; try again when that is done", elf->path);
	if (result)
		return result;
	if (!file->object->sites.count)
		file->object->is_library = elf->is_library;
	vector_for_each(function, &examination->wanted) {
		for (size_t i = 0; i < function->probe_count; i++) {
			const struct site *site =
				add_site(examination, function->name,
					 &examination->probes.items[function->first_probe + i]);

			if (!i && site->tracepoint->is_function)
				vector_push(&file->defined,
					    (struct defined_function){ site->tracepoint,
								       function->symbol->address });
		}
	}
	vector_sort(&file->defined, compare_addresses);
	if (elf->is_library && search->unfiltered_by)
		warn(examination,
		     string_format(
			     "warning: with %s, every process that uses %s pays for its traced functions; on a busy host, trace one process with -p",
			     search->unfiltered_by, elf->path));
	return 0;
}

static int examine(struct function_set *set, struct examination *examination, struct error *error)
{
	const struct elf_file *elf = &examination->code->elf;
	const size_t room = CATALOG_MAX_SITES - examination->search->files->catalog->sites.count;

	choose_functions(examination);
	if (code_file_is_go(examination->code) && (examination->wanted.count || !elf->is_library))
		return error_set(
			error, -ENOTSUP,
			"cannot trace functions in %s: it is Go, whose goroutines move between threads and restart a function to grow its stack, so entries and exits would not pair up; use Go's own tracer, or name a C library as in methods=libz/deflate",
			elf->path);
	if (!find_probes(examination,
			 room < MAX_SLOTS - set->site_count ? room : MAX_SLOTS - set->site_count))
		return error_set(
			error, -E2BIG,
			"%zu functions match in %s, which takes a recorder past its %d sites; use a narrower pattern",
			examination->wanted.count, elf->path, MAX_SLOTS);
	set->site_count += examination->probes.count;
	return examination->probes.count ? add_functions(examination, error) : 0;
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
	struct examination examination = { search, file, mapped->code };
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
