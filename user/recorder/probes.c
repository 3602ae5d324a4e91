#include "recorder/probes.h"

#define SUSPENDING_ACTIONS                                                    \
	(1 << ACTION_RESUME | 1 << ACTION_RESUME_THIS | 1 << ACTION_SUSPEND | \
	 1 << ACTION_SUSPEND_THIS)

struct probes {
	struct probes_deps deps;
	bool is_enabled;
	bool may_watch;
	bool has_applied; /* the settings, while enabled */
	size_t planned_sites;
	VECTOR(bool) was_warned_of; /* by object */
};

struct probes *probes_new(const struct probes_deps *deps)
{
	return memory_copy(&(struct probes){ *deps }, sizeof(struct probes));
}

void probes_free(struct probes *probes)
{
	if (probes)
		vector_free(&probes->was_warned_of);
	free(probes);
}

void probes_enable(struct probes *probes)
{
	probes->is_enabled = true;
}

bool probes_are_enabled(const struct probes *probes)
{
	return probes->is_enabled;
}

static bool has_trigger(const struct settings *settings, uint32_t actions)
{
	for (size_t slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (settings->triggers[slot].serial &&
		    (actions >> settings->triggers[slot].action & 1))
			return true;
	}
	return false;
}

static int check_without_bpf(const struct probes *probes, const struct settings *settings,
			     struct error *error)
{
	const int32_t initial_count = selection_settings(probes->deps.selection)->initial_count;
	const char *option =
		has_trigger(settings, UINT32_MAX)                   ? "trigger="
		: settings_name_function(settings, 0)               ? "methods="
		: settings->records_callers                         ? "callers"
		: settings->wait_threshold || settings->sample_rate ? "--why, waits and samples"
		: settings->initial_count != initial_count ? "a later suspendcount= or resumecount="
							   : NULL;

	return option ? error_set(
				error, -EPERM,
				"there is no permission to use BPF, which is needed for %s; leave that out, or run as root (sudo)",
				option)
		      : 0;
}

int probes_check(const struct probes *probes, const struct settings *settings, struct error *error)
{
	site_vector wanted = { 0 };
	int result;

	if (!probes->deps.has_bpf)
		return check_without_bpf(probes, settings, error);
	if (probes->deps.catalog->sites.count <= MAX_SLOTS)
		return 0;
	vector_for_each(site, &probes->deps.catalog->sites) {
		if ((*site)->object->fd >= 0 && settings_plan(settings, (*site)->tracepoint))
			vector_push(&wanted, *site);
	}
	result = capture_check_room(probes->deps.capture, wanted.items, wanted.count, error);
	vector_free(&wanted);
	return result;
}

/* Each has a bit for each trigger's slot. */
struct trigger_kinds {
	uint32_t slow;
	uint32_t recording_stacks;
};

static struct trigger_kinds find_trigger_kinds(const struct settings *settings)
{
	struct trigger_kinds kinds = { 0, settings_stack_triggers(settings) >> PLAN_TRIGGER_SHIFT };

	for (unsigned int slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (settings->triggers[slot].serial && settings->triggers[slot].slower_than)
			kinds.slow |= 1U << slot;
	}
	return kinds;
}

static bool has_fast_site(const struct tracepoint *tracepoint)
{
	vector_for_each(site, &tracepoint->sites) {
		if ((*site)->is_fast)
			return true;
	}
	return false;
}

static struct capture_plan make_plan(const struct probes_deps *deps,
				     const struct tracepoint *tracepoint,
				     struct trigger_kinds kinds)
{
	const struct tracepoint_selection selected = selection_of(deps->selection, tracepoint);
	const uint32_t triggers = selected.plan >> PLAN_TRIGGER_SHIFT;
	/*
	 * A slow span's stack is part of its exit's record, so that trigger must be tested first.
	 */
	const uint32_t before_recording =
		~kinds.slow | (type_is_exit(tracepoint->type) ? kinds.recording_stacks : 0);
	struct capture_plan plan = {
		.destinations = selected.plan & TO_ANY,
		.triggers = triggers & before_recording,
		.slow_triggers = triggers & kinds.slow,
		.is_paired = kinds.slow && selected.is_paired,
		.records_arguments =
			settings_record_arguments(selection_settings(deps->selection), tracepoint),
		/*
		 * The sites of libtracenote's tasks are in the library, so have no useful caller.
		 */
		.records_caller = selection_settings(deps->selection)->records_callers &&
				  tracepoint->type == TYPE_ENTRY &&
				  !tracepoint->sites.items[0]->is_named,
		.records_times = selection_settings(deps->selection)->wait_threshold &&
				 (selected.plan & TO_HISTORY) && type_has_span(tracepoint->type),
		.is_redacted = selected.concealment & CONCEAL_STRINGS,
	};

