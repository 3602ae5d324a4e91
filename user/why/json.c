/* `why --json`. Its keys are a public interface. */
#include "records/activity_line.h"
#include "records/record_json.h"
#include "why/explanation.h"

static void add_stack(struct json *json, const struct call_stack *stack, const char *reason)
{
	stack_add_json(json, stack ? stack->frames : NULL, stack ? stack->depth : 0, reason);
}

static void add_address(struct json *json, const struct situation *situation)
{
	activity_add_address_json(json, &(struct activity){ .has_address = situation->has_address,
							    .address = situation->address });
}

/* A lock is told by its stack and its address, so it needs no system call as its detail. */
static void add_situation(struct json *json, const struct situation *situation)
{
	json_string(json, "detail",
		    situation->detail || situation->cause == CAUSE_LOCK ? situation->detail
									: situation->call);
	json_string(json, "call", situation->call);
	add_address(json, situation);
}

static void add_label(struct json *json, struct span_label label)
{
	json_string(json, "name", label.name);
	json_string(json, "text", label.text);
}

/* It leaves the object open. */
static void begin_culprit(struct json *json, const struct culprit *culprit, const char *role)
{
	json_open_object(json, "by");
	other_thread_add_json(json, &culprit->thread);
	json_string(json, "role", role);
	add_label(json, culprit->span);
	if (!culprit->previous.name) {
		json_null(json, "previous");
		return;
	}
	json_open_object(json, "previous");
	add_label(json, culprit->previous);
	json_close_object(json);
}

static const char *why_no_stack(const struct explanation_writer *writer,
				const struct finding *finding)
{
	if (cause_is_runnable(finding->cause))
		return "none is copied for a thread that only needs a CPU";
	if (finding->cause == CAUSE_QUEUED)
		return "no thread was working for it";
	if (finding->situation)
		return finding->situation->no_stack;
	if (finding->cause == CAUSE_CPU)
		return writer->evidence->has_samples ? "no sample fell within it"
						     : "there are no samples";
	if (finding->cause == CAUSE_OTHER && finding->count)
		return "the waits were in too many places";
	return finding->cause == CAUSE_OTHER ? "the waits were too short to have records"
					     : "it was not recorded";
}

static void add_places(struct json *json, const struct finding *finding)
{
	json_open_array(json, "samples");
	vector_for_each(place, &finding->places) {
		json_open_object(json, NULL);
		json_unsigned(json, "count", place->count);
		add_stack(json, place->stack, NULL);
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_findings(struct explanation_writer *writer, const finding_vector *findings)
{
	struct json *json = &writer->json;

	json_open_array(json, "causes");
	vector_for_each(finding, findings) {
		json_open_object(json, NULL);
		json_string(json, "kind", cause_name(finding->cause));
		json_unsigned(json, "ns", finding->time);
		json_unsigned(json, "count", finding->count);
		add_stack(json, finding_stack(finding), why_no_stack(writer, finding));
		add_situation(json,
			      finding->situation ? finding->situation : &(struct situation){ 0 });
		if (finding->places.count)
			add_places(json, finding);
		if (finding->by) {
			struct culprit by = *finding->by;

			by.thread.pid = finding->has_namesakes ? 0 : by.thread.pid;
			begin_culprit(json, &by,
				      finding->is_holder                  ? "holder"
				      : cause_is_runnable(finding->cause) ? "cpu"
									  : "waker");
			json_unsigned(json, "ns", finding->time_by);
			add_findings(writer, &finding->findings);
			json_close_object(json);
		} else {
			json_null(json, "by");
		}
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_state(struct json *json, const struct episode *state)
{
	if (!state) {
		json_null(json, "state");
		return;
	}
	json_open_object(json, "state");
	json_string(json, "kind", cause_name(state->situation->cause));
	add_stack(json, state->situation->stack, state->situation->no_stack);
	add_situation(json, state->situation);
	if (state->holder) {
		begin_culprit(json, state->holder, "holder");
		json_close_object(json);
	} else {
		json_null(json, "by");
	}
	json_close_object(json);
}

static void add_time(struct json *json, int64_t time)
{
	json_timestamp(json, "time", time);
	json_quoted_unsigned(json, "time_ns", time);
}

static void add_span(struct explanation_writer *writer, const struct subject *subject,
		     const struct time_split *split, const finding_vector *findings)
{
	struct json *json = &writer->json;

	json_open_object(json, NULL);
	json_string(json, "subject", "span");
	if (subject->is_keyed)
		json_quoted_unsigned(json, SPAN_ID_KEY, subject->id);
	add_label(json, (struct span_label){ subject->name->text, subject->text });
	thread_add_json(json, &subject->thread);
	add_time(json, subject->window.start);
	json_unsigned(json, "duration_ns", window_length(subject->window));
	json_bool(json, "open", subject->is_open);
	json_bool(json, "failed", subject->has_failed);
	if (subject->name->durations.count)
		json_unsigned(json, "median_ns", subject_median(subject));
	else
		json_null(json, "median_ns");
	time_split_add_json(json, split);
	add_findings(writer, findings);
	add_state(json, subject_state(writer->evidence, subject));
	json_close_object(json);
}

/* Those of the thread come first, and with `has_others` those of the rest of its process follow. */
static void add_open_spans(struct explanation_writer *writer, const struct thread *thread,
			   bool has_others)
{
	json_open_array(&writer->json, "open_spans");
	for (int is_other = 0; is_other <= has_others; is_other++) {
		vector_for_each(open, writer->open) {
			const struct subject *span = *open;

			if (span->thread.pid == thread->pid &&
			    (span->thread.tid != thread->tid || span->is_queued) == is_other)
				open_span_add_json(
					&writer->json,
					&(struct open_span){ span->thread, span->window.start,
							     (char *)span->name->text, span->text,
							     span->is_keyed, span->id });
		}
	}
	json_close_array(&writer->json);
}

static void add_crash(struct explanation_writer *writer, const struct crash *crash)
{
	const struct situation *situation = crash->situation;
	struct json *json = &writer->json;

	json_open_object(json, NULL);
	json_string(json, "subject", "crash");
	thread_add_json(json, &crash->thread);
	add_time(json, crash->time);
	json_string(json, "signal", situation->call);
	add_address(json, situation);
	json_string(json, "detail", situation->detail);
	add_stack(json, situation->stack, situation->no_stack);
	add_open_spans(writer, &crash->thread, true);
	json_close_object(json);
}

static void add_deadlock(struct explanation_writer *writer, const thread_cycle *cycle)
{
	struct json *json = &writer->json;

	json_open_object(json, NULL);
	json_string(json, "subject", "deadlock");
	json_open_array(json, "threads");
	vector_for_each(each, cycle) {
		const struct episode *state = &(*each)->state;

		json_open_object(json, NULL);
		thread_add_json(json, &(*each)->identity);
		json_unsigned(json, "waits_for", state->holder->thread.tid);
		add_address(json, state->situation);
		add_stack(json, state->situation->stack, state->situation->no_stack);
		add_open_spans(writer, &(*each)->identity, false);
		json_close_object(json);
	}
	json_close_array(json);
	json_close_object(json);
}

const struct explanation_form explanation_in_json = { add_span, add_crash, add_deadlock };
