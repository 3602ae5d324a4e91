#include "why/why.h"

#include "why/explanation.h"

#define DEFAULT_SLOWEST 3
#define MAX_SHOWN_CRASHES 10
#define MAX_SHOWN_THREADS 64
#define MAX_LISTED_FOR_CLIENT 200

struct why {
	struct view view;
	struct span_sink sink;
	struct evidence evidence;
	struct subjects subjects;
	const struct explanation_form *form;
	struct explanation_writer writer;
	uint64_t unexplained; /* spans that were shown with no times at all */
	bool has_many_short_waits;
	struct why_client *client; /* or NULL */
	struct buffer client_text;
};

static struct why *why_of(struct span_sink *sink)
{
	return container_of(sink, struct why, sink);
}

static void open_span(struct span_sink *sink, struct span *span)
{
	evidence_open_span(&why_of(sink)->evidence, span);
}

static void close_span(struct span_sink *sink, struct span *span)
{
	evidence_close_span(span);
	subjects_take_span(&why_of(sink)->subjects, span);
}

static void enter_scope(struct span_sink *sink, const struct scope *scope)
{
	evidence_enter_scope(&why_of(sink)->evidence, scope);
}

static void take_listed(struct span_sink *sink, const struct trace_source *source,
			const struct open_span *request)
{
	subjects_take_listed(&why_of(sink)->subjects, source, request);
}

static void take_mark(struct span_sink *sink, const struct mark *mark)
{
	struct why *why = why_of(sink);
	subject_vector others = { 0 };
	struct window *windows;
	size_t count;

	evidence_take(&why->evidence, mark);
	if (!evidence_is_full(&why->evidence))
		return;
	if (why->client)
		others = why->client->list_spans(why->client);
	windows = subjects_list_windows(&why->subjects, &others, &count);
	evidence_thin(&why->evidence, windows, count);
	vector_free(&others);
	free(windows);
}

/* The text that was written since the last call, if it was for a client. */
static void give_text(struct why *why, const struct subject *subject, bool is_answer)
{
	if (why->client_text.length)
		why->client->take(why->client, subject, is_answer,
				  buffer_string(&why->client_text));
	why->client_text.length = 0;
}

static void end_subject(struct why *why, const struct subject *subject)
{
	why->writer.count++;
	give_text(why, subject, true);
	file_out_flush_if_full(why->view.request->out);
}

static void explain_span(struct why *why, const struct subject *subject)
{
	struct time_split split;
	finding_vector findings = findings_of(&why->evidence, subject, &split);

	why->unexplained += !time_split_known(&split) && split.unknown;
	why->has_many_short_waits |= findings.count && findings.items[0].cause == CAUSE_OTHER &&
				     !findings.items[0].count;
	why->form->add_span(&why->writer, subject, &split, &findings);
	findings_free(&findings);
	end_subject(why, subject);
}

/* A snap's history may have the crashes of other processes, which have had snaps of their own. */
static bool is_explained(const struct crash *crash)
{
	const struct trace_facts *facts = crash->source->facts;
	const struct snap_cause *cause = &facts->session.cause;

	return !facts->session.snap_reason || facts->summary.recovered ||
	       (!cause->tid && cause->pid == crash->thread.pid);
}

static void explain_crashes(struct why *why)
{
	uint64_t left_out = 0;

	vector_for_each(crash, &why->evidence.crashes) {
		if (!is_explained(crash) || why->writer.count >= MAX_SHOWN_CRASHES) {
			left_out++;
			continue;
		}
		why->form->add_crash(&why->writer, crash);
		end_subject(why, NULL);
	}
	notes_add(&why->view.request->notes, left_out, "other crashes in the trace",
		  "`tracenote format --kernel` shows them");
}

static bool died_unexplained(const struct evidence *evidence, const struct thread_evidence *thread)
{
	vector_for_each(crash, &evidence->crashes) {
		if (crash->source == thread->state_source && crash->thread.pid == thread->key.pid)
			return !is_explained(crash);
	}
	return false;
}

