/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * Counts hits towards triggers, times spans for slow{}, and carries out the actions. Exits are
 * matched with entries by the rules in user/spans/matcher.h.
 */
#pragma once

#include "thread.h"

#define MAX_TIMED_THREADS 65536

struct span_frame {
	/*
	 * The low half has a bit for each slow trigger that has not fired for this span. Its thread
	 * and the sweep both clear them atomically, so each fires once. The high half is a serial
	 * number, so that the sweep does not mistake a later span in this frame for the one it
	 * read.
	 */
	uint64_t pending;
	uint64_t start;
	union {
		uint64_t stack_pointer;
		uint64_t span_id; /* in requests.h */
	};
	uint32_t span;
	uint32_t site;
};

/* Deeper than any frame. */
#define NO_FRAME MAX_SPAN_DEPTH

struct span_stack {
	uint64_t epoch;
	uint32_t serial;
	uint32_t depth;
	uint32_t overflow; /* spans that are open beyond the frames, and not timed */
	uint32_t pid;
	uint64_t overflow_names; /* a Bloom filter of their names */
	struct span_frame frames[MAX_SPAN_DEPTH];
};

/* By tid. Task storage would do, but the sweep cannot walk that. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_TIMED_THREADS);
	__type(key, uint32_t);
	__type(value, struct span_stack);
} span_stacks SEC(".maps");

static const struct span_stack empty_stack;

/* A BPF function takes at most five arguments, so a thread is passed as one. */
#define thread_key(pid, tid) ((uint64_t)(tid) << 32 | (pid))
/* These two flags are passed in the same argument as a site's slot. */
#define STILL_OPEN (1U << 31)
#define HAS_SNAPPED (1U << 30) /* another trigger has asked for this hit's snap */

/* Counts one hit towards a trigger. Returns its action's bit if it fires. */
__noinline int count_towards(uint64_t number, uint64_t thread, uint32_t site, uint64_t duration,
			     uint64_t span_id)
{
	struct trigger_message *notice = NULL;
	struct trigger_state *trigger;
	uint64_t hits;

	if (number >= MAX_TRIGGERS)
		return 0;
	trigger = &state.triggers[number];
	hits = __sync_fetch_and_add(&trigger->hits, 1);
	if (hits < trigger->delay || hits >= trigger->end)
		return 0;
	/*
	 * The tracer takes snaps, and acts for a span that the sweep found, whose thread is not
	 * here.
	 */
	if ((trigger->action != ACTION_SNAP || (site & HAS_SNAPPED)) && !(site & STILL_OPEN))
		return 1 << trigger->action;
	if ((site & STILL_OPEN) ||
	    __sync_fetch_and_add(&trigger->notices, 1) < TRIGGER_NOTICES_PER_TICK)
		notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
	if (!notice) {
		__sync_fetch_and_add(&trigger->unsent, 1);
		return 1 << ACTION_SNAP;
	}
	notice->message = (struct message){ bpf_ktime_get_ns(), thread >> 32, thread, site,
					    .kind = MESSAGE_TRIGGER };
	notice->duration = duration;
	notice->span_id = span_id;
	notice->trigger = number;
	notice->still_open = (site & STILL_OPEN) != 0;
	bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
	return 1 << ACTION_SNAP;
}

static __always_inline void count_for_thread(struct thread_state *thread, uint64_t number,
					     uint32_t site, uint64_t duration)
{
	site |= ((thread->actions >> ACTION_SNAP) & 1) * HAS_SNAPPED;
	thread->actions |=
		count_towards(number, thread_key(thread->message.pid, thread->message.tid), site,
			      duration, thread->span_id);
}

/* Not inside the loop below, where Linux 6.1 would verify it for every set of triggers. */
__noinline int run_trigger(struct thread_state *thread, uint64_t number, uint32_t triggers,
			   bool before)
{
	if (thread && number < MAX_TRIGGERS && ((triggers >> number) & 1) &&
	    !state.triggers[number].slower_than &&
	    (ACTIONS_BEFORE_RECORD >> state.triggers[number].action & 1) == before)
		count_for_thread(thread, number, thread->message.site, 0);
	return 0;
}

