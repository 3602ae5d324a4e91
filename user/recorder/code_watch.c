#include "recorder/code_watch.h"

#include <unistd.h>

#include "helper/untrusted.h"
#include "os/file.h"

struct code_watch {
	struct code_watch_deps deps;
	bool has_warned_of_limits;
	struct function_set functions;
};

static void warn(void *console, const char *text)
{
	console_warn(console, text);
}

struct code_watch *code_watch_new(const struct code_watch_deps *deps)
{
	deps->address_spaces->warn = warn;
	deps->address_spaces->warn_context = deps->console;
	return memory_copy(&(struct code_watch){ *deps }, sizeof(struct code_watch));
}

void code_watch_free(struct code_watch *watch)
{
	if (watch)
		function_set_free(&watch->functions);
	free(watch);
}

/* With --exe the file is attached before any process maps it, so it gets a user of its own. */
static void keep_exe(struct address_spaces *address_spaces, const char *path)
{
	const int fd = open_regular_file(path);
	struct mapped_file *file;
	char *real_path;

	if (fd < 0)
		return;
	real_path = file_path_of_descriptor(fd);
	file = *real_path ? address_spaces_add_file(address_spaces, fd, real_path, NULL) : NULL;
	if (file)
		file->users++;
	free(real_path);
	close(fd);
}

void code_watch_start(const struct code_watch *watch)
{
	if (watch->deps.scope->exe)
		keep_exe(watch->deps.address_spaces, watch->deps.scope->exe);
}

const struct mapped_file *code_watch_add_file(const struct code_watch *watch, int fd,
					      const char *path, const char *root)
{
	return address_spaces_add_file(watch->deps.address_spaces, fd, path, root);
}

void code_watch_take_mappings(const struct code_watch *watch, pid_t pid, pid_t thread,
			      const mapping_vector *mappings, uint64_t read_at)
{
	address_spaces_update(watch->deps.address_spaces, pid, thread, mappings, read_at);
}

void code_watch_replace_memory(const struct code_watch *watch, pid_t pid, pid_t parent,
			       uint64_t time)
{
	address_spaces_replace(watch->deps.address_spaces, pid, parent, time);
}

int code_watch_search_file(struct code_watch *watch, const struct mapped_file *file,
			   const struct settings *settings, struct buffer *warnings,
			   struct error *error)
{
	const struct follower_scope *scope = watch->deps.scope;
	struct function_search search = { settings, follower_files(watch->deps.follower),
					  warnings };

	search.thread = scope->command ? scope->command->pid : scope->pid;
	search.unfiltered_by = scope->follows  ? "--follow"
			       : scope->exe    ? "--exe"
			       : scope->cgroup ? "--cgroup"
			       : scope->unit   ? "--unit"
					       : NULL;
	return function_set_examine(&watch->functions, file, &search, error);
}

int code_watch_search_all(struct code_watch *watch, const struct settings *settings,
			  struct buffer *warnings, struct error *error)
{
	int result = 0;

	function_set_reset(&watch->functions);
	for (const struct mapped_file *file = watch->deps.address_spaces->files; file && !result;
	     file = file->hh.next) {
		if (file->users)
			result = code_watch_search_file(watch, file, settings, warnings, error);
	}
	return result;
}

void code_watch_check_limits(struct code_watch *watch)
{
	if (watch->has_warned_of_limits ||
	    !code_files_hit_limit(&watch->deps.address_spaces->code_files))
		return;
	watch->has_warned_of_limits = true;
	console_warn(
		watch->deps.console,
		"some symbols or debug information cost too much to read, so functions may be left out and stacks cut short; trace fewer processes, or strip the largest files");
}
