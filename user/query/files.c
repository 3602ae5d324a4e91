#include "query/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "elf/symbols.h"
#include "query/symbolizer.h"
#include "target/guard.h"

#define MAX_FUNCTION_SITES 16384

struct function_site {
	uint64_t key; /* its offset, doubled, plus 1 for a return */
	struct probe_site *site;
	UT_hash_handle hh;
};

/* Borrows `fd`. */
static struct probed_file *find_file(struct probed_files *files, int fd, const char *path)
{
	struct stat status = { 0 };
	struct probed_file *file;

	fstat(fd, &status);
	vector_for_each(known, &files->items) {
		if ((*known)->device == status.st_dev && (*known)->inode == status.st_ino)
			return *known;
	}
	file = memory_zeroed(1, sizeof(*file));
	*file = (struct probed_file){ status.st_dev, status.st_ino, string_copy(path),
				      fcntl(fd, F_DUPFD_CLOEXEC, 0), -1 };
	file->is_named = memory_zeroed(files->plan->script->probes.count, sizeof(bool));
	vector_push(&files->items, file);
	return file;
}

void probed_files_add_mapped(struct probed_files *files, const struct object *object)
{
	struct probed_file *file = find_file(files, object->fd, object->path);
	const struct script *script = files->plan->script;

	file->object = file->object ? file->object : object;
	for (size_t i = 0; i < script->probes.count; i++) {
		const struct probe *probe = &script->probes.items[i];

		file->is_named[i] |= probe_is_on_tracepoints(probe->kind) &&
				     (!probe->path || !fnmatch(probe->path, object->path, 0));
	}
}

static void warn(void *context, const char *text)
{
	(void)context;
	notice("warning: %s", text);
}

/* Closes `fd`. */
static int add_file(struct probed_files *files, size_t index, int fd, const char *path,
		    struct error *error)
{
	const struct load_request request = { fd, path, NULL, files->options->descriptions, warn };
	struct probed_file *file = find_file(files, fd, path);
	struct object *object = NULL;
	int result = 0;

	file->is_named[index] = true;
	if (file->guard < 0)
		file->guard = guard_open(fd);
	if (probe_is_on_tracepoints(files->plan->script->probes.items[index].kind) &&
	    !file->object) {
		result = catalog_load(files->catalog, &request, &object, error);
		file->object = object;
	}
	close(fd);
	return result;
}

/* `libc` stands for libc.so.6, and a program's name for the program. */
static bool is_short_for(const char *name, const char *path)
{
	const char *last = basename(path);

	return text_starts_with(last, name) && strchr(".-", last[strlen(name)]);
}

static int open_in_process(pid_t thread, const char *name)
{
	char *path = string_format(name ? "/proc/%d/root/%s" : "/proc/%d/exe", thread, name);
	int fd = !name || *name == '/' ? open_regular_file(AT_FDCWD, path) : -ENOENT;
	mapping_vector mappings = { 0 };

	if (name && !strchr(name, '/'))
		process_read_mappings(thread, &mappings);
	vector_for_each(mapping, &mappings) {
		if (fd < 0 && is_short_for(name, mapping->path))
			fd = process_open_mapping(thread, mapping);
	}
	mappings_free(&mappings);
	free(path);
	return fd;
}

/* A name with no slash may be a command on the PATH, or a library in the usual places. */
static int open_by_name(const char *name)
{
	char *folders = string_copy(getenv("PATH") ? getenv("PATH") : ""), *rest = folders;
	char *pattern = string_format("{/usr,}/lib{/*-linux-*,64,}/%s{,.so}{.[0-9]*,}", name);
	int fd = open_regular_file(AT_FDCWD, name);
	glob_t found;

	while (fd < 0 && rest && !strchr(name, '/')) {
		char *path = string_format("%s/%s", strsep(&rest, ":"), name);

		fd = open_regular_file(AT_FDCWD, path);
		free(path);
	}
	if (fd < 0 && !strchr(name, '/') && !glob(pattern, GLOB_BRACE, NULL, &found)) {
		fd = open_regular_file(AT_FDCWD, found.gl_pathv[0]);
		globfree(&found);
	}
	free(pattern);
	free(folders);
	return fd;
}

