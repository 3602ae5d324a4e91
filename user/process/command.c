#include "process/command.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tracenote/lane_wire.h>
#include <unistd.h>

#include "helper/helper.h"
#include "os/capability.h"
#include "os/file.h"
#include "util/memory.h"
#include "util/number.h"

/* Exit statuses, as a shell gives them. */
#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL_BASE 128

static int switch_user(const struct passwd *user)
{
	if (user->pw_uid == getuid() && user->pw_uid == geteuid())
		return 0;
	return initgroups(user->pw_name, user->pw_gid) || setgid(user->pw_gid) ||
	       setuid(user->pw_uid) || setenv("HOME", user->pw_dir, 1) ||
	       setenv("USER", user->pw_name, 1) || setenv("LOGNAME", user->pw_name, 1);
}

static _Noreturn void run_child(int channel, char *const *arguments, const struct passwd *user)
{
	int status = EXIT_FAILURE;
	struct error error;
	char go;

	/* The ptracer is a sibling of this process, which Yama would not otherwise let attach. */
	prctl(PR_SET_PTRACER, getppid());
	if (write(channel, "", 1) != 1 || file_read_fully(channel, &go, 1) != 1)
		_exit(status);
	prctl(PR_SET_PTRACER, 0);
	if (user && switch_user(user)) {
		error_describe(&error, "cannot become user %s: %m; run as root", user->pw_name);
	} else {
		execvp(arguments[0], arguments);
		status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
		error_describe(&error, "cannot run %s: %m; check the %s", arguments[0],
			       status == STATUS_NOT_FOUND ? "name and PATH"
							  : "file and its permissions");
	}
	file_write_all(channel, error.text, strlen(error.text));
	_exit(status);
}

static const struct passwd *find_user(const char *name)
{
	const struct passwd *user = getpwnam(name);
	int64_t uid;

	return !user && number_parse(name, 0, UINT32_MAX - 1, &uid) ? getpwuid(uid) : user;
}

static bool only_ancestors_may_ptrace(void)
{
	struct buffer scope = { 0 };
	bool is_restricted;

	if (has_capability(CAP_SYS_PTRACE))
		return false;
	file_read_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", KIB, &scope);
	is_restricted = *buffer_string(&scope) == '1';
	buffer_free(&scope);
	return is_restricted;
}

/* In the child. The command reaches the pipe through /proc, so it inherits no descriptor. */
static void name_recorder(int pipe, bool follows)
{
	struct stat status = { 0 };

	fstat(pipe, &status);
	setenv(LANE_RECORDER_VARIABLE,
	       string_format("%d:%llu:/proc/%d/fd/%d", follows ? 0 : getpid(),
			     (unsigned long long)status.st_ino, getppid(), pipe),
	       1);
}

int command_start(struct command *command, char *const *arguments,
		  const struct command_options *options, struct error *error)
{
	const char *user_name = options->user;
	const struct passwd *user = user_name ? find_user(user_name) : NULL;
	int channel[2], pipe[2] = { -1, -1 }, result = 0;
	char ready;

	if (user_name && !user)
		return error_set(error, -ENOENT, "there is no user %s; `getent passwd` lists them",
				 user_name);
	/*
	 * The helper would be the command's sibling, which Yama keeps from its memory and
	 * descriptors.
	 */
	if (only_ancestors_may_ptrace())
		helper_dismiss();
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) ||
	    (options->announces && pipe2(pipe, O_CLOEXEC | O_NONBLOCK)))
		return error_set(error, errno_code(),
				 "cannot start %s: %m; raise the limit with ulimit -n",
				 arguments[0]);
	*command = (struct command){ fork(), arguments[0], channel[0], { pipe[0], pipe[1] } };
	if (command->pid == 0) {
		close(channel[0]);
		if (options->announces)
			name_recorder(pipe[0], options->follows);
		run_child(channel[1], arguments, user);
	}
	if (command->pid < 0)
		result = error_set(error, errno_code(),
				   "cannot start %s: %m; check the limit on processes",
				   arguments[0]);
	close(channel[1]);
	if (result)
		file_close(&command->channel);
	else
		file_read_fully(command->channel, &ready, 1);
	/* An inherited SIG_IGN would throw the command's status away. */
	signal(SIGCHLD, SIG_DFL);
	return result;
}

void command_release(const struct command *command)
{
	send(command->channel, "", 1, MSG_NOSIGNAL);
}

bool command_await_exec(const struct command *command)
{
	return recv(command->channel, &(char){ 0 }, 1, MSG_PEEK) == 0;
}

/* The descriptor stays open, but no longer is the pipe that the variable names. */
void command_end_announcements(const struct command *command)
{
	dup3(command->channel, command->announcements[0], O_CLOEXEC);
}

int command_wait(struct command *command, struct error *error)
{
	int status = 0;
	ssize_t length;

	while (waitpid(command->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	*error = (struct error){ 0 };
	length = recv(command->channel, error->text, sizeof(error->text) - 1, MSG_DONTWAIT);
	error->text[length > 0 ? length : 0] = '\0';
	file_close(&command->channel);
	return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_abandon(struct command *command)
{
	struct error unused;

	kill(command->pid, SIGKILL);
	command_wait(command, &unused);
}