/*
 * Counts this hit towards those of the `triggers` whose action comes `before` the record, or after.
 */
__noinline int run_triggers(struct thread_state *thread, uint32_t triggers, bool before)
{
	for (uint64_t i = 0; i < MAX_TRIGGERS && triggers >> i; i++)
		run_trigger(thread, i, triggers, before);
	return 0;
}

/* Whether a span that began at `start`, and has lasted `duration`, is too slow for that trigger. */
__noinline int is_late(uint64_t number, uint64_t start, uint64_t duration)
{
	return number < MAX_TRIGGERS && state.triggers[number].slower_than &&
	       start >= state.triggers[number].since &&
	       duration > state.triggers[number].slower_than;
}

/* A stacktrace trigger counts a span only at its exit, before the exit is recorded. */
__noinline int takes_stack(uint64_t number)
{
	return number < MAX_TRIGGERS && state.triggers[number].action == ACTION_STACK;
}

__noinline int close_frame(struct thread_state *thread, struct span_frame *frame)
{
	uint64_t duration;
	uint32_t pending;

	if (!thread || !frame)
		return 0;
	pending = __sync_lock_test_and_set(&frame->pending, 0);
	duration = bpf_ktime_get_ns() - frame->start;
	for (uint64_t i = 0; i < MAX_TRIGGERS && pending >> i; i++) {
		if (((pending >> i) & 1) && !takes_stack(i) && is_late(i, frame->start, duration))
			count_for_thread(thread, i, frame->site, duration);
	}
	return 0;
}

static __always_inline struct span_stack *find_stack(struct thread_state *thread)
{
	const uint32_t tid = thread->message.tid;
	struct span_stack *stack = bpf_map_lookup_elem(&span_stacks, &tid);

	if (!stack) {
		bpf_map_update_elem(&span_stacks, &tid, &empty_stack, BPF_NOEXIST);
		stack = bpf_map_lookup_elem(&span_stacks, &tid);
	}
	if (stack && stack->epoch != state.span_epoch) {
		stack->depth = stack->overflow = 0;
		stack->pid = thread->message.pid;
		stack->epoch = state.span_epoch;
	}
	return stack;
}

/* The two bits of a name in the Bloom filter. */
static __always_inline uint64_t name_bits(uint32_t span)
{
	return UINT64_C(1) << (span % 64) | UINT64_C(1) << (span / 64 % 64);
}

/* Entries that never get an exit must not fill the stack for good. */
__noinline int empty_if_nothing_is_timed(struct span_stack *stack)
{
	for (int i = 0; stack && i < MAX_SPAN_DEPTH; i++) {
		if ((uint32_t)stack->frames[i].pending)
			return 0;
	}
	if (stack)
		stack->depth = stack->overflow = 0;
	return 0;
}

/* Spans that no trigger times are kept too, since their exits close the spans inside them. */
__noinline int open_span(struct thread_state *thread, const struct tracepoint_config *tracepoint)
{
	struct span_stack *stack = thread && tracepoint ? find_stack(thread) : NULL;
	struct span_frame *frame;
	uint64_t depth;

	if (!stack)
		return 0;
	thread->is_in_span = true;
	if (stack->depth >= MAX_SPAN_DEPTH && tracepoint->slow_triggers)
		empty_if_nothing_is_timed(stack);
	depth = stack->depth;
	KEEP_CHECKS(depth);
	if (depth >= MAX_SPAN_DEPTH) {
		stack->overflow_names = (stack->overflow++ ? stack->overflow_names : 0) |
					name_bits(tracepoint->spans[0]);
		return 0;
	}
	frame = &stack->frames[depth];
	frame->start = bpf_ktime_get_ns();
	frame->stack_pointer = thread->stack_pointer;
	frame->span = tracepoint->spans[0];
	frame->site = thread->message.site;
	__sync_lock_test_and_set(&frame->pending,
				 (uint64_t)++stack->serial << 32 | tracepoint->slow_triggers);
	stack->depth = depth + 1;
	return 0;
}