/* The holder of the mutex that it waits for, as the same snap saw it. NULL if there is none. */
static struct thread_evidence *holder_for(const struct evidence *evidence,
					  const struct thread_evidence *thread)
{
	struct thread_evidence *holder =
		thread->state.holder
			? evidence_find(evidence, thread->key.source, &thread->state.holder->thread)
			: NULL;

	return holder && holder->state_source == thread->state_source ? holder : NULL;
}

/* A walk from holder to holder has found a cycle if it meets a thread that it marked itself. */
static void explain_deadlocks(struct why *why)
{
	const struct evidence *evidence = &why->evidence;

	for (struct thread_evidence *start = evidence->threads; start; start = start->hh.next) {
		struct thread_evidence *thread = start;
		thread_cycle cycle = { 0 };

		for (; thread && !thread->reached_from; thread = holder_for(evidence, thread))
			thread->reached_from = start;
		if (!thread || thread->reached_from != start || died_unexplained(evidence, thread))
			continue;
		do {
			vector_push(&cycle, thread);
			thread = holder_for(evidence, thread);
		} while (thread != cycle.items[0]);
		why->form->add_deadlock(&why->writer, &cycle);
		vector_free(&cycle);
		end_subject(why, NULL);
	}
}

/* Returns how many spans that was. */
static size_t explain_snap_causes(struct why *why)
{
	const struct view_request *request = why->view.request;
	size_t count = 0;

	for (size_t i = 0; i < request->sources->count; i++) {
		const struct subject *subject = why->subjects.snap_causes.items[i];
		const struct trace_source *source = request->sources->items[i];

		if (subject)
			explain_span(why, subject);
		else if (source->facts->session.cause.tid)
			notes_add(
				&why->view.request->notes, 1,
				"spans that caused a snap, and are not in it",
				"record their entries and exits with maximal=, or raise buffers=");
		count += subject != NULL;
	}
	return count;
}

static bool is_snap_cause(const struct subjects *subjects, const struct subject *subject)
{
	vector_for_each(cause, &subjects->snap_causes) {
		if (*cause && subjects_are_same(*cause, subject))
			return true;
	}
	return false;
}

/* As for a process that hung before the recorder came. Those that wait for a mutex come first. */
static void show_threads(struct why *why)
{
	uint64_t count = 0;

	for (int has_holder = 1; has_holder >= 0; has_holder--) {
		for (const struct thread_evidence *thread = why->evidence.threads; thread;
		     thread = thread->hh.next) {
			if (thread->state_source && (thread->state.holder != NULL) == has_holder &&
			    count++ < MAX_SHOWN_THREADS)
				why->form->add_thread(&why->writer, thread);
		}
	}
	notes_add(&why->view.request->notes,
		  count > MAX_SHOWN_THREADS ? count - MAX_SHOWN_THREADS : 0, "other threads",
		  "`tracenote format --kernel` shows them");
}

static void explain(struct why *why)
{
	const struct view_request *request = why->view.request;
	subject_vector worst = subjects_list_worst(&why->subjects);
	size_t span_count = 0;

	if (!request->span_pattern) {
		span_count = explain_snap_causes(why);
		explain_crashes(why);
		explain_deadlocks(why);
	}
	if (why->writer.count && !request->slowest)
		worst.count = 0;
	vector_for_each(subject, &worst) {
		if ((request->span_pattern || !is_snap_cause(&why->subjects, *subject)) &&
		    span_count++ < why->subjects.limit)
			explain_span(why, *subject);
	}
	vector_free(&worst);
	if (!why->writer.count && !request->span_pattern && why->form->add_thread)
		show_threads(why);
}

static void explain_for_client(struct why *why)
{
	subject_vector spans = why->client->list_spans(why->client);
	const size_t most = spans.count + MAX_LISTED_FOR_CLIENT;

	give_text(why, NULL, true); /* the threads' states, if there was no subject */
	vector_for_each(open, &why->subjects.open) {
		if (!(*open)->number && spans.count < most)
			vector_push(&spans, *open);
	}
	vector_for_each(subject, &spans) {
		struct time_split split;
		finding_vector findings = findings_of(&why->evidence, *subject, &split);

		if ((*subject)->is_open || split.unknown < window_length((*subject)->window))
			why->form->add_span(&why->writer, *subject, &split, &findings);
		findings_free(&findings);
		give_text(why, *subject, false);
	}
	vector_free(&spans);
}

