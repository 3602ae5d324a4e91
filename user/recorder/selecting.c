/* Turns the settings into plans and links, at the start and at each change. */
#include "recorder/parts.h"

static uint32_t slow_trigger_bits(const struct settings *settings)
{
	uint32_t bits = 0;

	for (unsigned int slot = 0; slot < MAX_TRIGGERS; slot++)
		bits |= settings->triggers[slot].serial && settings->triggers[slot].slower_than
				? 1U << slot
				: 0;
	return bits;
}

/* A trigger is off while it is rewritten, so that no hit counts towards half of one. */
static void write_triggers(struct recorder *recorder)
{
	struct capture_state *state = capture_state(recorder->capture);
	bool timed_spans = false;

	for (unsigned int slot = 0; slot < MAX_TRIGGERS; slot++)
		timed_spans |= state->triggers[slot].slower_than > 0;
	state->span_epoch += !timed_spans;
	for (unsigned int slot = 0; slot < MAX_TRIGGERS; slot++) {
		const struct trigger *trigger = &recorder->settings->triggers[slot];
		struct trigger_state *live = &state->triggers[slot];

		if (trigger->serial == recorder->trigger_serials[slot])
			continue;
		recorder->trigger_serials[slot] = trigger->serial;
		__atomic_store_n(&live->end, 0, __ATOMIC_SEQ_CST);
		*live = (struct trigger_state){ trigger->serial ? trigger->slower_than : 0,
						clock_now(), trigger->delay,
						.action = trigger->action };
		if (trigger->serial)
			__atomic_store_n(&live->end,
					 trigger->match < 0
						 ? UINT64_MAX
						 : (uint64_t)(trigger->delay + trigger->match),
					 __ATOMIC_SEQ_CST);
	}
}

/* For each span's name, what its entry does and what its exits do. */
struct span_plans {
	char *name;
	uint64_t entry;
	uint64_t exits;
	UT_hash_handle hh;
};

static struct span_plans *plans_of_span(struct span_plans **table,
					const struct tracepoint *tracepoint, const char *span)
{
	char *name = string_format("%s.%s", tracepoint->component, span);
	struct span_plans *found;

	HASH_FIND_STR(*table, name, found);
	if (found) {
		free(name);
		return found;
	}
	found = memory_zeroed(1, sizeof(*found));
	found->name = name;
	HASH_ADD_STR(*table, name, found);
	return found;
}

static void free_span_plans(struct span_plans *span)
{
	free(span->name);
	free(span);
}

/* An entry whose exits are not seen would seem to stay open for ever. */
static void pair_spans(struct recorder *recorder)
{
	struct span_plans *table = NULL, *span;

	vector_for_each(each, &recorder->catalog->tracepoints) {
		vector_for_each(name, &(*each)->spans) {
			span = plans_of_span(&table, *each, *name);
			*((*each)->type == TYPE_ENTRY ? &span->entry : &span->exits) |=
				recorder->selections.items[(*each)->index].plan;
		}
	}
	vector_for_each(each, &recorder->catalog->tracepoints) {
		struct selection *selection = &recorder->selections.items[(*each)->index];

		selection->is_paired = selection->is_paired_in_history = false;
		vector_for_each(name, &(*each)->spans) {
			span = plans_of_span(&table, *each, *name);
			selection->is_paired |= span->entry && span->exits;
			selection->is_paired_in_history |=
				(span->entry & TO_HISTORY) && (span->exits & TO_HISTORY);
		}
	}
	hash_release_all(table, free_span_plans);
}

static void declare(struct recorder *recorder, const struct site *site)
{
	vector_reach(&recorder->declared, site->index);
	if (recorder->declared.items[site->index])
		return;
	recorder->declared.items[site->index] = site;
	trace_writer_declare(recorder->definitions, site);
	output_declare(&recorder->output, site);
	output_declare(&recorder->exception_output, site);
}

static void choose_plan(struct recorder *recorder, const struct tracepoint *tracepoint)
{
	const uint64_t plan = settings_plan(recorder->settings, tracepoint);
	struct selection *selection;

	if (recorder->selections.count == tracepoint->index)
		vector_push(&recorder->selections, (struct selection){ 0 });
	selection = &recorder->selections.items[tracepoint->index];
	if (tracepoint->type == TYPE_ENTRY || type_is_exit(tracepoint->type))
		recorder->spans_have_changed |=
			!(plan & TO_BUFFER) != !(selection->plan & TO_BUFFER) ||
			((plan ^ selection->plan) & TO_EXCEPTION);
	selection->plan = plan;
}

/* The sites of libtracenote's tasks are in the library, so their callers would say nothing. */
static bool wants_caller(const struct recorder *recorder, const struct tracepoint *tracepoint)
{
	return recorder->settings->records_callers && tracepoint->type == TYPE_ENTRY &&
	       !tracepoint->sites.items[0]->is_named;
}