static __always_inline bool has_name(const struct span_frame *frame, uint32_t span,
				     uint64_t stack_pointer)
{
	return frame->span == span && call_may_pair(frame->stack_pointer, stack_pointer);
}

/* Whether a span of that name may be open beyond the frames. */
static __always_inline bool has_overflowed(const struct span_stack *stack, uint32_t span)
{
	return stack->overflow && (stack->overflow_names & name_bits(span)) == name_bits(span);
}

/* The depth of the innermost span of that name, or NO_FRAME if that is in no frame. */
__noinline int find_innermost(const struct span_stack *stack, uint32_t span, uint64_t stack_pointer)
{
	int found = NO_FRAME;

	if (!stack || has_overflowed(stack, span))
		return NO_FRAME;
	for (uint32_t i = 0; i < MAX_SPAN_DEPTH && i < stack->depth; i++) {
		if (has_name(&stack->frames[i], span, stack_pointer))
			found = (int)i;
	}
	return found;
}

/* The depth of the outermost span that the exit closes, or NO_FRAME. */
__noinline int find_last_closed(const struct span_stack *stack,
				const struct tracepoint_config *exit, uint64_t stack_pointer)
{
	int last = NO_FRAME;

	for (int i = 0; exit && i < MAX_CLOSED_SPANS && exit->spans[i]; i++) {
		const int depth = find_innermost(stack, exit->spans[i], stack_pointer);

		last = depth < last ? depth : last;
	}
	return last;
}

/* Closes the frames from the innermost down to depth `last`. */
__noinline int close_frames(struct thread_state *thread, struct span_stack *stack, uint32_t last,
			    bool are_abandoned)
{
	for (int i = 0; stack && i < MAX_SPAN_DEPTH; i++) {
		uint64_t top = (uint64_t)stack->depth - 1;

		KEEP_CHECKS(top);
		if (top >= MAX_SPAN_DEPTH || top < last)
			break;
		stack->depth = top;
		/* Nobody knows when an abandoned call ended, so it is not counted as slow. */
		if (are_abandoned && stack->frames[top].stack_pointer)
			__sync_lock_test_and_set(&stack->frames[top].pending, 0);
		close_frame(thread, &stack->frames[top]);
	}
	return 0;
}

/* An unfinished span that the exit closes can be slow too, as the sweep would have found it. */
__noinline int close_spans(struct thread_state *thread, const struct tracepoint_config *exit)
{
	struct span_stack *stack = thread && exit && thread->is_in_span ? find_stack(thread) : NULL;
	int last;

	if (!stack)
		return 0;
	last = find_last_closed(stack, exit, thread->stack_pointer);
	if (last == NO_FRAME) {
		for (int i = 0; i < MAX_CLOSED_SPANS && exit->spans[i]; i++)
			stack->overflow -= has_overflowed(stack, exit->spans[i]);
		return 0;
	}
	stack->overflow = 0;
	close_frames(thread, stack, last, false);
	thread->is_in_span = stack->depth > 0;
	return 0;
}

/*
 * The depth of the outermost call that is over when the stack pointer is at `now`, or NO_FRAME.
 * Once the stack is back at any frame's call, the spans beyond the frames are over too.
 */
__noinline int find_abandoned(struct span_stack *stack, uint64_t now, int is_entering)
{
	for (uint32_t i = 0; stack && i < MAX_SPAN_DEPTH && i < stack->depth; i++) {
		if (call_was_abandoned(stack->frames[i].stack_pointer, now, true))
			stack->overflow = 0;
		if (call_was_abandoned(stack->frames[i].stack_pointer, now, is_entering))
			return (int)i;
	}
	return NO_FRAME;
}

__noinline int close_abandoned(struct thread_state *thread, int is_entering)
{
	struct span_stack *stack = thread && thread->is_in_span ? find_stack(thread) : NULL;

	if (!stack)
		return 0;
	return close_frames(thread, stack,
			    find_abandoned(stack, thread->stack_pointer, is_entering), true);
}