static int add_globbed(struct probed_files *files, size_t index, const char *pattern)
{
	struct error unused;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const int fd = open_regular_file(AT_FDCWD, found.gl_pathv[i]);

		if (fd >= 0)
			add_file(files, index, fd, found.gl_pathv[i], &unused);
	}
	globfree(&found);
	return 0;
}

static int add_probe_files(struct probed_files *files, size_t index, pid_t thread,
			   struct error *error)
{
	struct probe *probe = &files->plan->script->probes.items[index];
	const char *path = probe->path ? probe->path : files->options->scope.exe;
	char own[PATH_MAX] = "";
	int fd = -ENOENT;

	/* With no process to look in, usdt:A:B is bpftrace's usdt:PATH:NAME. */
	if (!path && !query_has_processes(files->options) && probe->provider) {
		path = probe->path = probe->provider;
		probe->provider = NULL;
	}
	if (!path && !query_has_processes(files->options))
		return error_set(
			error, -EINVAL,
			"this probe has no file; give it a path, or use -p, -c, --exe or -r");
	if (probe_is_on_tracepoints(probe->kind) && !probe->path)
		return 0;
	if (path && strpbrk(path, "*?["))
		return probe_is_on_tracepoints(probe->kind) && thread
			       ? 0
			       : add_globbed(files, index, path);
	if (thread)
		fd = open_in_process(thread, path);
	if (fd < 0 && path)
		fd = open_by_name(path);
	if (fd < 0)
		return error_set(error, fd,
				 "cannot open %s: %s; check the path, or use -p, -c, --exe or -r",
				 path ? path : "the process's program",
				 fd == -ENOEXEC ? "it is not a regular file" : strerror(-fd));
	if (!path && readlink(file_descriptor_path(fd).text, own, sizeof(own) - 1) < 0)
		own[0] = '\0';
	return add_file(files, index, fd, path ? path : own, error);
}

int probed_files_add_named(struct probed_files *files, pid_t pid, struct error *error)
{
	const struct script *script = files->plan->script;
	const pid_t thread = pid ? process_live_thread(pid) : 0;

	for (size_t i = 0; i < script->probes.count; i++) {
		const int result = script->probes.items[i].kind < PROBE_PROFILE
					   ? add_probe_files(files, i, thread, error)
					   : 0;

		if (result) {
			source_locate(&script->source, script->probes.items[i].at, error);
			return result;
		}
	}
	return 0;
}

struct function_search {
	struct plan *plan;
	struct probed_file *file;
	struct elf_file elf;
	struct function_site *sites;
};

static void bind_function(struct function_search *search, struct probe *probe, const char *name,
			  uint64_t address)
{
	const bool is_return = probe->kind == PROBE_URETPROBE;
	const char *path =
		probe->path && !strpbrk(probe->path, "*?[") ? probe->path : search->file->path;
	char suffix[24] = "";
	struct function_site *found;
	uint64_t offset, key;

	if (!elf_file_offset(&search->elf, address, 1, PF_X, &offset))
		return;
	key = 2 * offset + is_return;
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
	found->site->function = symbol_readable_name(name, true);
	found->site->function[strnlen(found->site->function, NAME_SIZE - 1)] = '\0';
	vector_push(&search->file->sites, found->site);
}

static bool matches_function(const char *pattern, const char *name)
{
	bool matches = !fnmatch(pattern, name, 0);

	for (int full = 0; !matches && full < 2 && text_starts_with(name, "_Z"); full++) {
		char *readable = symbol_readable_name(name, full);

		matches = !fnmatch(pattern, readable, 0);
		free(readable);
	}
	return matches;
}

