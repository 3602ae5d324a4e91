/* `why`, for people. Each line is put together in the writer's scratch, and escaped as it ends. */
#include "util/text.h"
#include "records/activity_line.h"
#include "records/frames.h"
#include "why/explanation.h"
#include "why/own_frames.h"

/* Where a cause's words start, after its time and its percentage. */
#define WORDS_COLUMN 17
#define TIME_WIDTH 10
/* A cause is shown if it has 1/200 of its span's time, or 1/10 of its culprit's. */
#define SHOWN_DIVISOR 200
#define NESTED_SHOWN_DIVISOR 10
/* A rival is "one of many" below 1/20 of a wait, and has "others" if they have 1/10 of it. */
#define ONE_OF_MANY_DIVISOR 20
#define OTHERS_DIVISOR 10
#define MAX_SHOWN_FINDINGS 6
#define MAX_SHOWN_FOR_CULPRIT 3
#define MAX_SHOWN_PLACES 3
#define SHOWN_AT_EACH_END 2 /* of a place's frames */
#define MAX_SHOWN_FRAMES 32
#define TIME_DIGITS 3

static void end_line(struct explanation_writer *writer)
{
	text_escape(writer->json.out, writer->scratch.data, writer->scratch.length);
	buffer_add_char(writer->json.out, '\n');
	writer->scratch.length = 0;
}

static void begin_subject(const struct explanation_writer *writer)
{
	buffer_add_string(writer->json.out, writer->count ? "\n" : "");
}

static void add_amount(struct buffer *line, int width, uint64_t time)
{
	const bool is_long = time >= 100 * SECOND, is_short = time < MILLISECOND / 10;
	const char *unit = is_long ? "s" : is_short ? "us" : "ms";

	buffer_printf(line, "%*.1f %s", width ? width - 1 - (int)strlen(unit) : 0,
		      (double)time / (is_long    ? SECOND
				      : is_short ? MICROSECOND
						 : MILLISECOND),
		      unit);
}

static void add_label(struct buffer *line, const char *words, struct span_label label)
{
	if (!label.name)
		return;
	buffer_printf(line, "%s%s", words, label.name);
	if (*label.text)
		buffer_printf(line, " \"%s\"", label.text);
}

/* Without what is outside the program's code, as what called `main` is. */
static size_t find_shown_end(const struct call_stack *stack, size_t first)
{
	const size_t end = stack_place_end(stack);
	const bool has_line = stack->frames[first]->line;

	if (stack_is_in_library(stack))
		return end;
	for (size_t i = first + 1; i < end; i++) {
		const struct frame *frame = stack->frames[i];

		if (!frame->object || frame_is_system(frame) || (has_line && !frame->line))
			return i;
	}
	return end;
}

/* `call` is what the program's own code had called, or NULL. */
static void add_place(struct buffer *line, const char *words, const char *call,
		      const struct call_stack *stack)
{
	const size_t first = stack ? stack_first_own(stack) : 0;
	const size_t end = stack ? find_shown_end(stack, first) : 0;

	if (!call && !stack)
		return;
	if (call && stack && stack->frames[first]->function &&
	    !strcmp(call, stack->frames[first]->function))
		call = NULL;
	buffer_printf(line, "%s%s", words, call ? call : "");
	for (size_t i = first; i < end; i++) {
		const struct frame *frame = stack->frames[i];

		if (i >= first + SHOWN_AT_EACH_END && i + SHOWN_AT_EACH_END < end) {
			buffer_add_string(line, i == first + SHOWN_AT_EACH_END ? " < ..." : "");
			continue;
		}
		buffer_add_string(line, call || i > first ? " < " : "");
		if (frame->function && !frame->line)
			buffer_add_string(line, frame->function);
		else
			frame_add_text(frame, line);
	}
}

static void add_running_place(struct buffer *line, const char *words,
			      const struct call_stack *stack)
{
	const size_t first = stack ? stack_first_own(stack) : 0;

	add_place(line, words, first ? stack->frames[first - 1]->function : NULL, stack);
}