__noinline int is_named_by(const struct span_frame *frame, const struct tracepoint_config *exit,
			   uint64_t stack_pointer)
{
	for (int i = 0; frame && exit && i < MAX_CLOSED_SPANS && exit->spans[i]; i++) {
		if (has_name(frame, exit->spans[i], stack_pointer))
			return true;
	}
	return false;
}

__noinline int count_for_stacks(struct thread_state *thread, const struct span_frame *frame)
{
	if (!thread || !frame)
		return 0;
	for (uint64_t i = 0; i < MAX_TRIGGERS && (uint32_t)frame->pending >> i; i++) {
		if (((frame->pending >> i) & 1) && takes_stack(i) &&
		    is_late(i, frame->start, bpf_ktime_get_ns() - frame->start))
			count_for_thread(thread, i, frame->site, 0);
	}
	return 0;
}

/* Before an exit is recorded: counts the spans it will pair with towards stacktrace triggers. */
__noinline int count_slow_spans(struct thread_state *thread, const struct tracepoint_config *exit)
{
	struct span_stack *stack = thread && exit && thread->is_in_span ? find_stack(thread) : NULL;
	uint32_t last;

	if (!stack)
		return 0;
	last = find_last_closed(stack, exit, thread->stack_pointer);
	for (int step = 0; step < MAX_SPAN_DEPTH; step++) {
		uint64_t i = (uint64_t)last + step;

		KEEP_CHECKS(i);
		if (i >= MAX_SPAN_DEPTH || i >= stack->depth)
			break;
		if (is_named_by(&stack->frames[i], exit, thread->stack_pointer))
			count_for_stacks(thread, &stack->frames[i]);
	}
	return 0;
}

__noinline int check_frame(struct span_frame *frame, uint64_t thread)
{
	for (uint64_t i = 0; frame && i < MAX_TRIGGERS; i++) {
		const uint64_t pending = READ_ONCE(frame->pending);
		const uint64_t start = READ_ONCE(frame->start),
			       duration = bpf_ktime_get_ns() - start;
		const uint64_t span_id = READ_ONCE(frame->span_id);
		const uint32_t site = READ_ONCE(frame->site);

		if (!((uint32_t)pending >> i))
			break;
		if (((pending >> i) & 1) && !takes_stack(i) && is_late(i, start, duration) &&
		    __sync_val_compare_and_swap(&frame->pending, pending, pending ^ (1UL << i)) ==
			    pending)
			count_towards(i, thread, site | STILL_OPEN, duration, span_id);
	}
	return 0;
}

static long check_stack(void *map, const uint32_t *tid, struct span_stack *stack, void *context)
{
	for (uint32_t i = 0;
	     i < MAX_SPAN_DEPTH && i < stack->depth && stack->epoch == state.span_epoch; i++)
		check_frame(&stack->frames[i], thread_key(stack->pid, *tid));
	return 0;
}

/* Each action runs once for a hit, however many triggers ask for it. */
__noinline int run_actions(struct thread_state *thread)
{
	uint32_t actions;

	if (!thread)
		return 0;
	actions = thread->actions;
	thread->actions = 0;
	thread->count +=
		((actions >> ACTION_RESUME_THIS) & 1) - ((actions >> ACTION_SUSPEND_THIS) & 1);
	thread->has_break |= thread->count < 0;
	if (actions & (1 << ACTION_RESUME_THIS | 1 << ACTION_SUSPEND_THIS))
		share_count(thread);
	if (actions & (1 << ACTION_RESUME | 1 << ACTION_SUSPEND))
		suspend_process(thread->message.pid, actions & (1 << ACTION_SUSPEND));
	if (actions & (1 << ACTION_ABORT | 1 << ACTION_SEGV))
		bpf_send_signal_thread(actions & (1 << ACTION_ABORT) ? SIGABRT : SIGSEGV);
	return 0;
}
