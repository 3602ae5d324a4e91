/* The commands that talk to a recorder, or to what one left behind. */
#include <unistd.h>

#include "cli/commands.h"
#include "control/client.h"
#include "lane/own_history.h"
#include "os/file.h"
#include "store/recover.h"
#include "util/json.h"
#include "util/number.h"
#include "util/text.h"

/* For each recorder, when `status` lists them all. */
#define STATUS_TIMEOUT (5 * SECOND)
#define TAIL_READ_SIZE (64 * KIB)
#define WHO_FLAG_COUNT 2
#define MAX_OWN_FLAGS 6

struct operands parse_with_who(const struct command_kind *kind, struct who *who,
			       const struct flag *own, size_t own_count, int count,
			       char **arguments)
{
	struct flag flags[WHO_FLAG_COUNT + MAX_OWN_FLAGS] = {
		{ "name", 0, FLAG_STRING, &who->name, "NAME", "the recorder's name" },
		{ "pid", 'p', FLAG_PID, &who->pid, "PID", "or a process that it covers" },
	};
	struct operands operands;

	for (size_t i = 0; i < own_count; i++)
		flags[WHO_FLAG_COUNT + i] = own[i];
	operands = arguments_parse(kind, flags, WHO_FLAG_COUNT + own_count, count, arguments);
	if (operands.count && kind->run != command_set)
		exit(usage_error(kind, "unexpected argument %s", operands.items[0]));
	if ((who->name && who->pid) || (!who->name && !who->pid && kind->run != command_status &&
					kind->run != command_recover))
		exit(usage_error(kind, "say which recorder, with either --name NAME or -p PID"));
	return operands;
}

static int show_reply(struct control_reply *reply)
{
	const int status = output_write(&reply->output) ? EXIT_FAILURE : reply->status;

	file_write_all(STDERR_FILENO, reply->errors.data, reply->errors.length);
	control_reply_free(reply);
	return status;
}