static void add_note(const struct why *why, const char *text)
{
	vector_push(&why->view.request->notes, string_copy(text));
}

static void add_notes(const struct why *why)
{
	struct view_request *request = why->view.request;
	uint64_t lost = 0;

	vector_for_each(source, request->sources)
		lost += (*source)->facts->summary.kernel.of[SOURCE_WAITS].lost;
	notes_add(&request->notes, lost, "lost waits",
		  "their time is unknown, so raise --ring-size, or the threshold with waits=");
	notes_add(&request->notes, why->evidence.left_out,
		  "kernel records left out, as there are too many",
		  "narrow the trace with --since and --until");
	notes_add(
		&request->notes, why->subjects.cut, "cut spans, which are not explained",
		"their ends are not known, as after a suspension or a loss, or if the process ended first; `tracenote report` names them, and `why -p` explains a hang while it lasts");
	if (why->unexplained && !why->evidence.has_times)
		add_note(
			why,
			"this was recorded without --why, so it cannot tell what the time went on; "
			"record with --why, or turn that on with `tracenote set WHO waits,samples`");
	else
		notes_add(&request->notes, why->unexplained, "spans with no times",
			  "waits were off, or the span has explicit times or no known end");
	if (why->has_many_short_waits)
		add_note(why, "to see the short waits, lower the threshold, as with -X waits=50us");
	if (why->evidence.crashes.count && !why->subjects.names && !why->subjects.cut)
		add_note(
			why,
			"the trace has no spans, so none is shown as open; keep a history of them with -X maximal=all");
	if (why->writer.count || why->subjects.cut)
		return;
	if (request->span_filter.tid || request->span_filter.has_id)
		add_note(
			why,
			"no span matches, with that --tid or --id; `tracenote format` shows those in the trace");
	else if (request->span_pattern)
		vector_push(
			&request->notes,
			string_format(
				"no span matches %s; `tracenote report` shows those in the trace",
				request->span_pattern));
	else
		add_note(
			why,
			"there is no span, crash or cycle of mutexes to explain; a span needs both its entry and "
			"its exit to be recorded, and to be within any --since and --until");
}

static int compare_starts(const void *left, const void *right)
{
	return compare_numbers((*(struct subject *const *)left)->window.start,
			       (*(struct subject *const *)right)->window.start);
}

static void finish(struct view *view)
{
	struct why *why = container_of(view, struct why, view);
	struct json *json = &why->writer.json;

	evidence_finish(&why->evidence);
	subjects_add_listed(&why->subjects);
	vector_sort(&why->subjects.open, compare_starts);
	if (view->request->as_json)
		json_open_array(json, NULL);
	explain(why);
	if (view->request->as_json) {
		json_close_array(json);
		json_end_line(json);
	}
	add_notes(why);
	if (why->client)
		explain_for_client(why);
	buffer_free(&why->client_text);
	buffer_free(&why->writer.scratch);
	subjects_free(&why->subjects);
	evidence_free(&why->evidence);
	free(why);
}

struct view *why_view(struct view_request *request)
{
	struct why *why = memory_zeroed(1, sizeof(*why));

	why->view = (struct view){ &why->sink, request, finish, .wants_kernel = true,
				   .explains_pairing = true };
	why->sink = (struct span_sink){ open_span,
					close_span,
					take_mark,
					evidence_forget_thread,
					enter_scope,
					evidence_leave_scope,
					.listed = take_listed };
	why->subjects =
		(struct subjects){ request->sources,      request->slowest ?: DEFAULT_SLOWEST,
				   request->span_pattern, request->selectors,
				   &why->evidence,        request->span_filter };
	why->form = request->as_json ? &explanation_in_json : &explanation_in_text;
	why->writer = (struct explanation_writer){ { &request->out->pending },
						   &why->evidence,
						   &why->subjects.open };
	return &why->view;
}

struct view *why_view_for(struct view_request *request, struct why_client *client)
{
	struct why *why = container_of(why_view(request), struct why, view);

	why->client = client;
	why->writer.json.out = &why->client_text;
	return &why->view;
}

struct subject *why_copy_span(struct view *view, const struct span *span)
{
	return subjects_copy_span(&container_of(view, struct why, view)->subjects, span);
}
