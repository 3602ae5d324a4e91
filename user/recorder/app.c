#include "recorder/app.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper/call.h"
#include "helper/closing.h"
#include "os/file.h"
#include "os/pidfd.h"
#include "store/throttle.h"
#include "util/text.h"

#define MAX_QUEUED_REQUESTS 1024
#define MAX_CALLS_IN_PROGRESS 64
#define MAX_CLOSES_IN_PROGRESS 256
#define PIDFD_FOR_THREAD O_EXCL /* PIDFD_THREAD, from Linux 6.9 */

struct app {
	struct app_deps deps;
	VECTOR(struct request_message) queue;
	size_t calls_in_progress;
	struct throttle snap_throttle;
};

/* A request that has been read, and is not yet answered. */
struct app_call {
	struct app *app;
	int socket;
};

struct app *app_new(const struct app_deps *deps)
{
	return memory_copy(&(struct app){ *deps }, sizeof(struct app));
}

void app_free(struct app *app)
{
	if (app)
		vector_free(&app->queue);
	free(app);
}

bool app_has_requests(const struct app *app)
{
	return app->queue.count > 0;
}

void app_queue_request(struct app *app, const struct request_message *request)
{
	if (app->queue.count < MAX_QUEUED_REQUESTS)
		vector_push(&app->queue, *request);
}

/* Closing some kinds of file can block, so the kind is checked before the descriptor is copied. */
static bool is_socket_in_proc(const struct request_message *request)
{
	char *path = string_format("/proc/%u/fd/%d", request->message.tid, (int)request->socket);
	char target[16] = "";
	const bool is_socket = readlink(path, target, sizeof(target) - 1) > 0 &&
			       text_starts_with(target, "socket:");

	free(path);
	return is_socket;
}

/* Our answers carry root's credentials, so they must go to nobody but the process that asked. */
static bool is_own_pair(int socket, pid_t pid)
{
	socklen_t peer_size = sizeof(struct ucred), type_size = sizeof(int);
	struct ucred peer;
	int type;

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
	       peer.pid == pid && getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 &&
	       type == SOCK_SEQPACKET;
}

static int take_socket(const struct request_message *request)
{
	int process, socket;

	if (!is_socket_in_proc(request))
		return -1;
	process = sys_pidfd_open((pid_t)request->message.tid, PIDFD_FOR_THREAD);
	if (process < 0)
		process = sys_pidfd_open((pid_t)request->message.pid, 0);
	socket = process < 0 ? -1 : sys_pidfd_getfd(process, (int)request->socket);
	file_close(&process);
	if (socket < 0 || is_own_pair(socket, (pid_t)request->message.pid))
		return socket;
	close(socket);
	return -1;
}

/*
 * Runs in the helper, because the program can block this with an exec, or by reading the socket
 * itself. It only peeks: a second recorder needs the request too, and the descriptor may have been
 * reused for something else.
 */
static int fetch_request(const struct helper_call *call)
{
	const struct request_message *request = call->input;
	struct runtime_request head;
	const size_t room = sizeof(head) + REQUEST_MAX_TEXT;
	char *received = buffer_reserve(call->output, room);
	int socket = take_socket(request);
	const ssize_t size = socket < 0 ? 0 : recv(socket, received, room, MSG_PEEK | MSG_DONTWAIT);

	if (size >= (ssize_t)sizeof(head))
		memcpy(&head, received, sizeof(head));
	if (size >= (ssize_t)sizeof(head) && head.nonce == request->nonce)
		call->output->length = size;
	else
		file_close(&socket);
	return socket;
}

static void answer(int socket, int32_t value)
{
	send(socket, &value, sizeof(value), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void end_call(struct app_call *call, int result)
{
	answer(call->socket, result);
	closing_forget(call->socket);
	call->app->calls_in_progress--;
	free(call);
}

static void set_is_done(void *context)
{
	end_call(context, 0);
}

static void snap_is_done(void *context, int result, const char *path, const struct error *error)
{
	struct app_call *call = context;

	(void)path;
	if (result)
		console_warn(call->app->deps.console, error->text);
	end_call(call, result);
}

/* The selection applies to every traced process, so only the named one may change it. */
static int serve_set(struct app_call *call, const struct message *from, const char *text)
{
	struct set_request request = { text, FROM_APPLICATION, (pid_t)from->pid, (pid_t)from->tid };
	const struct app_deps *deps = &call->app->deps;
	struct error unused;
	int result =
		request.pid == deps->pid ? changes_set(deps->changes, &request, &unused) : -EPERM;

	console_write(deps->console, &request.shown);
	buffer_free(&request.shown);
	buffer_free(&request.warnings);
	if (!result)
		changes_when_settled(deps->changes, set_is_done, call);
	return result;
}

static int serve_snap(struct app_call *call, const struct message *from)
{
	struct snap_request request = { .is_automatic = true,
					.done = snap_is_done,
					.context = call };
	char *reason;

	if (!throttle_take(&call->app->snap_throttle, clock_now()))
		return -EAGAIN;
	request.reason = reason = string_format("tn_snap was called on thread %u", from->tid);
	snaps_take(call->app->deps.snaps, &request);
	free(reason);
	return 0;
}

/* With 0, the call has been answered or will be. Otherwise the caller answers with the error. */
static int dispatch(struct app_call *call, const struct message *from, uint32_t kind,
		    const char *text)
{
	if (*call->app->deps.is_stopping)
		return -ENOTCONN;
	if (call->app->calls_in_progress > MAX_CALLS_IN_PROGRESS)
		return -EBUSY;
	if (kind == REQUEST_SET)
		return serve_set(call, from, text);
	if (kind == REQUEST_SNAP)
		return serve_snap(call, from);
	if (kind != REQUEST_REGISTER)
		return -EOPNOTSUPP;
	follower_rescan(call->app->deps.follower, (pid_t)from->pid);
	end_call(call, 0);
	return 0;
}

static void serve(struct app *app, const struct request_message *request)
{
	struct buffer received = { 0 };
	const int socket = helper_call_run(&(struct helper_call){
		fetch_request, request, sizeof(*request), (pid_t)request->message.pid, &received,
		.gives_descriptor = true });
	struct runtime_request head;
	struct app_call *call;
	int result;

	if (socket >= 0) {
		memcpy(&head, buffer_string(&received), sizeof(head));
		answer(socket, ANSWER_WORKING);
		call = memory_copy(&(struct app_call){ app, socket }, sizeof(*call));
		app->calls_in_progress++;
		result = dispatch(call, &request->message, head.kind, received.data + sizeof(head));
		if (result)
			end_call(call, result);
	}
	buffer_free(&received);
}

void app_serve_requests(struct app *app)
{
	const uint64_t until = clock_now() + FOLLOWER_TICK;

	do {
		/* Each request leaves a socket to be closed, which the program can delay. */
		const bool has_room = closings_reap_forgotten() < MAX_CLOSES_IN_PROGRESS;
		struct request_message request;

		if (!app->queue.count)
			return;
		request = app->queue.items[0];
		vector_remove(&app->queue, 0);
		if (has_room)
			serve(app, &request);
	} while (clock_now() < until);
}