/* Prints the lines that follow the reply. */
static int follow_tail(int socket)
{
	struct buffer lines = { 0 };
	bool has_ended = false;
	int result = 0;

	for (ssize_t got;
	     !result && !has_ended &&
	     (got = read(socket, buffer_reserve(&lines, TAIL_READ_SIZE), TAIL_READ_SIZE)) > 0;) {
		has_ended = lines.data[got - 1] == TAIL_END;
		lines.length = got - has_ended;
		result = output_write(&lines);
	}
	buffer_free(&lines);
	if (!result && !has_ended)
		notice("the recorder ended before it had sent everything; read faster, or see `tracenote status` if it died");
	return has_ended && !result ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int ask(const struct who *who, const struct control_request *request)
{
	struct control_reply reply = { 0 };
	struct error error;
	const int socket = control_ask_who(who, request, &reply, &error);
	int status = show_reply(&reply);

	if (socket < 0)
		return failure(&error);
	if (!status && request->command == CONTROL_TAIL)
		status = follow_tail(socket);
	close(socket);
	return status;
}

int command_set(const struct command_kind *kind, int count, char **arguments)
{
	struct who who = { 0 };
	const struct operands operands = parse_with_who(kind, &who, NULL, 0, count, arguments);
	struct buffer text = { 0 };
	int status;

	for (size_t i = 0; i < operands.count; i++)
		buffer_printf(&text, "%s%s", i ? "," : "", operands.items[i]);
	if (!text.length || text.length > SETTINGS_MAX_TEXT)
		status = usage_error(kind, "give the options to set, in at most %d bytes",
				     SETTINGS_MAX_TEXT);
	else
		status = ask(&who, &(struct control_request){ CONTROL_SET,
							      .text = buffer_string(&text) });
	buffer_free(&text);
	return status;
}

static int change_suspension(const struct command_kind *kind, enum control_command command,
			     int count, char **arguments)
{
	struct who who = { 0 };
	pid_t tid = 0;
	const struct flag flag = {
		"tid", 0,     FLAG_PID,
		&tid,  "TID", "only this thread; suspends and resumes of a thread are counted"
	};

	parse_with_who(kind, &who, &flag, 1, count, arguments);
	return ask(&who, &(struct control_request){ command, .tid = tid });
}

int command_suspend(const struct command_kind *kind, int count, char **arguments)
{
	return change_suspension(kind, CONTROL_SUSPEND, count, arguments);
}

int command_resume(const struct command_kind *kind, int count, char **arguments)
{
	return change_suspension(kind, CONTROL_RESUME, count, arguments);
}

/* Prints the path of a trace that was saved, and frees it. */
static int finish_saving(int result, char *path, const struct error *error)
{
	struct buffer shown = { 0 };

	if (!result) {
		text_escape_string(&shown, path);
		buffer_add_char(&shown, '\n');
	}
	free(path);
	return result ? failure(error) : output_finish_with(&shown);
}

/* Returns an exit status, or -1 unless the process has no recorder and keeps its own history. */
static int snap_own_history(const struct who *who, const char *path, uint64_t last)
{
	struct own_history_request request = { "asked for by the snap command", last };
	struct runtime_dir dir;
	struct error error;
	int result = runtime_dir_find(who, true, &dir, &error);

	if (!result)
		runtime_dir_close(&dir);
	if (!result || !who->pid)
		return -1;
	request.path = string_copy(path);
	result = own_history_snap(who->pid, &request, &error);
	if (result != -ENODATA)
		return finish_saving(result, request.path, &error);
	free(request.path);
	return -1;
}

int command_snap(const struct command_kind *kind, int count, char **arguments)
{
	struct control_request request = { CONTROL_SNAP };
	struct who who = { 0 };
	const char *output = NULL;
	const struct flag flags[] = {
		{ "output", 'o', FLAG_STRING, &output, "FILE",
		  "where to write it (default: the recorder's --snap-dir)" },
		{ "last", 0, FLAG_DURATION, &request.last, "TIME",
		  "only this much of the history, as in 2s" },
	};
	char *path;
	int status;

	parse_with_who(kind, &who, flags, ARRAY_SIZE(flags), count, arguments);
	request.text = path = output ? file_absolute_path(output) : NULL;
	status = snap_own_history(&who, path, request.last);
	status = status < 0 ? ask(&who, &request) : status;
	free(path);
	return status;
}

int command_counts(const struct command_kind *kind, int count, char **arguments)
{
	struct control_request request = { CONTROL_COUNTS };
	bool as_json = false, as_prometheus = false;
	struct who who = { 0 };
	const struct flag flags[] = {
		{ "per-cpu", 0, FLAG_SWITCH, &request.per_cpu, NULL, "a count for each CPU" },
		{ "json", 0, FLAG_SWITCH, &as_json, NULL, "as one JSON object" },
		{ "prometheus", 0, FLAG_SWITCH, &as_prometheus, NULL,
		  "in Prometheus's text format" },
	};

	parse_with_who(kind, &who, flags, ARRAY_SIZE(flags), count, arguments);
	if (as_json && as_prometheus)
		return usage_error(kind, "give only one of --json and --prometheus");
	request.format = as_json ? REPORT_JSON : as_prometheus ? REPORT_PROMETHEUS : REPORT_TEXT;
	return ask(&who, &request);
}

static void describe_unreachable(const struct runtime_dir *dir, bool as_json,
				 const struct error *error, struct buffer *out)
{
	struct json json = { out };

	if (!as_json && dir->is_alive) {
		text_add_field(out, "recorder", "%s: %s", dir->name, error->text);
	} else if (!as_json) {
		text_add_field(out, "recorder",
			       "%s, dead; save its history with `tracenote recover --name %s`",
			       dir->name, dir->name);
	} else {
		json_open_object(&json, NULL);
		json_string(&json, "name", dir->name);
		json_string(&json, "state", dir->is_alive ? "unreachable" : "dead");
		json_close_object(&json);
		json_end_line(&json);
	}
}

static int show_every_status(const struct control_request *request)
{
	const bool as_json = request->format == REPORT_JSON;
	runtime_dir_vector dirs = { 0 };
	struct buffer out = { 0 };
	struct error error;

	if (runtime_dirs_list(&dirs, &error))
		return failure(&error);
	if (!dirs.count)
		notice("there are no recorders in %s%s", runtime_root().path, runtime_root_hint());
	vector_for_each(dir, &dirs) {
		struct control_reply reply = { 0 };
		int socket = dir->is_alive
				     ? control_ask(dir, request, STATUS_TIMEOUT, &reply, &error)
				     : -1;

		buffer_add_string(&out, out.length && !as_json ? "\n" : "");
		if (socket >= 0 && reply.status)
			error_describe(&error, "it is ending, or refuses you");
		if (socket < 0 || reply.status)
			describe_unreachable(dir, as_json, &error, &out);
		buffer_add(&out, reply.output.data, reply.output.length);
		control_reply_free(&reply);
		file_close(&socket);
	}
	runtime_dirs_free(&dirs);
	return output_finish_with(&out);
}

int command_status(const struct command_kind *kind, int count, char **arguments)
{
	struct control_request request = { CONTROL_STATUS };
	struct who who = { 0 };
	bool as_json = false;
	const struct flag flag = { "json", 0, FLAG_SWITCH, &as_json, NULL, "as lines of JSON" };

	parse_with_who(kind, &who, &flag, 1, count, arguments);
	request.format = as_json ? REPORT_JSON : REPORT_TEXT;
	return who.name || who.pid ? ask(&who, &request) : show_every_status(&request);
}

int command_tail(const struct command_kind *kind, int count, char **arguments)
{
	struct thread_flags threads = { 0 };
	struct who who = { 0 };
	bool as_json = false, wants_kernel = false;
	const struct flag flags[] = {
		{ "json", 0, FLAG_SWITCH, &as_json, NULL, "as lines of JSON" },
		{ "kernel", 0, FLAG_SWITCH, &wants_kernel, NULL,
		  "the kernel records too, such as waits and crashes" },
		THREAD_FLAGS(threads),
	};

	parse_with_who(kind, &who, flags, ARRAY_SIZE(flags), count, arguments);
	return ask(&who,
		   &(struct control_request){ CONTROL_TAIL, as_json ? REPORT_JSON : REPORT_TEXT,
					      .thread_display = thread_display_of(threads),
					      .wants_kernel = wants_kernel });
}

int command_detach(const struct command_kind *kind, int count, char **arguments)
{
	struct who who = { 0 };

	parse_with_who(kind, &who, NULL, 0, count, arguments);
	return ask(&who, &(struct control_request){ CONTROL_DETACH });
}

int command_recover(const struct command_kind *kind, int count, char **arguments)
{
	struct own_history_request request = { "recovered from a core dump" };
	const char *output = NULL, *core = NULL;
	const struct flag flags[] = {
		{ "core", 0, FLAG_STRING, &core, "CORE",
		  "or the core dump of a program that had TRACENOTE_OPTIONS" },
		{ "output", 'o', FLAG_STRING, &output, "FILE",
		  "where to write it (default: a snap's name, here)" },
	};
	struct who who = { 0 };
	struct error error;
	struct runtime_dir dir;
	int result;

	parse_with_who(kind, &who, flags, ARRAY_SIZE(flags), count, arguments);
	if (!core == (!who.name && !who.pid))
		return usage_error(
			kind,
			"say which recorder, with either --name NAME or -p PID, or else give --core CORE");
	if (!core && runtime_dir_find(&who, false, &dir, &error))
		return failure(&error);
	request.path = output ? file_absolute_path(output) : NULL;
	result = core ? own_history_recover(core, &request, &error)
		      : runtime_dir_recover(&dir, &request.path, &error);
	if (!core)
		runtime_dir_close(&dir);
	return finish_saving(result, request.path, &error);
}