/* What a futex stands for, by libc's functions in the stack. NULL for a lock. */
static const char *name_futex(const struct situation *situation)
{
	static const struct {
		const char *function;
		const char *thing;
	} uses[] = {
		{ "*pthread_mutex_*lock*", NULL },        { "*pthread_cond_*wait*", "a condition" },
		{ "*pthread_*join*", "a thread to end" }, { "*pthread_barrier_wait*", "a barrier" },
		{ "*sem_*wait*", "a semaphore" },
	};
	const struct call_stack *stack = situation->cause == CAUSE_LOCK ? situation->stack : NULL;
	/* Without libc's debug file, no frame shows that a condition is taking its mutex again. */
	const size_t end = stack && !situation->is_mutex ? stack_place_end(stack) : 0;

	/*
	 * Innermost first, as a wait for a condition ends by taking its mutex again. In a static
	 * program, libc's frames count as its own, but have no lines.
	 */
	for (size_t i = 0;
	     i < end && (frame_is_system(stack->frames[i]) || !stack->frames[i]->line); i++) {
		for (size_t j = 0; stack->frames[i]->function && j < ARRAY_SIZE(uses); j++) {
			if (text_matches(uses[j].function, stack->frames[i]->function))
				return uses[j].thing;
		}
	}
	return NULL;
}

/* What follows "waited for" or "is waiting for". */
static void add_awaited(struct buffer *line, const struct situation *situation)
{
	static const char *const things[CAUSE_COUNT] = {
		[CAUSE_LOCK] = "a lock",   [CAUSE_FILE] = "a file",   [CAUSE_NETWORK] = "a socket",
		[CAUSE_PIPE] = "a pipe",   [CAUSE_POLL] = "an event", [CAUSE_FAULT] = "a page",
		[CAUSE_CHILD] = "a child",
	};
	static const char *const before_detail[CAUSE_COUNT] = {
		[CAUSE_LOCK] = "a lock on ",
		[CAUSE_FAULT] = "a page of ",
	};
	const enum cause cause = situation->cause;

	if (situation->detail && !situation_is_futex(situation))
		buffer_printf(line, "%s%s", before_detail[cause] ?: "", situation->detail);
	else
		buffer_add_string(line, name_futex(situation) ?: things[cause] ?: "the kernel");
}

static void add_blocked(struct buffer *line, const struct situation *situation, bool is_now)
{
	if (situation->cause == CAUSE_SLEEP) {
		buffer_add_string(line, is_now ? "is sleeping" : "slept");
	} else if (situation->cause == CAUSE_STOPPED) {
		buffer_printf(line, "%s stopped", is_now ? "is" : "was");
	} else {
		buffer_add_string(line, is_now ? "is waiting for " : "waited for ");
		add_awaited(line, situation);
	}
	add_place(line, " in ", situation_is_futex(situation) ? NULL : situation->call,
		  situation->stack);
	if (situation_is_futex(situation) && situation->detail)
		buffer_printf(line, " (%s)", situation->detail);
}

static void add_samples(struct explanation_writer *writer, const struct finding *finding,
			size_t column)
{
	struct buffer *line = &writer->scratch;

	for (size_t i = 0; i < finding->places.count && i < MAX_SHOWN_PLACES; i++) {
		const struct hot_place *place = &finding->places.items[i];

		if (i) {
			end_line(writer);
			buffer_fill(line, ' ', column);
		}
		add_running_place(line,
				  i                             ? "and in "
				  : finding->cause == CAUSE_CPU ? ", in "
								: ", but was seen running in ",
				  place->stack);
		if (place->count < finding->count || finding->cause != CAUSE_CPU)
			buffer_printf(line, ", in %llu of %llu samples",
				      (unsigned long long)place->count,
				      (unsigned long long)finding->count);
	}
}

