#include "helper/call.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper/helper.h"
#include "os/child.h"
#include "os/file.h"
#include "util/allowance.h"
#include "util/memory.h"

/* For a call that has no timeout of its own. */
#define SHORT_TIMEOUT SECOND
/* All such waits may add up to this at a stretch, and to a tenth of the time in the long run. */
#define MAX_SHORT_WAITS (2 * SECOND)
#define SHORT_WAITS_SHARE_DIVISOR 10
#define MAX_STALLED_CALLS 64
/* How long a subject is refused after a timeout, even if the stalled call ends sooner. */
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

/* A call that timed out, and whose worker may still be in it. */
struct stalled_call {
	struct worker worker;
	pid_t subject;
	uint64_t since;
};

/* One for the process, as is the helper that the calls go to. */
static struct {
	struct stalled_call stalled[MAX_STALLED_CALLS];
	size_t stalled_count;
	uint64_t timeouts;
	struct allowance short_waits;
	bool (*on_wait)(void *context);
	void *on_wait_context;
} calls;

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
	bool is_stalled = false;

	for (size_t i = calls.stalled_count; i-- > 0;) {
		struct stalled_call *each = &calls.stalled[i];

		if (clock_now() > each->since + MIN_REFUSAL && worker_has_ended(&each->worker)) {
			close(each->worker.channel);
			*each = calls.stalled[--calls.stalled_count];
		} else {
			is_stalled |= subject != SUBJECT_NONE && each->subject == subject;
		}
	}
	return is_stalled || calls.stalled_count >= MAX_STALLED_CALLS;
}

/* Charges one sample in which the worker was asleep. Returns whether the call may go on waiting. */
static bool charge_short_wait(struct allowance *own)
{
	allowance_refill(&calls.short_waits, clock_now(), SHORT_WAITS_SHARE_DIVISOR);
	return allowance_spend(&calls.short_waits, CHILD_SAMPLE_PERIOD, MAX_SHORT_WAITS) &&
	       allowance_spend(own, CHILD_SAMPLE_PERIOD, SHORT_TIMEOUT);
}

static bool await_reply(const struct worker *worker, uint64_t timeout)
{
	struct allowance long_wait = { 0 }, short_wait = { 0 };

	while (!child_wait_for_input(worker->channel)) {
		if (timeout && calls.on_wait && !calls.on_wait(calls.on_wait_context))
			timeout = 0;
		if (worker_is_running(worker) ||
		    poll(&(struct pollfd){ worker->channel, POLLIN }, 1, 0) != 0)
			continue;
		if (!(timeout ? allowance_spend(&long_wait, CHILD_SAMPLE_PERIOD, timeout)
			      : charge_short_wait(&short_wait)))
			return false;
	}
	return true;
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
	calls.timeouts++;
	return -ETIMEDOUT;
}

/* After the shutdown the worker cannot reply, so it closes any descriptor that its work returns. */
static int abandon(struct worker *worker, const struct helper_call *call)
{
	bool has_replied;
	int outcome;

	shutdown(worker->channel, SHUT_RD);
	has_replied = take_reply(worker, call, &outcome) == 0;
	if (!has_replied && calls.stalled_count < MAX_STALLED_CALLS)
		calls.stalled[calls.stalled_count++] =
			(struct stalled_call){ *worker, call->subject, clock_now() };
	else
		close(worker->channel);
	return has_replied ? outcome : helper_call_time_out();
}

/* A call that is made during the wait gets another worker. */
static int try_call(const struct helper_call *call, int *outcome)
{
	struct worker worker;
	struct request request;
	int result = worker_take_idle(&worker) ? 0 : worker_start(&worker, serve);

	/* This clears the padding, which is sent too. */
	memset(&request, 0, sizeof(request));
	request.work = call->work;
	request.input_size = call->input_size;
	request.gives_descriptor = call->gives_descriptor;
	if (!result)
		result = ipc_send(worker.channel, &request, sizeof(request), &call->fds)
				 ?: ipc_send(worker.channel, call->input, call->input_size, NULL);
	if (!result && !await_reply(&worker, call->timeout)) {
		*outcome = abandon(&worker, call);
		return 0;
	}
	result = result ? result : take_reply(&worker, call, outcome);
	if (result)
		file_close(&worker.channel);
	else
		worker_keep_idle(&worker);
	return result;
}

int helper_call_run(const struct helper_call *call)
{
	int outcome;

	if (helper_call_is_refused(call->subject))
		return helper_call_time_out();
	/* The first try fails if somebody has killed the helper. */
	for (int tries = 0; helper_is_started() && tries < 2; tries++) {
		if (try_call(call, &outcome) == 0)
			return outcome;
	}
	return call->work(call);
}

uint64_t helper_call_timeouts(void)
{
	return calls.timeouts;
}

void helper_call_on_wait(bool (*call)(void *context), void *context)
{
	calls.on_wait = call;
	calls.on_wait_context = context;
}
