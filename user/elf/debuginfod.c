#include "elf/debuginfod.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#include "os/child.h"
#include "os/file.h"
#include "util/text.h"
#include "util/vector.h"

/* elfutils' own client, so that no HTTP library is loaded into the tracer. */
#define CLIENT "debuginfod-find"

/* Of two settings of one variable, getenv finds the first. */
static int spawn_client(pid_t *pid, const char *servers, const char *build_id, int output)
{
	char *const arguments[] = { CLIENT, "debuginfo", (char *)build_id, NULL };
	string_vector variables = { 0 };
	posix_spawn_file_actions_t actions;
	int result;

	vector_push(&variables, string_format("DEBUGINFOD_URLS=%s", servers));
	for (char **each = environ; *each; each++)
		vector_push(&variables, string_copy(*each));
	vector_push(&variables, string_copy("DEBUGINFOD_TIMEOUT=5"));
	vector_push(&variables, string_copy("DEBUGINFOD_MAXTIME=60"));
	vector_push(&variables, NULL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	result = posix_spawnp(pid, CLIENT, &actions, NULL, arguments, variables.items);
	posix_spawn_file_actions_destroy(&actions);
	string_vector_free(&variables);
	return result;
}

/* The client's last line is the file's path, or why there is none. */
char *debuginfod_fetch(const char *build_id)
{
	const char *servers = getenv(DEBUGINFOD_VARIABLE);
	char said[2 * PATH_MAX] = "", *line;
	int ends[2], failure;
	pid_t pid;

	if (!build_id || !servers || !*servers || pipe2(ends, O_CLOEXEC))
		return NULL;
	failure = spawn_client(&pid, servers, build_id, ends[1]);
	close(ends[1]);
	file_read_fully(ends[0], said, sizeof(said) - 1);
	close(ends[0]);
	if (failure) {
		notice("warning: " DEBUGINFOD_VARIABLE " needs " CLIENT ": %s; install debuginfod",
		       strerror(failure));
		return NULL;
	}
	child_reap(pid, SECOND);
	line = text_trim(said);
	line = strrchr(line, '\n') ? strrchr(line, '\n') + 1 : line;
	if (*line == '/')
		return string_copy(line);
	if (!text_ends_with(line, strerror(ENOENT)))
		notice("warning: no debug file for build id %s: %s; check " DEBUGINFOD_VARIABLE,
		       build_id, line);
	return NULL;
}