static void add_words(const struct finding *finding, struct buffer *line)
{
	if (finding->cause == CAUSE_CPU || finding->cause == CAUSE_UNKNOWN) {
		buffer_add_string(line, finding->cause == CAUSE_CPU ? "ran" : "is unknown");
	} else if (finding->cause == CAUSE_QUEUED) {
		buffer_add_string(line, "was queued, with no thread in a scope for it");
	} else if (finding->cause == CAUSE_RUNQUEUE) {
		buffer_add_string(line, "was ready to run");
	} else if (finding->cause == CAUSE_THROTTLED) {
		buffer_add_string(line,
				  "was ready to run, but its cgroup had used up its CPU limit");
	} else if (!finding->situation && finding->count) {
		buffer_printf(line, "was blocked in more places than can be listed, %llu times",
			      (unsigned long long)finding->count);
	} else if (!finding->situation) {
		buffer_add_string(line, "was blocked, in waits too short to have records");
	} else {
		add_blocked(line, finding->situation, false);
		if (finding->count > 1)
			buffer_printf(line, ", %llu times", (unsigned long long)finding->count);
		if (!finding->situation->stack && finding->situation->no_stack)
			buffer_printf(line, " (no stack, as %s)", finding->situation->no_stack);
	}
}

static void add_culprit_spans(struct buffer *line, const struct culprit *culprit)
{
	add_label(line, ", in ", culprit->span);
	add_label(line, ", after ", culprit->previous);
}

static bool is_one_of_many(const struct finding *finding)
{
	return cause_is_runnable(finding->cause) &&
	       finding->time_by < finding->time / ONE_OF_MANY_DIVISOR;
}

static const char *words_before_culprit(const struct finding *finding)
{
	if (!cause_is_runnable(finding->cause))
		return finding->is_holder ? "held by " : "woken by ";
	return is_one_of_many(finding) ? "while many tasks had the CPU, among them " : "while ";
}

static bool is_one_of_several(const struct finding *finding)
{
	return finding->time_by < finding->time - finding->time / OTHERS_DIVISOR;
}

static void add_culprit_name(const struct finding *finding, struct buffer *line)
{
	buffer_add_string(line, words_before_culprit(finding));
	if (finding->has_namesakes)
		buffer_printf(line, "processes named %s", finding->by->thread.name);
	else
		thread_add_label(&finding->by->thread, line);
	if (cause_is_runnable(finding->cause) && !is_one_of_many(finding))
		buffer_add_string(line, is_one_of_several(finding) ? " and others had the CPU"
								   : " had the CPU");
}

void finding_add_line(const struct finding *finding, struct buffer *line)
{
	add_words(finding, line);
	if (finding->places.count)
		add_running_place(line, ", in ", finding->places.items[0].stack);
	if (!finding->by)
		return;
	buffer_add_string(line, ", ");
	add_culprit_name(finding, line);
	add_culprit_spans(line, finding->by);
}

static bool is_shown(const struct finding *finding, size_t index, uint64_t total, bool is_nested)
{
	if (is_nested)
		return index < MAX_SHOWN_FOR_CULPRIT &&
		       finding->time >= total / NESTED_SHOWN_DIVISOR;
	return index < MAX_SHOWN_FINDINGS && (!index || finding->time >= total / SHOWN_DIVISOR);
}

/* Whether there is more to say of its culprit than that its time is unknown. */
static bool is_culprit_explained(const struct finding *finding)
{
	const size_t known =
		finding->findings.count && finding->findings.items[0].cause == CAUSE_UNKNOWN;

	return known < finding->findings.count &&
	       is_shown(&finding->findings.items[known], known, finding->time_by, true);
}

static void add_findings(struct explanation_writer *writer, const finding_vector *findings,
			 uint64_t total, size_t indent);

/* It goes on from the finding's own words, and ends its last line. */
static void add_culprit(struct explanation_writer *writer, const struct finding *finding,
			size_t column)
{
	const bool had_cpu = cause_is_runnable(finding->cause);
	const bool has_more = is_culprit_explained(finding);
	struct buffer *line = &writer->scratch;

	if (!had_cpu) {
		end_line(writer);
		buffer_fill(line, ' ', column);
	}
	buffer_add_string(line, had_cpu ? ", " : "");
	add_culprit_name(finding, line);
	if (is_one_of_several(finding) && !is_one_of_many(finding)) {
		buffer_add_string(line, had_cpu ? ", the first for at least " : " for ");
		add_amount(line, 0, finding->time_by);
		buffer_add_string(line, had_cpu ? "" : " of that");
	}
	add_culprit_spans(line, finding->by);
	buffer_add_string(line, has_more ? ", which" : "");
	end_line(writer);
	if (has_more)
		add_findings(writer, &finding->findings, finding->time_by, column);
}

