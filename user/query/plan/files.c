#include "query/plan/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalog/load.h"
#include "elf/file.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "process/guard.h"
#include "query/plan/matching.h"
#include "query/plan/remarks.h"
#include "util/text.h"

struct keyed_site {
	uint64_t key;
	struct probe_site *site;
	UT_hash_handle hh;
};

/* Borrows `fd`. The probes that named a file go on to its new contents. */
static struct probed_file *find_file(struct probed_files *files, int fd, const char *path)
{
	const size_t probe_count = files->plan->script->probes.count;
	const struct probed_file *earlier = NULL;
	struct stat status = { 0 };
	struct probed_file *file;

	fstat(fd, &status);
	vector_for_each(known, &files->items) {
		if ((*known)->device != status.st_dev || (*known)->inode != status.st_ino)
			continue;
		if (!(*known)->is_retired)
			return *known;
		earlier = *known;
	}
	file = memory_zeroed(1, sizeof(*file));
	*file = (struct probed_file){ status.st_dev, status.st_ino, string_copy(path),
				      fcntl(fd, F_DUPFD_CLOEXEC, 0), -1 };
	file->is_named = memory_zeroed(probe_count, sizeof(bool));
	if (earlier)
		memcpy(file->is_named, earlier->is_named, probe_count * sizeof(bool));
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

		file->is_named[i] |= probe_type_has(probe->type, PROBE_ON_TRACEPOINT) &&
				     (!probe->path || !fnmatch(probe->path, object->path, 0));
	}
}

static int load_alone(const struct probed_files *files, struct probed_file *file,
		      struct error *error)
{
	const struct load_request request = {
		file->fd,       file->path,
		NULL,           files->options->descriptions,
		remark_warning, .is_for_listing = files->is_for_listing
	};
	struct object *object = NULL;
	const int result = catalog_load(files->catalog, &request, &object, error);

	file->object = object;
	return result;
}

/* Closes `fd`. */
static int add_file(struct probed_files *files, size_t index, int fd, const char *path,
		    struct error *error)
{
	struct probed_file *file = find_file(files, fd, path);
	int result = 0;

	file->is_named[index] = true;
	if (file->guard < 0)
		file->guard = guard_open(fd);
	if (probe_type_has(files->plan->script->probes.items[index].type, PROBE_ON_TRACEPOINT) &&
	    !file->object)
		result = files->follower ? follower_load_file(files->follower, fd, path,
							      &file->object, error)
					 : load_alone(files, file, error);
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
	int fd = !name || *name == '/' ? open_regular_file(path) : -ENOENT;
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
	int fd = open_regular_file(name);
	glob_t found;

	while (fd < 0 && rest && !strchr(name, '/')) {
		char *path = string_format("%s/%s", strsep(&rest, ":"), name);

		fd = open_regular_file(path);
		free(path);
	}
	if (fd < 0 && !strchr(name, '/') && !glob(pattern, GLOB_BRACE, NULL, &found)) {
		fd = open_regular_file(found.gl_pathv[0]);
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
		const int fd = open_regular_file(found.gl_pathv[i]);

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
	if (probe_type_has(probe->type, PROBE_ON_TRACEPOINT) && !probe->path)
		return 0;
	if (path && is_glob(path))
		return probe_type_has(probe->type, PROBE_ON_TRACEPOINT) && thread
			       ? 0
			       : add_globbed(files, index, path);
	if (thread)
		fd = open_in_process(thread, path);
	if (fd < 0 && path && !untrusted_refusal(fd))
		fd = open_by_name(path);
	if (untrusted_refusal(fd))
		return error_set(error, fd, "%s %s", path ? path : "the process's program",
				 untrusted_refusal(fd));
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
		const int result = probe_type_has(script->probes.items[i].type, PROBE_IN_FILE)
					   ? add_probe_files(files, i, thread, error)
					   : 0;

		if (result) {
			source_locate(&script->source, script->probes.items[i].at, error);
			return result;
		}
	}
	return 0;
}

struct code_file *file_binding_code(struct file_binding *binding)
{
	if (!binding->code)
		binding->code = code_file_open(&binding->code_files, binding->file->fd,
					       binding->file->path, NULL);
	return binding->code;
}

struct probe_site **file_binding_site(struct file_binding *binding, uint64_t key)
{
	struct keyed_site *found;

	HASH_FIND(hh, binding->sites, &key, sizeof(key), found);
	if (!found) {
		found = memory_copy(&(struct keyed_site){ key }, sizeof(*found));
		HASH_ADD(hh, binding->sites, key, sizeof(key), found);
	}
	return &found->site;
}

static int run_file_hooks(struct plan *plan, struct probed_file *file, bool is_for_listing,
			  struct error *error)
{
	struct file_binding binding = { plan, file };
	bool is_open = false;
	int result = 0;

	for (size_t i = 0; !result && i < plan->script->probes.count; i++) {
		struct probe *probe = &plan->script->probes.items[i];

		if (!file->is_named[i] || !probe->type->bind_file)
			continue;
		if (!is_open)
			result = elf_file_open(&binding.elf, file->fd, file->path, error);
		is_open = !result;
		if (!result && !is_for_listing)
			result = catalog_check_machine(&binding.elf, error);
		if (!result)
			result = probe->type->bind_file(&binding, probe, error);
		if (result)
			source_locate(&plan->script->source, probe->at, error);
	}
	if (is_open)
		elf_file_close(&binding.elf);
	if (binding.code)
		code_file_close(binding.code);
	code_files_free(&binding.code_files);
	hash_release_all(binding.sites, free);
	return result;
}

static int bind_file(struct plan *plan, struct probed_file *file, bool is_for_listing,
		     struct error *error)
{
	for (size_t i = 0; file->object && i < file->object->sites.count; i++) {
		struct probe_site *site =
			plan_add_tracepoint(plan, file->object->sites.items[i], file->is_named);

		if (site)
			vector_push(&file->sites, site);
	}
	return run_file_hooks(plan, file, is_for_listing, error);
}

int probed_files_bind(struct probed_files *files, struct error *error)
{
	int result = 0;

	vector_for_each(file, &files->items) {
		if (!result && !(*file)->is_bound)
			result = bind_file(files->plan, *file, files->is_for_listing, error);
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
