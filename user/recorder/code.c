/* Keeps track of the traced processes' code, once stacks, callers or functions are asked for. */
#include <limits.h>
#include <unistd.h>

#include "helper/untrusted.h"
#include "os/file.h"
#include "recorder/parts.h"

static struct address_spaces *address_spaces_of(const struct recorder *recorder)
{
	return &capture_stacks(recorder->capture)->spaces;
}

static void read_process(void *spaces, pid_t pid, const char *command)
{
	(void)command;
	address_spaces_read(spaces, pid);
}

/* With --exe, the file is attached before any process runs it. */
static void keep_exe(struct address_spaces *spaces, const char *path)
{
	const int fd = open_regular_file(path);
	char real_path[PATH_MAX] = "";
	struct mapped_file *file = fd >= 0 && readlink(file_descriptor_path(fd).text, real_path,
						       sizeof(real_path) - 1) > 0
					   ? address_spaces_add_file(spaces, fd, real_path, NULL)
					   : NULL;

	if (file)
		file->users++;
	if (fd >= 0)
		close(fd);
}

void recorder_watch_code(struct recorder *recorder, const struct settings *settings)
{
	if (recorder->watches_code || !settings_need_code(settings))
		return;
	recorder->watches_code = true;
	if (recorder->options.scope.exe)
		keep_exe(address_spaces_of(recorder), recorder->options.scope.exe);
	follower_each_process(recorder->follower, read_process, address_spaces_of(recorder));
}

static int examine(struct recorder *recorder, const struct settings *settings,
		   const struct mapped_file *file, struct buffer *warnings, struct error *error)
{
	const struct follower_scope *scope = &recorder->options.scope;
	struct function_search search = { settings, follower_files(recorder->follower), warnings };

	if (scope->follows || scope->exe)
		search.unfiltered_by = scope->follows ? "--follow" : "--exe";
	return function_set_examine(&recorder->functions, file, &search, error);
}

int recorder_find_functions(struct recorder *recorder, const struct settings *settings,
			    struct buffer *warnings, struct error *error)
{
	int result = 0;

	function_set_reset(&recorder->functions);
	for (const struct mapped_file *file = address_spaces_of(recorder)->files; file && !result;
	     file = file->hh.next) {
		if (file->users)
			result = examine(recorder, settings, file, warnings, error);
	}
	/* The new tracepoints need plans even if these settings are refused. */
	recorder_extend(recorder, 0, &(mapped_vector){ 0 });
	return result;
}

void recorder_examine_file(void *context, int fd, const char *path, const char *root)
{
	struct recorder *recorder = context;
	const struct mapped_file *file =
		recorder->watches_code
			? address_spaces_add_file(address_spaces_of(recorder), fd, path, root)
			: NULL;
	struct buffer warnings = { 0 };
	struct error error;
	int result;

	if (!file || !recorder->is_live)
		return;
	result = examine(recorder, recorder->settings, file, &warnings, &error);
	recorder_say_rendered(recorder, &warnings);
	buffer_free(&warnings);
	if (result && recorder->options.scope.command && !recorder->has_been_ready) {
		recorder->refusal = error;
		recorder->refusal_code = result;
	} else if (result) {
		recorder_say(recorder, "warning: %s", error.text);
	}
}

void recorder_tell_of_code_limits(struct recorder *recorder)
{
	if (recorder->has_told_of_code_limits ||
	    !code_files_hit_limit(&address_spaces_of(recorder)->code_files))
		return;
	recorder->has_told_of_code_limits = true;
	recorder_say(
		recorder,
		"warning: some symbols or debug information cost too much to read, so functions may be left out and stacks cut short; trace fewer processes, or strip the largest files");
}

void recorder_take_mappings(void *context, pid_t pid, pid_t thread, const mapping_vector *mappings)
{
	const struct recorder *recorder = context;

	if (recorder->watches_code)
		address_spaces_update(address_spaces_of(recorder), pid, thread, mappings);
}

void recorder_replace_memory(void *context, pid_t pid, pid_t parent, uint64_t time)
{
	const struct recorder *recorder = context;

	if (recorder->watches_code)
		address_spaces_replace(address_spaces_of(recorder), pid, parent, time);
}

/* They are written out before any record that uses them is in the history, for `recover`. */
void recorder_define_frames(void *context, const frame_vector *frames, size_t first)
{
	const struct recorder *recorder = context;

	for (size_t i = first; i < frames->count; i++)
		trace_writer_declare_frame(recorder->definitions, frames->items[i]);
	trace_writer_flush(recorder->definitions);
}
