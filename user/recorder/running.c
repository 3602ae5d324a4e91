/* The recorder's loop, and how it finishes. */
#include <unistd.h>

#include "recorder/parts.h"

#define FLUSH_INTERVAL (250 * MILLISECOND)
#define DRAIN_PATIENCE (2 * SECOND)
/* Clients wait this long for links, so that what they are told is selected is also live. */
#define ANSWER_DELAY (2 * SECOND)
#define CUT_THREAD_LIFETIME (10 * SECOND)

void recorder_drain(struct recorder *recorder)
{
	const uint64_t deadline = clock_now() + DRAIN_PATIENCE;

	while (!capture_drain(recorder->capture) && clock_now() < deadline)
		usleep(100);
	recorder_flush_streams(recorder);
}

static void flush_outputs(struct recorder *recorder)
{
	struct error error;
	const bool has_failed = output_flush(&recorder->exception_output, &error) |
				output_flush(&recorder->output, &error);

	if (has_failed && !recorder->has_told_of_write_failure)
		recorder_say(recorder, "warning: %s", error.text);
	recorder->has_told_of_write_failure |= has_failed;
}

/* As after `| head`. If printing is all that there is to do, that is the end. */
static bool has_lost_its_reader(const struct recorder *recorder)
{
	return async_writer_failure(recorder->print->outbox) &&
	       !settings_use(recorder->settings, ~(uint64_t)TO_PRINT);
}

static void tend_records(struct recorder *recorder, uint64_t now)
{
	recorder->wants_drain = !capture_drain(recorder->capture);
	capture_tick(recorder->capture);
	recorder_tell_of_code_limits(recorder);
	recorder_release_held_snap(recorder, false);
	if (now > CUT_THREAD_LIFETIME && !recorder->snaps.held_count)
		recorder_forget_cut_threads(recorder, now - CUT_THREAD_LIFETIME);
	if (now >= recorder->next_flush) {
		recorder->next_flush = now + FLUSH_INTERVAL;
		flush_outputs(recorder);
	}
	recorder->is_stopping |= has_lost_its_reader(recorder);
}

bool recorder_keep_up(void *context)
{
	struct recorder *recorder = context;
	const uint64_t now = clock_now();

	if (!recorder->kept_since)
		recorder->kept_since = now;
	if (now > recorder->kept_since + ANSWER_DELAY)
		loop_run_nested(recorder->options.loop);
	tend_records(recorder, now);
	recorder_flush_streams(recorder);
	return !recorder->is_stopping && clock_now() < recorder->deadline;
}

bool recorder_step(struct recorder *recorder, uint64_t deadline)
{
	const bool has_work = recorder->wants_drain || recorder->app_requests.count;
	const uint64_t due = has_work ? clock_now() + MILLISECOND : recorder->next_tick;
	uint64_t now;

	recorder->deadline = deadline;
	recorder->kept_since = 0;
	loop_run_once(recorder->options.loop, due < deadline ? due : deadline);
	now = clock_now();
	if (recorder->refusal_code)
		return false;
	if (now >= recorder->next_tick) {
		recorder->next_tick = now + FOLLOWER_TICK;
		follower_tick(recorder->follower);
		tend_records(recorder, now);
	} else if (recorder->wants_drain) {
		recorder->wants_drain = !capture_drain(recorder->capture);
	}
	recorder_flush_streams(recorder);
	app_serve_requests(recorder);
	return !recorder->is_stopping && !follower_is_done(recorder->follower) && now < deadline;
}

void recorder_request_stop(struct recorder *recorder)
{
	recorder->is_stopping = true;
}

void recorder_interrupt(struct recorder *recorder)
{
	recorder->is_impatient = recorder->is_stopping;
	recorder->is_stopping = true;
}

const char *recorder_name(const struct recorder *recorder)
{
	return recorder->options.name;
}

bool recorder_is_stopping(const struct recorder *recorder)
{
	return recorder->is_stopping;
}

