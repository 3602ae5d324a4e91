#include "base/errand.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/memory.h"

#define SAMPLE_PERIOD (10 * MILLISECOND)
#define SHORT_PATIENCE SECOND
/* Short waits may add up to this much at a stretch, and to a tenth of the time in the long run. */
#define MAX_SHARE (2 * SECOND)
#define SHARE_DIVISOR 10
#define MAX_HELD_UP 64
#define MIN_REFUSAL (2 * SECOND)

struct request {
	int (*work)(const struct errand *errand);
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
	struct errand errand = { .output = &output };
	struct parcel_fds given = { 0 };
	struct request request;
	struct reply reply;
	int result = parcel_receive(channel, &request, sizeof(request), &errand.fds);

	if (!result) {
		errand.input_size = request.input_size;
		errand.input = buffer_reserve(&input, request.input_size + 1);
		result = parcel_receive(channel, input.data, request.input_size, NULL);
	}
	if (!result)
		reply.result = request.work(&errand);
	parcel_close_fds(&errand.fds);
	if (!result) {
		reply.output_size = output.length;
		given = (struct parcel_fds){ request.gives_descriptor && reply.result >= 0,
					     { (int)reply.result } };
		result = parcel_send(channel, &reply, sizeof(reply), &given)
				 ?: parcel_send(channel, output.data, output.length, NULL);
	}
	parcel_close_fds(&given);
	buffer_free(&input);
	buffer_free(&output);
	return result;
}

static void serve(int channel)
{
	while (serve_one(channel) == 0)
		continue;
}

bool errand_is_refused(pid_t subject)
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
static bool await_reply(const struct worker *worker, uint64_t patience)
{
	struct pollfd reply = { worker->channel, POLLIN };
	uint64_t own = SHORT_PATIENCE;

	for (;;) {
		const struct timespec pause = { 0, (long)(SAMPLE_PERIOD -
							  clock_now() % SAMPLE_PERIOD) };

		if (ppoll(&reply, 1, &pause, NULL) > 0)
			return true;
		if (patience && errands.meanwhile && !errands.meanwhile(errands.meanwhile_context))
			patience = 0;
		if (!worker_is_running(worker) && poll(&reply, 1, 0) == 0 &&
		    !(patience ? spend(&patience) : spend_share() && spend(&own)))
			return false;
	}
}

/* Fails only if no whole reply comes. */
static int take_reply(const struct worker *worker, const struct errand *errand, int *outcome)
{
	struct parcel_fds given;
	struct reply reply;
	int result = parcel_receive(worker->channel, &reply, sizeof(reply), &given);

	if (!result && reply.output_size)
		result = parcel_receive(worker->channel,
					buffer_reserve(errand->output, reply.output_size),
					reply.output_size, NULL);
	if (result) {
		parcel_close_fds(&given);
		return result;
	}
	if (reply.output_size)
		errand->output->length += reply.output_size;
	*outcome = !errand->gives_descriptor || reply.result < 0 ? (int)reply.result
		   : given.count                                 ? given.items[0]
								 : -EMFILE;
	return 0;
}

int errand_give_up(void)
{
	errands.given_up++;
	return -ETIMEDOUT;
}

/* A reply can no longer be sent, so the worker will close any descriptor that it gets. */
static int leave_behind(struct worker *worker, const struct errand *errand)
{
	bool has_replied;
	int outcome;

	shutdown(worker->channel, SHUT_RD);
	has_replied = take_reply(worker, errand, &outcome) == 0;
	if (!has_replied && errands.held_up_count < MAX_HELD_UP)
		errands.held_up[errands.held_up_count++] =
			(struct held_up){ *worker, errand->subject, clock_now() };
	else
		close(worker->channel);
	return has_replied ? outcome : errand_give_up();
}

/* The worker is not the kept one meanwhile, since other errands may be run during the wait. */
static int try_errand(const struct errand *errand, int *outcome)
{
	struct worker worker = *worker_kept();
	struct request request;
	int result = worker.channel < 0 ? worker_start(&worker, serve) : 0;

	worker_kept()->channel = -1;
	memset(&request, 0, sizeof(request));
	request.work = errand->work;
	request.input_size = errand->input_size;
	request.gives_descriptor = errand->gives_descriptor;
	if (!result)
		result = parcel_send(worker.channel, &request, sizeof(request), &errand->fds)
				 ?: parcel_send(worker.channel, errand->input, errand->input_size,
						NULL);
	if (!result && !await_reply(&worker, errand->patience)) {
		*outcome = leave_behind(&worker, errand);
		return 0;
	}
	result = result ? result : take_reply(&worker, errand, outcome);
	if (result || worker_kept()->channel >= 0)
		file_close(&worker.channel);
	else
		*worker_kept() = worker;
	return result;
}

int errand_run(const struct errand *errand)
{
	int outcome;

	if (errand_is_refused(errand->subject))
		return errand_give_up();
	/* The first try fails if somebody has killed the helper. */
	for (int tries = 0; helper_is_started() && tries < 2; tries++) {
		if (try_errand(errand, &outcome) == 0)
			return outcome;
	}
	return errand->work(errand);
}

uint64_t errands_given_up(void)
{
	return errands.given_up;
}

void errands_meanwhile(bool (*call)(void *context), void *context)
{
	errands.meanwhile = call;
	errands.meanwhile_context = context;
}