/* Works out the plans of the tracepoints from `first` on, and writes them all. */
static int write_plans(struct recorder *recorder, size_t first, struct error *error)
{
	const uint32_t slow = slow_trigger_bits(recorder->settings);
	const uint32_t stacks = settings_stack_triggers(recorder->settings) >> PLAN_TRIGGER_SHIFT;
	int failure = 0;

	for (size_t i = first; i < recorder->catalog->tracepoints.count; i++)
		choose_plan(recorder, recorder->catalog->tracepoints.items[i]);
	pair_spans(recorder);
	vector_for_each(each, &recorder->catalog->tracepoints) {
		const struct selection *selection = &recorder->selections.items[(*each)->index];
		const uint32_t triggers = selection->plan >> PLAN_TRIGGER_SHIFT;
		/*
		 * A slow span's stack goes with its exit, so it is decided before that is recorded.
		 */
		const uint32_t early = type_is_exit((*each)->type) ? ~slow | stacks : ~slow;
		struct capture_plan plan = { selection->plan & TO_ANY, triggers & early,
					     triggers & slow, slow && selection->is_paired,
					     .records_caller = wants_caller(recorder, *each) };
		const int result =
			app_plan(recorder, *each, &plan) || recorder->is_live
				? capture_set_plan(recorder->capture, *each, &plan, error)
				: 0;

		failure = result ? result : failure;
		for (size_t i = 0;
		     !result && (selection->plan & TO_HISTORY) && i < (*each)->sites.count; i++)
			declare(recorder, (*each)->sites.items[i]);
	}
	trace_writer_flush(recorder->definitions);
	return failure;
}

static int attach(const struct recorder *recorder, const struct object *object, struct error *error)
{
	if (object->index < recorder->retired.count && recorder->retired.items[object->index])
		return 0;
	return capture_attach(recorder->capture, object, error);
}

int recorder_apply(struct recorder *recorder, struct error *error)
{
	struct capture_state *state = capture_state(recorder->capture);
	int result;

	/* Losses so far belong to the destinations as they are now. */
	recorder_drain(recorder);
	state->max_string_length = recorder->settings->max_string_length;
	capture_stacks(recorder->capture)->depth = recorder->settings->stack_depth;
	recorder->print->printer.indent = recorder->settings->indent;
	string_replace(&recorder->session.options, settings_text(recorder->settings));
	write_triggers(recorder);
	recorder->spans_have_changed = !recorder->has_applied;
	recorder->has_applied = recorder->is_live;
	result = write_plans(recorder, 0, error);
	recorder->generation += recorder->spans_have_changed;
	recorder_forget_unpaired_spans(recorder);
	for (size_t i = 0; result >= 0 && i < recorder->catalog->objects.count; i++)
		result = attach(recorder, recorder->catalog->objects.items[i], error);
	/* While sites were being attached one by one, an entry could be seen and its exit not. */
	if (recorder->spans_have_changed)
		recorder_begin_generation(recorder, 0);
	return result < 0 ? result : 0;
}

static bool has_selected_site(const struct recorder *recorder, const struct object *object)
{
	vector_for_each(site, &object->sites) {
		if (recorder->selections.items[(*site)->tracepoint->index].plan)
			return true;
	}
	return false;
}

static bool attach_or_warn(struct recorder *recorder, const struct object *object, pid_t pid)
{
	struct error error;
	const int result = attach(recorder, object, &error);

	if (result < 0 && recorder->options.scope.command && !recorder->has_been_ready) {
		recorder->refusal = error;
		recorder->refusal_code = result;
	} else if (result < 0 && result != -ESRCH) {
		recorder_say(recorder, "warning: %s", error.text);
		recorder_mark_gap(recorder, pid, clock_now(),
				  "a file could not be attached, and is not traced from here on");
	}
	return result > 0;
}

bool recorder_extend(struct recorder *recorder, pid_t pid, const mapped_vector *objects)
{
	/* tn_register waits for its probes, if the library could reach us. */
	const bool registrations_wait = recorder->has_runtime;
	bool may_have_missed = false;
	struct error error;

	if (recorder->planned_sites != recorder->catalog->sites.count &&
	    write_plans(recorder, recorder->selections.count, &error))
		recorder_say(recorder, "warning: %s", error.text);
	recorder->planned_sites = recorder->catalog->sites.count;
	/* What the library remembers must be in force before any other probe is. */
	vector_for_each(mapped, objects) {
		if (mapped->object->runtime_state && pid) {
			if (attach_or_warn(recorder, mapped->object, pid))
				may_have_missed |= has_selected_site(recorder, mapped->object);
			app_connect(recorder, pid, mapped);
		}
	}
	vector_for_each(mapped, objects) {
		if (attach_or_warn(recorder, mapped->object, pid) &&
		    has_selected_site(recorder, mapped->object))
			may_have_missed |= !(mapped->object->is_registered && registrations_wait);
	}
	return may_have_missed;
}

void recorder_retire(void *context, const struct object *object)
{
	struct recorder *recorder = context;

	vector_reach(&recorder->retired, object->index);
	recorder->retired.items[object->index] = true;
	capture_detach(recorder->capture, object);
}

bool recorder_selects(const struct recorder *recorder, unsigned int destinations)
{
	return settings_use(recorder->settings, destinations);
}

size_t recorder_selected_count(const struct recorder *recorder)
{
	size_t count = 0;

	vector_for_each(selection, &recorder->selections)
		count += selection->plan != 0;
	return count;
}