	/* Nothing can see such a tracepoint's hits. Left on, it would show a false count of 0. */
	if (!deps->has_bpf && !has_fast_site(tracepoint))
		return (struct capture_plan){ 0 };
	/*
	 * libtracenote tests one semaphore to see if it may call, and one to see if it is refused.
	 */
	if (tracepoint_is_reserved(tracepoint) && deps->allows_app_control)
		plan.is_runtime_call = strcmp(tracepoint->name, "control") == 0;
	else if (tracepoint_is_reserved(tracepoint))
		plan.only_raises_semaphore = strcmp(tracepoint->name, "refused") == 0;
	return plan;
}

static void write_plans(const struct probes *probes)
{
	const struct probes_deps *deps = &probes->deps;
	const struct trigger_kinds kinds = find_trigger_kinds(selection_settings(deps->selection));

	router_note_selection(deps->router);
	vector_for_each(each, &deps->catalog->tracepoints) {
		const struct capture_plan plan = make_plan(deps, *each, kinds);

		if (probes->is_enabled || tracepoint_is_reserved(*each))
			capture_set_plan(deps->capture, *each, &plan);
		for (size_t i = 0; (plan.destinations & TO_HISTORY) && i < (*each)->sites.count;
		     i++)
			store_declare_site(deps->store, (*each)->sites.items[i]);
	}
	store_flush_definitions(deps->store);
}

static int update_watcher(const struct probes *probes, struct error *error)
{
	const struct probes_deps *deps = &probes->deps;
	const struct settings *settings = selection_settings(deps->selection);
	int result = 0;

	if (settings->wait_threshold || settings->sample_rate)
		result = store_open_kernel_history(deps->store, error)
				 ?: watcher_load(deps->watcher, error);
	if (result || !probes->may_watch)
		return result;
	return watcher_set(deps->watcher, settings->wait_threshold, settings->sample_rate, error);
}

int probes_start_watching(struct probes *probes, struct error *error)
{
	probes->may_watch = true;
	return update_watcher(probes, error);
}

/* Every TN_FAST program has libtracenote's marks, whether or not it uses them. */
static void warn_of_kernel_sites(struct probes *probes)
{
	if (probes->deps.has_bpf || !probes->is_enabled)
		return;
	vector_for_each(each, &probes->deps.catalog->sites) {
		const struct site *site = *each;

		vector_reach(&probes->was_warned_of, site->object->index);
		if (site->is_fast || strcmp(site->tracepoint->component, MARKS_COMPONENT) == 0 ||
		    probes->was_warned_of.items[site->object->index] ||
		    !selection_of(probes->deps.selection, site->tracepoint).plan)
			continue;
		probes->was_warned_of.items[site->object->index] = true;
		console_notice(
			probes->deps.console,
			"warning: sites such as %s in %s need BPF, and are not recorded; build them with -DTN_FAST, or run as root (sudo)",
			site->tracepoint->full_name, site->object->path);
	}
}

int probes_apply(struct probes *probes, struct error *error)
{
	const struct probes_deps *deps = &probes->deps;
	const struct settings *settings = selection_settings(deps->selection);
	const uint64_t twin_switches = capture_twin_switches(deps->capture), start = clock_now();
	bool spans_have_changed;
	int result;

	/* So that the losses so far are charged to the destinations that they were meant for. */
	router_drain(deps->router);
	capture_state(deps->capture)->max_string_length = settings->max_string_length;
	capture_stacks(deps->capture)->depth = settings->stack_depth;
	console_print_stream(deps->console)->printer.indent = settings->indent;
	store_set_options(deps->store, settings);
	if (settings->initial_count || has_trigger(settings, SUSPENDING_ACTIONS))
		lanes_keep_in_kernel(deps->lanes);
	triggers_write(deps->triggers);
	spans_have_changed = selection_update(deps->selection) || !probes->has_applied;
	probes->has_applied = probes->is_enabled;
	/* In this order, no entry or exit has times that are out of date. */
	if (!settings->wait_threshold)
		capture_keep_times(deps->capture, false);
	write_plans(probes);
	result = update_watcher(probes, error);
	if (spans_have_changed)
		thread_states_break(deps->threads, 0);
	thread_states_prune_spans(deps->threads);
	for (size_t i = 0; result >= 0 && i < deps->catalog->objects.count; i++)
		result = probes_attach(probes, deps->catalog->objects.items[i], error);
	if (capture_twin_switches(deps->capture) != twin_switches)
		router_mark_gap(deps->router, 0, start,
				"a function's probes were replaced, to change what they record");
	if (result >= 0)
		result = lanes_apply(deps->lanes, error);
	warn_of_kernel_sites(probes);
	/* While sites were being attached one by one, an entry could be seen and its exit not. */
	if (spans_have_changed)
		router_break_spans(deps->router, 0);
	return result < 0 ? result : 0;
}

void probes_plan_new_sites(struct probes *probes)
{
	if (probes->planned_sites == probes->deps.catalog->sites.count)
		return;
	selection_extend(probes->deps.selection);
	write_plans(probes);
	warn_of_kernel_sites(probes);
	probes->planned_sites = probes->deps.catalog->sites.count;
}

int probes_attach(const struct probes *probes, const struct object *object, struct error *error)
{
	return object->fd < 0 ? 0 : capture_attach(probes->deps.capture, object, error);
}
