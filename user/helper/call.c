#include "helper/call.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper/helper.h"
#include "os/clock.h"
#include "os/file.h"
#include "util/memory.h"

#define SAMPLE_PERIOD (10 * MILLISECOND)
#define SHORT_PATIENCE SECOND
/* Short waits may add up to this much at a stretch, and to a tenth of the time in the long run. */
#define MAX_SHARE (2 * SECOND)
#define SHARE_DIVISOR 10
#define MAX_HELD_UP 64
#define MIN_REFUSAL (2 * SECOND)

struct request {
	int (*work)(const struct helper_call *call);
	size_t input_size;
	bool gives_descriptor;
};

struct reply {
	int64_t result;
	size_t output_size;
};

struct held_up {
	struct worker worker;
	pid_t subject;
	uint64_t since;
};

static struct {
	struct held_up held_up[MAX_HELD_UP];
	size_t held_up_count;
	uint64_t given_up;
	uint64_t share;
	uint64_t share_time;
	bool (*meanwhile)(void *context);
	void *meanwhile_context;
} errands = { .share = MAX_SHARE };

static int serve_one(int channel)
{
	struct buffer input = { 0 }, output = { 0 };
	struct helper_call call = { .output = &output };
	struct ipc_fds given = { 0 };
	struct request request;
	struct reply reply;
	int result = ipc_receive(channel, &request, sizeof(request), &call.fds);

	if (!result) {
		call.input_size = request.input_size;
		call.input = buffer_reserve(&input, request.input_size + 1);
		result = ipc_receive(channel, input.data, request.input_size, NULL);
	}
	if (!result)
		reply.result = request.work(&call);
	ipc_close_fds(&call.fds);
	if (!result) {
		reply.output_size = output.length;
		given = (struct ipc_fds){ request.gives_descriptor && reply.result >= 0,
					  { (int)reply.result } };
		result = ipc_send(channel, &reply, sizeof(reply), &given)
				 ?: ipc_send(channel, output.data, output.length, NULL);
	}
	ipc_close_fds(&given);
	buffer_free(&input);
	buffer_free(&output);
	return result;
}

static void serve(int channel)
{
	while (serve_one(channel) == 0)
		continue;
}

bool helper_call_is_refused(pid_t subject)
{
	bool is_held_up = false;

	for (size_t i = errands.held_up_count; i-- > 0;) {
		struct held_up *each = &errands.held_up[i];

		if (clock_now() > each->since + MIN_REFUSAL && worker_has_ended(&each->worker)) {
			close(each->worker.channel);
			*each = errands.held_up[--errands.held_up_count];
		} else {
			is_held_up |= subject != SUBJECT_NONE && each->subject == subject;
		}
	}
	return is_held_up || errands.held_up_count >= MAX_HELD_UP;
}

/* Returns whether any is left. */
static bool spend(uint64_t *time)
{
	*time -= *time < SAMPLE_PERIOD ? *time : SAMPLE_PERIOD;
	return *time > 0;
}

static bool spend_share(void)
{
	const uint64_t now = clock_now();

	errands.share += (now - errands.share_time) / SHARE_DIVISOR;
	errands.share = errands.share < MAX_SHARE ? errands.share : MAX_SHARE;
	errands.share_time = now;
	return spend(&errands.share);
}

/* Samples fall on a fixed grid, so that many brief waits cost as much as one long one. */
static bool await_reply(const struct worker *worker, uint64_t timeout)
{
	struct pollfd reply = { worker->channel, POLLIN };
	uint64_t own = SHORT_PATIENCE;

	for (;;) {
		const struct timespec pause = { 0, (long)(SAMPLE_PERIOD -
							  clock_now() % SAMPLE_PERIOD) };

		if (ppoll(&reply, 1, &pause, NULL) > 0)
			return true;
		if (timeout && errands.meanwhile && !errands.meanwhile(errands.meanwhile_context))
			timeout = 0;
		if (!worker_is_running(worker) && poll(&reply, 1, 0) == 0 &&
		    !(timeout ? spend(&timeout) : spend_share() && spend(&own)))
			return false;
	}
}

/* Fails only if no whole reply comes. */
static int take_reply(const struct worker *worker, const struct helper_call *call, int *outcome)
{
	struct ipc_fds given;
	struct reply reply;
	int result = ipc_receive(worker->channel, &reply, sizeof(reply), &given);

	if (!result && reply.output_size)
		result = ipc_receive(worker->channel,
				     buffer_reserve(call->output, reply.output_size),
				     reply.output_size, NULL);
	if (result) {
		ipc_close_fds(&given);
		return result;
	}
	if (reply.output_size)
		call->output->length += reply.output_size;
	*outcome = !call->gives_descriptor || reply.result < 0 ? (int)reply.result
		   : given.count                               ? given.items[0]
							       : -EMFILE;
	return 0;
}

int helper_call_time_out(void)
{
	errands.given_up++;
	return -ETIMEDOUT;
}

/* A reply can no longer be sent, so the worker will close any descriptor that it gets. */
static int leave_behind(struct worker *worker, const struct helper_call *call)
{
	bool has_replied;
	int outcome;

	shutdown(worker->channel, SHUT_RD);
	has_replied = take_reply(worker, call, &outcome) == 0;
	if (!has_replied && errands.held_up_count < MAX_HELD_UP)
		errands.held_up[errands.held_up_count++] =
			(struct held_up){ *worker, call->subject, clock_now() };
	else
		close(worker->channel);
	return has_replied ? outcome : helper_call_time_out();
}

/* The worker is not the kept one meanwhile, since other errands may be run during the wait. */
static int try_errand(const struct helper_call *call, int *outcome)
{
	struct worker worker = *worker_kept();
	struct request request;
	int result = worker.channel < 0 ? worker_start(&worker, serve) : 0;

	worker_kept()->channel = -1;
	memset(&request, 0, sizeof(request));
	request.work = call->work;
	request.input_size = call->input_size;
	request.gives_descriptor = call->gives_descriptor;
	if (!result)
		result = ipc_send(worker.channel, &request, sizeof(request), &call->fds)
				 ?: ipc_send(worker.channel, call->input, call->input_size, NULL);
	if (!result && !await_reply(&worker, call->timeout)) {
		*outcome = leave_behind(&worker, call);
		return 0;
	}
	result = result ? result : take_reply(&worker, call, outcome);
	if (result || worker_kept()->channel >= 0)
		file_close(&worker.channel);
	else
		*worker_kept() = worker;
	return result;
}

int helper_call_run(const struct helper_call *call)
{
	int outcome;

	if (helper_call_is_refused(call->subject))
		return helper_call_time_out();
	/* The first try fails if somebody has killed the helper. */
	for (int tries = 0; helper_is_started() && tries < 2; tries++) {
		if (try_errand(call, &outcome) == 0)
			return outcome;
	}
	return call->work(call);
}

uint64_t helper_call_timeouts(void)
{
	return errands.given_up;
}

void helper_call_on_wait(bool (*call)(void *context), void *context)
{
	errands.meanwhile = call;
	errands.meanwhile_context = context;
}
