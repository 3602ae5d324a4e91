/* What each control command does. */
#include "control/connection.h"
#include "util/text.h"

static void reply_when_settled(void *connection)
{
	connection_reply(connection, NULL);
}

static void serve_set(struct connection *connection, const struct control_request *request)
{
	struct set_request set = { request->text ? request->text : "", FROM_SET_COMMAND };
	struct error error;
	const int result = recorder_set(connection->recorder, &set, &error);

	connection->reply =
		(struct control_reply){ set.is_misspelt ? EXIT_USAGE : 0, set.shown, set.warnings };
	if (result) {
		connection->reply.errors.length = 0;
		connection_reply(connection, &error);
	} else {
		recorder_when_settled(connection->recorder, reply_when_settled, connection);
	}
}

static void serve_suspension(struct connection *connection, const struct control_request *request)
{
	const bool suspends = request->command == CONTROL_SUSPEND;
	struct error error;
	int result = 0;

	if (request->tid)
		result = recorder_suspend_thread(connection->recorder, (pid_t)request->tid,
						 suspends, &error);
	else
		recorder_suspend(connection->recorder, suspends);
	connection_reply(connection, result ? &error : NULL);
}

static void reply_with_path(void *context, int result, const char *path, const struct error *error)
{
	struct connection *connection = context;

	if (!result) {
		text_escape_string(&connection->reply.output, path);
		buffer_add_char(&connection->reply.output, '\n');
	}
	connection_reply(connection, result ? error : NULL);
}

static void serve_snap(struct connection *connection, const struct control_request *request)
{
	const struct snap_request snap = {
		.reason = request->reason ? request->reason : "asked for by the snap command",
		.path = request->text,
		.last = request->last,
		.done = reply_with_path,
		.context = connection,
	};

	recorder_snap(connection->recorder, &snap);
}

static void serve_report(struct connection *connection, const struct control_request *request)
{
	if (request->command == CONTROL_COUNTS)
		recorder_add_counts(connection->recorder, request->format, request->per_cpu,
				    &connection->reply.output);
	else
		recorder_add_status(connection->recorder, request->format,
				    &connection->reply.output);
	connection_reply(connection, NULL);
}

static void serve_tail(struct connection *connection, const struct control_request *request)
{
	if (!recorder_selects(connection->recorder, TO_EXTERNAL)) {
		char *advice = string_format(
			"nothing goes to tail yet; select it with `tracenote set --name %s external=all`",
			recorder_name(connection->recorder));

		notice_render(&connection->reply.errors, advice);
		free(advice);
	}
	connection_start_tail(connection, request->format == REPORT_JSON ? PRINT_JSON : PRINT_LIVE);
}

static void serve_detach(struct connection *connection, const struct control_request *request)
{
	(void)request;
	connection->state = CONNECTION_DETACHING;
	recorder_request_stop(connection->recorder);
}

void connection_serve(struct connection *connection, const struct control_request *request)
{
	static void (*const handlers[CONTROL_COMMAND_COUNT])(struct connection *,
							     const struct control_request *) = {
		[CONTROL_SET] = serve_set,           [CONTROL_SUSPEND] = serve_suspension,
		[CONTROL_RESUME] = serve_suspension, [CONTROL_SNAP] = serve_snap,
		[CONTROL_COUNTS] = serve_report,     [CONTROL_STATUS] = serve_report,
		[CONTROL_TAIL] = serve_tail,         [CONTROL_DETACH] = serve_detach,
	};
	struct error error;

	if (!recorder_is_stopping(connection->recorder) || request->command == CONTROL_DETACH) {
		handlers[request->command](connection, request);
		return;
	}
	error_describe(&error, "this recorder is ending; attach again to go on");
	connection_reply(connection, &error);
}