int recorder_refusal(const struct recorder *recorder, struct error *error)
{
	*error = recorder->refusal;
	return recorder->refusal_code;
}

static void set_flag(void *flag)
{
	*(bool *)flag = true;
}

static void wait_until_settled(struct recorder *recorder)
{
	bool is_settled = false;

	capture_when_settled(recorder->capture, set_flag, &is_settled);
	while (!is_settled)
		loop_run_once(recorder->options.loop, clock_now() + SECOND);
}

static bool has_hit_in_progress(struct recorder *recorder)
{
	recorder_drain(recorder);
	vector_for_each(each, &recorder->catalog->tracepoints) {
		if (recorder_hits(recorder, *each) != capture_hits_given(recorder->capture, *each))
			return true;
	}
	return false;
}

/*
 * Once the links are closed, no hit is still on its way to a ring. But a hit keeps its link open
 * while it waits for a page, and the process may be the one that serves that page.
 */
static bool wait_for_last_hits(struct recorder *recorder)
{
	const uint64_t start = clock_now();

	capture_when_closed(recorder->capture, set_flag, &recorder->is_detached);
	wait_until_settled(recorder);
	if (recorder->is_detached || !has_hit_in_progress(recorder))
		return true;
	recorder_say(
		recorder,
		"warning: a thread is stuck in a tracepoint, waiting for a page; the trace ends without that hit");
	recorder_mark_gap(recorder, 0, start, "a thread was stuck in a tracepoint");
	return false;
}

static void wait_for_reader(struct recorder *recorder, const struct output *output)
{
	uint64_t tell_at = clock_now() + SECOND;

	recorder->is_impatient = false;
	while (output_is_pending(output) && !recorder->is_impatient) {
		loop_run_once(recorder->options.loop, clock_now() + 5 * MILLISECOND);
		if (clock_now() > tell_at) {
			recorder_say(recorder, "waiting for the reader of %s; Ctrl-C gives up",
				     output->path);
			tell_at = UINT64_MAX;
		}
	}
}

static int finish_outputs(struct recorder *recorder, struct error *error)
{
	int result;

	output_finish(&recorder->exception_output);
	output_finish(&recorder->output);
	wait_for_reader(recorder, &recorder->exception_output);
	wait_for_reader(recorder, &recorder->output);
	result = output_settle(&recorder->exception_output, error);
	return output_settle(&recorder->output, error) ?: result;
}

static void stop_tracing(struct recorder *recorder)
{
	recorder->is_stopping = true;
	capture_stop(recorder->capture);
	follower_stop(recorder->follower);
}

static void wait_for_snaps(struct recorder *recorder)
{
	while (recorder->snaps.writing)
		loop_run_once(recorder->options.loop, clock_now() + SECOND);
}

void recorder_abandon(struct recorder *recorder)
{
	stop_tracing(recorder);
	wait_until_settled(recorder);
	wait_for_snaps(recorder);
}

int recorder_finish(struct recorder *recorder, struct error *error)
{
	bool has_last_hits;
	int result;

	stop_tracing(recorder);
	has_last_hits = wait_for_last_hits(recorder);
	recorder_drain(recorder);
	capture_tick(recorder->capture);
	recorder_drain(recorder);
	recorder->has_all_records = has_last_hits;
	app_serve_requests(recorder);
	recorder_release_held_snap(recorder, true);
	wait_for_snaps(recorder);
	result = finish_outputs(recorder, error);
	recorder_tell_of_code_limits(recorder);
	recorder_say_summary(recorder);
	/* If the snap of a crash could not be written, the history is all that is left of it. */
	if (recorder->snaps.has_failed_for_death)
		recorder_say(
			recorder,
			"the history is kept; save it with `tracenote recover --name %s -o FILE`",
			recorder->home.name);
	else
		runtime_dir_remove(&recorder->home);
	runtime_dir_close(&recorder->home);
	return result;
}