/* With an indent, they are a culprit's. */
static void add_findings(struct explanation_writer *writer, const finding_vector *findings,
			 uint64_t total, size_t indent)
{
	struct buffer *line = &writer->scratch;

	for (size_t i = 0; i < findings->count && is_shown(&findings->items[i], i, total, indent);
	     i++) {
		const struct finding *finding = &findings->items[i];
		size_t column;

		buffer_fill(line, ' ', indent);
		add_amount(line, indent ? 0 : TIME_WIDTH, finding->time);
		if (!indent)
			buffer_printf(line, " %3.0f%%",
				      100.0 * (double)finding->time / (double)total);
		buffer_add_string(line, "  ");
		column = line->length;
		add_words(finding, line);
		add_samples(writer, finding, column);
		if (finding->by)
			add_culprit(writer, finding, column);
		else
			end_line(writer);
	}
}

/* It ends the line. */
static void add_state(struct explanation_writer *writer, const struct episode *state)
{
	const struct situation *situation = state->situation;
	struct buffer *line = &writer->scratch;

	if (situation->cause == CAUSE_CPU || cause_is_runnable(situation->cause)) {
		buffer_add_string(line,
				  situation->cause == CAUSE_CPU ? "is running" : "is ready to run");
		add_running_place(line, " in ", situation->stack);
	} else {
		add_blocked(line, situation, true);
	}
	if (state->holder) {
		buffer_add_string(line, ", held by ");
		thread_add_label(&state->holder->thread, line);
		add_culprit_spans(line, state->holder);
	}
	end_line(writer);
}

static void add_thread_and_time(struct explanation_writer *writer, const struct thread *thread,
				int64_t time)
{
	buffer_add_string(&writer->scratch, ", on ");
	thread_add_label(thread, &writer->scratch);
	buffer_add_string(&writer->scratch, " at ");
	clock_add_time_of_day(&writer->scratch, time, TIME_DIGITS);
	end_line(writer);
}

/* Whether the present wait makes up most of the span, and its present holder most of the wait. */
static bool is_first_finding(const struct episode *state, const finding_vector *findings,
			     uint64_t duration)
{
	const struct culprit *blamed = findings->count ? findings->items[0].by : NULL;

	return state->duration > duration / 2 &&
	       (!state->holder || (blamed && blamed->thread.tid == state->holder->thread.tid));
}

static void add_span(struct explanation_writer *writer, const struct subject *subject,
		     const struct time_split *split, const finding_vector *findings)
{
	const uint64_t duration = window_length(subject->window), median = subject_median(subject);
	const struct episode *state = subject_state(writer->evidence, subject);
	const double ratio = median ? (double)duration / (double)median : 0;
	struct buffer *line = &writer->scratch;
	bool has_died = false;

	(void)split;
	vector_for_each(crash, &writer->evidence->crashes)
		has_died |= subject->is_open && crash->source == subject->source &&
			    crash->thread.pid == subject->thread.pid;
	begin_subject(writer);
	add_label(line, "", (struct span_label){ subject->name->text, subject->text });
	if (subject->is_keyed)
		buffer_printf(line, " (span %llu)", (unsigned long long)subject->id);
	buffer_add_string(line, has_died              ? " was open when its process died, after "
				: subject->is_open    ? " is still open after "
				: subject->has_failed ? " failed after "
						      : " took ");
	add_amount(line, 0, duration);
	if (median && subject->name->durations.count + subject->is_open > 1)
		buffer_printf(line, ", %.*fx its median", ratio < 10, ratio);
	add_thread_and_time(writer, &subject->thread, subject->window.start);
	add_findings(writer, findings, duration, 0);
	if (state && !is_first_finding(state, findings, duration) && !has_died) {
		buffer_printf(line, "%*s", WORDS_COLUMN, "now  ");
		add_state(writer, state);
	} else if (subject->is_queued && !has_died) {
		buffer_printf(line, "%*sis queued", WORDS_COLUMN, "now  ");
		end_line(writer);
	}
}

