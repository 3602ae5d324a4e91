#include "query/engine/schedule.h"

#include <inttypes.h>
#include <sched.h>
#include <unistd.h>

#include "query/engine/interpret.h"
#include "query/engine/series.h"

#define PRUNING_PERIOD (100 * MILLISECOND)

static void run_own(struct engine *engine, const struct probe_site *site, uint64_t time)
{
	engine_interpret(engine, site,
			 &(struct hit){ time, getpid(), getpid(), sched_getcpu(), "tracenote",
					.start_time = engine->start_time });
}

void engine_begin(struct engine *engine, uint64_t time)
{
	engine->start_time = time;
	vector_for_each(site, &engine->plan.sites) {
		if (probe_type_has((*site)->type, PROBE_ON_INTERVAL))
			vector_push(&engine->intervals, *site);
		if (probe_type_has((*site)->type, PROBE_AT_BEGIN))
			run_own(engine, *site, time);
	}
	engine_start_intervals(engine, time);
}

void engine_start_intervals(struct engine *engine, uint64_t time)
{
	vector_for_each(site, &engine->intervals)
		(*site)->due = time + (*site)->period;
}

static struct probe_site *first_due(const struct engine *engine)
{
	struct probe_site *first = NULL;

	vector_for_each(site, &engine->intervals)
		first = !first || (*site)->due < first->due ? *site : first;
	return first;
}

uint64_t engine_next_interval(const struct engine *engine)
{
	const struct probe_site *first = first_due(engine);

	return first ? first->due : UINT64_MAX;
}

/* Drops the intervals that would no longer be printed, to make room for new ones. */
static void prune_series(struct engine *engine, uint64_t time)
{
	engine->next_pruning = time + PRUNING_PERIOD;
	vector_for_each(each, &engine->plan.script->maps) {
		const struct map *map = *each;
		struct buffer entries = { 0 };
		uint64_t first;

		if (!map->is_series || !map->is_fixed)
			continue;
		engine->store->take(engine->store, map, MAP_KEEP, &entries);
		first = series_find_window(map, &entries).first;
		for (size_t at = 0; at < entries.length;
		     at += map_key_size(map) + map_value_size(map)) {
			if (series_interval_of(map, entries.data + at) < first)
				engine->store->remove(engine->store, map, entries.data + at);
		}
		buffer_free(&entries);
	}
}

void engine_run_intervals(struct engine *engine, uint64_t time)
{
	const bool is_replay = engine->plan.script->is_replay;

	if (time >= engine->next_pruning)
		prune_series(engine, time);
	for (struct probe_site *site;
	     !engine->is_stopped && (site = first_due(engine)) && site->due <= time;) {
		run_own(engine, site, is_replay ? site->due : clock_now());
		site->due += site->period * (is_replay ? 1 : (time - site->due) / site->period + 1);
	}
}

static int compare_map_names(const void *left, const void *right)
{
	return strcmp((*(struct map *const *)left)->name, (*(struct map *const *)right)->name);
}

static void report_losses(const struct engine *engine)
{
	static const char *const causes[FAULT_COUNT] = {
		[FAULT_READ] =
			"reads of memory failed, and gave 0 or an empty string; check the addresses",
		[FAULT_OPERAND] =
			"arguments could not be read, and gave 0 or an empty string; `text` shows which, and docs/reference/usdt.md why",
		[FAULT_CUT] =
			"strings were cut short; give str() a length of up to 1024, or raise --string-length or the recorder's maxstringlength=",
		[FAULT_TURNS] =
			"runs of a block were ended after 100000 turns of its loops; check their conditions",
		[FAULT_OUTPUT] =
			"messages were lost, as they came faster than they could be printed; add a predicate, or count in a @map",
		[FAULT_NO_FRAME] =
			"hits were skipped, as the kernel had no memory for their thread; use fewer strings and stacks",
		[FAULT_CONTENDED] =
			"updates of min() or max() gave way to other threads; add tid to the key",
		[FAULT_NEGATIVE] =
			"values below 0 were left out of percentile(); add an offset, or use hist()",
		[FAULT_SKIPPED] =
			"hits were skipped by the kernel, as they came while a probe was running or too many calls were in flight; use fentry or rawtracepoint, or fewer probes",
		[FAULT_SIGNAL] =
			"signals were not sent, as the kernel refused them; send them from a probe in the process",
		[FAULT_UNWIND] =
			"frames of ustack had no usable unwind table, as in code that has just been loaded, so their callers may be missing or wrong; a recorder's stacktrace does not have that limit",
		[FAULT_SPAN_DEPTH] =
			"spans were left out, as 1024 others were open inside them; check that each entry has an exit",
		[FAULT_SPAN_ROOM] =
			"spans were left out, as too many were open at once; raise --map-keys",
		[FAULT_SPAN_BROKEN] =
			"spans were left out, as they were open at a suspension, a loss or a gap, or with too many other requests; `tracenote report` says which",
		[FAULT_SPAN_FORM] =
			"spans were left out, as their entry was found after their exit; name the entry's file in a second probe, or query the trace as a file",
		[FAULT_SPAN_ID] =
			"spans were left out, as another began with the same id; give each entry an exit, and an id that no open span has",
		[FAULT_COMMAND] =
			"commands of system() were not run, as they still waited a second after the query was stopped; call it less often",
	};
	const struct script *script = engine->plan.script;

	for (size_t i = 0; i < FAULT_COUNT; i++) {
		if (engine->faults[i])
			notice("warning: %" PRIu64 " %s", engine->faults[i], causes[i]);
	}
	vector_for_each(map, &script->maps) {
		const uint64_t count = engine->store->refusals(engine->store, *map);

		if (count && !(*map)->is_hidden)
			notice("warning: %" PRIu64
			       " updates were dropped, as %s was full at %u keys; %s",
			       count, (*map)->name, script_map_capacity(script, *map),
			       (*map)->most_keys ? "declare more" : "raise --map-keys");
	}
}

static void run_each(struct engine *engine, enum probe_trait trait, uint64_t time)
{
	vector_for_each(site, &engine->plan.sites) {
		if (probe_type_has((*site)->type, trait))
			run_own(engine, *site, time);
	}
}

/* By name. script.maps keeps its order, as maps know their places in it. */
static void print_maps(struct engine *engine)
{
	VECTOR(struct map *) maps = { 0 };

	vector_for_each(map, &engine->plan.script->maps) {
		if (!(*map)->is_hidden)
			vector_push(&maps, *map);
	}
	vector_sort(&maps, compare_map_names);
	vector_for_each(map, &maps)
		engine_print_map(engine, *map, MAP_KEEP, 0, 0);
	vector_free(&maps);
}

void engine_take_signal(struct engine *engine, uint64_t time)
{
	if (script_has_probe(engine->plan.script, PROBE_ON_SIGNAL))
		run_each(engine, PROBE_ON_SIGNAL, time);
	else
		print_maps(engine);
	engine_flush(engine);
}

int engine_end(struct engine *engine, uint64_t time)
{
	engine->interrupted_at = 0; /* END's commands get their own time */
	run_each(engine, PROBE_AT_END, time);
	if (!engine->output.as_json)
		buffer_add_string(&engine->output.text, "\n\n");
	if (!engine->plan.script->hides_maps)
		print_maps(engine);
	engine_flush(engine);
	report_losses(engine);
	return engine->status;
}