static bool is_go(const struct elf_file *elf)
{
	GElf_Shdr header;

	return elf_file_section(elf, ".go.buildinfo", NULL, &header) ||
	       elf_file_section(elf, ".gopclntab", NULL, &header);
}

/*
 * A breakpoint in the middle of an instruction, or a return address that is none, kills a process.
 */
static int bind_functions(struct function_search *search, struct probe *probe, struct error *error)
{
	struct suggestion suggestion = { probe->name ? probe->name : "" };
	const bool is_return = probe->kind == PROBE_URETPROBE;

	if (is_return && is_go(&search->elf))
		return error_set(
			error, -EINVAL,
			"a uretprobe would crash a Go program, which moves its stacks; use a uprobe");
	if (probe->name && probe->offset &&
	    (is_return || HOST_MACHINE == EM_X86_64 || probe->offset % 4))
		return error_set(
			error, -EINVAL,
			"an offset that is not an instruction's would crash the process, and that cannot be checked here; probe the function's start");
	vector_for_each(symbol, &elf_file_symbols(&search->elf)->symbols) {
		if (!symbol->is_function || (is_return && (strstr(symbol->name, ".cold") ||
							   !strcmp(symbol->name, "_start"))))
			continue;
		if (probe->name ? matches_function(probe->name, symbol->name) &&
					  (!probe->offset || probe->offset < symbol->size)
				: symbol->address == probe->offset)
			bind_function(search, probe, symbol->name,
				      symbol->address + (probe->name ? probe->offset : 0));
		else if (!probe->match_count && probe->name)
			suggestion_consider(&suggestion, symbol->name);
	}
	if (probe->match_count > MAX_FUNCTION_SITES)
		return error_set(error, -E2BIG,
				 "this matches over %d functions; narrow the pattern",
				 MAX_FUNCTION_SITES);
	if (probe->match_count || (probe->path && strpbrk(probe->path, "*?[")))
		return 0;
	if (suggestion.best)
		return error_set(error, -ENOENT,
				 "no function in %s matches this; did you mean `%s`?",
				 search->file->path, suggestion.best);
	return error_set(
		error, -ENOENT,
		"no function in %s matches this; `tracenote query -l 'uprobe:PATH:*'` lists them",
		search->file->path);
}

static int bind_file(struct plan *plan, struct probed_file *file, struct error *error)
{
	struct function_search search = { plan, file };
	struct function_site *found;
	bool is_open = false;
	int result = 0;

	for (size_t i = 0; file->object && i < file->object->sites.count; i++) {
		struct probe_site *site =
			plan_add_usdt(plan, file->object->sites.items[i], file->is_named);

		if (site)
			vector_push(&file->sites, site);
	}
	for (size_t i = 0; !result && i < plan->script->probes.count; i++) {
		struct probe *probe = &plan->script->probes.items[i];

		if (!file->is_named[i] || probe_is_on_tracepoints(probe->kind))
			continue;
		if (!is_open)
			result = elf_file_open(&search.elf, file->fd, file->path, error);
		is_open = !result;
		if (!result)
			result = bind_functions(&search, probe, error);
		if (result)
			source_locate(&plan->script->source, probe->at, error);
	}
	if (is_open)
		elf_file_close(&search.elf);
	found = search.sites;
	HASH_CLEAR(hh, search.sites);
	for (struct function_site *next; found; found = next) {
		next = found->hh.next;
		free(found);
	}
	return result;
}

int probed_files_bind(struct probed_files *files, struct error *error)
{
	int result = 0;

	vector_for_each(file, &files->items) {
		if (!result && !(*file)->is_bound)
			result = bind_file(files->plan, *file, error);
		(*file)->is_bound = true;
	}
	return result;
}

void probed_files_free(struct probed_files *files)
{
	vector_for_each(file, &files->items) {
		file_close(&(*file)->fd);
		file_close(&(*file)->guard);
		vector_free(&(*file)->sites);
		free((*file)->is_named);
		free((*file)->path);
		free(*file);
	}
	vector_free(&files->items);
}