static void add_thread(struct explanation_writer *writer, const struct thread_evidence *thread)
{
	thread_add_label(&thread->identity, &writer->scratch);
	buffer_add_char(&writer->scratch, ' ');
	add_state(writer, &thread->state);
}

/* A frame that follows itself, as in a runaway recursion, is shown once. */
static void add_stack(struct explanation_writer *writer, const struct situation *situation,
		      size_t indent)
{
	const struct call_stack *stack = situation->stack;
	struct buffer *line = &writer->scratch;
	size_t next = 0;

	for (size_t shown = 0; stack && next < stack->depth && shown < MAX_SHOWN_FRAMES; shown++) {
		const size_t first = next;

		while (next < stack->depth && stack->frames[next] == stack->frames[first])
			next++;
		buffer_printf(line, "%*s[%zu] ", (int)indent, "", first + 1);
		frame_add_text(stack->frames[first], line);
		if (next > first + 1)
			buffer_printf(line, ", %zu times", next - first);
		end_line(writer);
	}
	if (stack && next == stack->depth)
		return;
	buffer_fill(line, ' ', indent);
	if (stack)
		buffer_printf(line, "and %zu more, which --json has", stack->depth - next);
	else
		buffer_printf(line, "no stack, as %s",
			      situation->no_stack ?: "it was not recorded");
	end_line(writer);
}

static void add_open_spans(struct explanation_writer *writer, const struct thread *thread,
			   size_t indent)
{
	vector_for_each(open, writer->open) {
		if ((*open)->thread.pid != thread->pid || (*open)->thread.tid != thread->tid ||
		    (*open)->is_queued)
			continue;
		buffer_fill(&writer->scratch, ' ', indent);
		add_label(&writer->scratch, "in ",
			  (struct span_label){ (*open)->name->text, (*open)->text });
		buffer_add_string(&writer->scratch, ", open for ");
		add_amount(&writer->scratch, 0, window_length((*open)->window));
		end_line(writer);
	}
}

static void add_crash(struct explanation_writer *writer, const struct crash *crash)
{
	const struct situation *situation = crash->situation;
	struct buffer *line = &writer->scratch;

	begin_subject(writer);
	buffer_printf(line, "process %u died of %s", crash->thread.pid,
		      situation->call ?: "a signal");
	if (situation->has_address)
		buffer_printf(line, " at address 0x%llx", (unsigned long long)situation->address);
	if (situation->detail)
		buffer_printf(line, " (%s)", situation->detail);
	add_thread_and_time(writer, &crash->thread, crash->time);
	add_open_spans(writer, &crash->thread, 2);
	add_stack(writer, situation, 2);
}

static void add_deadlock(struct explanation_writer *writer, const thread_cycle *cycle)
{
	struct buffer *line = &writer->scratch;

	begin_subject(writer);
	if (cycle->count == 1)
		buffer_add_string(line, "deadlock: a thread waits for a lock that it holds");
	else
		buffer_printf(line,
			      "deadlock: %zu threads each wait for a lock that the next holds",
			      cycle->count);
	end_line(writer);
	vector_for_each(each, cycle) {
		const struct episode *state = &(*each)->state;

		buffer_add_string(line, "  ");
		thread_add_label(&(*each)->identity, line);
		buffer_printf(line, " waits for the lock at 0x%llx, held by ",
			      (unsigned long long)state->situation->address);
		thread_add_label(&state->holder->thread, line);
		end_line(writer);
		add_open_spans(writer, &(*each)->identity, 4);
		add_stack(writer, state->situation, 4);
	}
}

const struct explanation_form explanation_in_text = { add_span, add_crash, add_deadlock,
						      add_thread };
