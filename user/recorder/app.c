/*
 * Serves libtracenote. A request is a message on a socketpair that the program names through a
 * probe. None of it is trusted.
 */
#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper/call.h"
#include "helper/closing.h"
#include "os/file.h"
#include "recorder/parts.h"
#include "util/text.h"

#define MAX_QUEUED_REQUESTS 1024
#define MAX_REQUESTS_IN_PROGRESS 64
#define MAX_CLOSES_IN_PROGRESS 256
#define PIDFD_FOR_THREAD O_EXCL /* PIDFD_THREAD, from Linux 6.9 */

struct app_call {
	struct recorder *recorder;
	int socket;
};

/* The library tests one semaphore to see if it may call, and another to see if it is refused. */
bool app_plan(const struct recorder *recorder, const struct tracepoint *tracepoint,
	      struct capture_plan *plan)
{
	if (!tracepoint_is_reserved(tracepoint))
		return false;
	plan->is_runtime_call =
		recorder->options.allows_app_control && strcmp(tracepoint->name, "control") == 0;
	plan->only_raises_semaphore =
		!recorder->options.allows_app_control && strcmp(tracepoint->name, "refused") == 0;
	return true;
}

/* The control probe is attached by now, so any later change reaches the kernel by itself. */
void app_connect(struct recorder *recorder, pid_t pid, const struct mapped_object *library)
{
	const uint64_t before = clock_now();
	struct tn_runtime_state state;

	if (!recorder->options.allows_app_control)
		return;
	recorder->has_runtime = true;
	if (process_read_memory(process_live_thread(pid),
				library->bias + library->object->runtime_state, &state,
				sizeof(state)))
		lifecycle_connect_runtime(
			follower_lifecycle(recorder->follower), pid,
			&(struct process_state){ state.suspended ? suspension_at(before, true) : 0,
						 state.count_offset });
}

void app_queue_request(void *context, const struct request_message *request)
{
	struct recorder *recorder = context;

	if (recorder->app_requests.count < MAX_QUEUED_REQUESTS)
		vector_push(&recorder->app_requests, *request);
}

/* Closing some kinds of file can block, so look before taking it. */
static bool looks_like_socket(const struct request_message *request)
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

	if (!looks_like_socket(request))
		return -1;
	process = pidfd_open((pid_t)request->message.tid, PIDFD_FOR_THREAD);
	if (process < 0)
		process = pidfd_open((pid_t)request->message.pid, 0);
	socket = process < 0 ? -1 : pidfd_getfd(process, (int)request->socket, 0);
	file_close(&process);
	if (socket < 0 || is_own_pair(socket, (pid_t)request->message.pid))
		return socket;
	close(socket);
	return -1;
}

/*
 * It only peeks: a second recorder needs the request too, and the descriptor may have been reused.
 * The program can keep us waiting for its exec, or for its own read of the socket.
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
	call->recorder->app_requests_in_progress--;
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
		recorder_say(call->recorder, "warning: %s", error->text);
	end_call(call, result);
}

/*
 * Selections hold for every process that is covered, so only the one that was named may change
 * them.
 */
static int serve_set(struct app_call *call, const struct message *from, const char *text)
{
	struct set_request request = { text, FROM_APPLICATION, (pid_t)from->pid, (pid_t)from->tid };
	struct recorder *recorder = call->recorder;
	struct error unused;
	int result =
		request.pid == recorder->pid ? recorder_set(recorder, &request, &unused) : -EPERM;

	recorder_say_rendered(recorder, &request.shown);
	buffer_free(&request.shown);
	buffer_free(&request.warnings);
	if (!result)
		recorder_when_settled(recorder, set_is_done, call);
	return result;
}

static int serve_snap(struct app_call *call, const struct message *from)
{
	struct snap_request request = { .is_automatic = true,
					.done = snap_is_done,
					.context = call };
	char *reason;

	if (!throttle_take_allowance(&call->recorder->snaps.requested, clock_now()))
		return -EAGAIN;
	request.reason = reason = string_format("tn_snap was called on thread %u", from->tid);
	recorder_snap(call->recorder, &request);
	free(reason);
	return 0;
}

/* Returns 0 if the call will be ended, or has been. */
static int dispatch(struct app_call *call, const struct message *from, uint32_t kind,
		    const char *text)
{
	if (call->recorder->is_stopping)
		return -ENOTCONN;
	if (call->recorder->app_requests_in_progress > MAX_REQUESTS_IN_PROGRESS)
		return -EBUSY;
	if (kind == REQUEST_SET)
		return serve_set(call, from, text);
	if (kind == REQUEST_SNAP)
		return serve_snap(call, from);
	if (kind != REQUEST_REGISTER)
		return -EOPNOTSUPP;
	follower_rescan(call->recorder->follower, (pid_t)from->pid);
	end_call(call, 0);
	return 0;
}

static void serve(struct recorder *recorder, const struct request_message *request)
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
		call = memory_copy(&(struct app_call){ recorder, socket }, sizeof(*call));
		recorder->app_requests_in_progress++;
		result = dispatch(call, &request->message, head.kind, received.data + sizeof(head));
		if (result)
			end_call(call, result);
	}
	buffer_free(&received);
}

/* Those that come meanwhile wait for the next round, so that a flood cannot hold up the loop. */
void app_serve_requests(struct recorder *recorder)
{
	const uint64_t until = clock_now() + FOLLOWER_TICK;

	while (recorder->app_requests.count && clock_now() < until) {
		const struct request_message request = recorder->app_requests.items[0];

		vector_remove(&recorder->app_requests, 0);
		if (closings_forgotten_in_progress() < MAX_CLOSES_IN_PROGRESS)
			serve(recorder, &request);
	}
}
