#include "kernel/tracefs.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/file.h"
#include "util/text.h"
#include "util/units.h"

#define MAX_FORMAT_SIZE MIB
#define MAX_FUNCTION_LIST_SIZE (64 * MIB)

static int mount_detached(void)
{
	const int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	int fd;

	if (context < 0)
		return errno_code();
	fd = syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
		     ? -1
		     : (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	fd = fd < 0 ? errno_code() : fd;
	close(context);
	return fd;
}

int tracefs_open(struct tracefs *tracefs, struct error *error)
{
	struct statfs status;
	int fd;

	if (tracefs->fd)
		return 0;
	fd = open("/sys/kernel/tracing", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstatfs(fd, &status) || status.f_type != TRACEFS_MAGIC) {
		file_close(&fd);
		fd = mount_detached();
	}
	if (fd < 0)
		return error_set(
			error, -ENOTSUP,
			"cannot read tracefs: %s; run as root, or use a rawtracepoint, which does without",
			strerror(-fd));
	tracefs->fd = fd;
	return 0;
}

void tracefs_find_events(const struct tracefs *tracefs, const char *category, const char *name,
			 string_vector *found)
{
	char *pattern = string_format("%s/events/%s/%s/enable",
				      file_descriptor_path(tracefs->fd).text, category, name);
	const size_t start = strlen(file_descriptor_path(tracefs->fd).text) + strlen("/events/");
	glob_t paths;

	if (glob(pattern, 0, NULL, &paths) == 0) {
		for (char **path = paths.gl_pathv; *path; path++)
			vector_push(found, string_slice(*path + start,
							strlen(*path) - start - strlen("/enable")));
		globfree(&paths);
	}
	free(pattern);
}

int tracefs_read_format(const struct tracefs *tracefs, const char *event, struct buffer *out)
{
	char *path = string_format("events/%s/format", event);
	const int result = file_read_at(tracefs->fd, path, MAX_FORMAT_SIZE, out);

	free(path);
	return result;
}

static int compare_functions(const void *left, const void *right)
{
	return strcmp(((const struct kernel_function *)left)->name,
		      ((const struct kernel_function *)right)->name);
}

/* A line is a name, and maybe a module in brackets. */
int tracefs_read_functions(struct tracefs *tracefs, struct error *error)
{
	int result = tracefs_open(tracefs, error);

	if (result || tracefs->functions.count)
		return result;
	result = file_read_at(tracefs->fd, "available_filter_functions", MAX_FUNCTION_LIST_SIZE,
			      &tracefs->function_list);
	if (result)
		return error_set(
			error, -ENOTSUP,
			"the kernel does not list the functions that can be probed: %s; use a tracepoint",
			strerror(-result));
	for (char *rest = buffer_string(&tracefs->function_list), *line;
	     (line = strsep(&rest, "\n"));) {
		struct kernel_function function = { strsep(&line, " ") };

		if (line && *line++ == '[')
			function.module = strsep(&line, "]");
		if (*function.name && !text_starts_with(function.name, "__ftrace_invalid_address"))
			vector_push(&tracefs->functions, function);
	}
	vector_sort(&tracefs->functions, compare_functions);
	return 0;
}

bool tracefs_has_function(const struct tracefs *tracefs, const char *name)
{
	return tracefs->functions.count &&
	       bsearch(&(struct kernel_function){ name }, tracefs->functions.items,
		       tracefs->functions.count, sizeof(struct kernel_function), compare_functions);
}

void tracefs_close(struct tracefs *tracefs)
{
	if (tracefs->fd)
		close(tracefs->fd);
	buffer_free(&tracefs->function_list);
	vector_free(&tracefs->functions);
}
