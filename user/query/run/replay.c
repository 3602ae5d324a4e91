/* Runs a query over a trace, with recorded time as the clock. */
#include <inttypes.h>
#include <sys/stat.h>

#include "query/check/arguments.h"
#include "query/engine/interpret.h"
#include "query/engine/local_store.h"
#include "query/engine/schedule.h"
#include "query/engine/span_times.h"
#include "query/plan/matching.h"
#include "query/plan/remarks.h"
#include "query/run/query.h"
#include "spans/matcher.h"
#include "trace/merge.h"

struct replay {
	struct engine engine;
	size_t site_count; /* of the catalog's, that the plan has been shown */
	uint64_t lost;
	uint64_t gaps;
	struct span_times times;
};

static int fail_at(const struct script *script, struct location at, struct error *error)
{
	source_locate(&script->source, at, error);
	return -EINVAL;
}

static int add_sites(struct replay *replay, const struct catalog *catalog, struct error *error)
{
	while (replay->site_count < catalog->sites.count)
		plan_add_tracepoint(&replay->engine.plan,
				    catalog->sites.items[replay->site_count++], NULL);
	return plan_compile(&replay->engine.plan, error);
}

static int check_matches(const struct script *script, const struct catalog *catalog,
			 struct error *error)
{
	vector_for_each(probe, &script->probes) {
		if (probe->is_implicit || script->missing_probes == MISSING_IGNORE)
			continue;
		if (probe_type_has(probe->type, PROBE_ON_TRACEPOINT) && !probe->match_count) {
			probe_explain_no_match(script, probe, catalog, error);
			return -ENOENT;
		}
		if (probe_type_has(probe->type, PROBE_ON_SPAN) && !probe->has_exit) {
			error_describe(
				error,
				"the exit of this span is not recorded in the trace; select the span by its name, which takes in its exits");
			return fail_at(script, probe->at, error);
		}
	}
	return 0;
}

static const struct trace_reader *file_of(const struct tn_reader *reader)
{
	return reader->sources.items[0].reader;
}

/* Passes on the reader's own account of a failure. */
static int explain(int result, struct error *error)
{
	if (result)
		*error = *reader_failure();
	return result;
}

/* Where the records of a tracepoint are missing though it was hit, no answer would be true. */
static int check_counts(const struct replay *replay, const struct trace_reader *file,
			const bool *has_records, struct error *error)
{
	const struct summary *summary = &trace_reader_facts(file)->summary;
	const struct script *script = replay->engine.plan.script;

	vector_for_each(site, &replay->engine.plan.by_site) {
		const struct tracepoint *tracepoint = *site ? (*site)->site->tracepoint : NULL;

		if (!tracepoint || has_records[tracepoint->index] || summary->overwritten ||
		    summary->lost || trace_reader_facts(file)->session.snap_reason)
			continue;
		vector_for_each(count, &summary->counts) {
			if (!count->hits || strcmp(count->name, tracepoint->full_name) != 0)
				continue;
			error_describe(
				error,
				"%s was counted but not recorded in this file; record it with -X maximal=%s",
				count->name, count->name);
			return fail_at(script, (*site)->at, error);
		}
	}
	return 0;
}

/* A first pass finds every site, so that a mistake is reported before anything is printed. */
static int survey(struct replay *replay, struct trace_reader *file, struct error *error)
{
	bool *has_records = memory_zeroed(CATALOG_MAX_SITES, sizeof(bool));
	const struct script *script = replay->engine.plan.script;
	bool has_times = false;
	struct record record;
	int result;

	while (trace_reader_next(file, &record)) {
		if (record.kind == RECORD_HIT && record.site->tracepoint->index < CATALOG_MAX_SITES)
			has_records[record.site->tracepoint->index] = true;
		has_times |= record.kind == RECORD_HIT && record.thread->times.since;
	}
	result = add_sites(replay, trace_reader_catalog(file), error);
	if (!result)
		result = check_matches(script, trace_reader_catalog(file), error);
	if (!result)
		result = check_counts(replay, file, has_records, error);
	free(has_records);
	if (result || has_times || !script->uses_times.length)
		return result;
	error_describe(error, "waits are not recorded in this trace; record it with --why");
	return fail_at(script, script->uses_times, error);
}

/* As the probe would have passed it. */
static uint64_t input_of(struct engine *engine, const struct site *site, const struct value *values,
			 unsigned int input, uint64_t *unreadable)
{
	const size_t index = input >= INPUT_DECLARED
				     ? input - INPUT_DECLARED
				     : (size_t)(site_raw_argument(site, input) - site->arguments);
	const uint8_t kind = site->arguments[index].kind;
	uint32_t bits;

	if (kind_class(kind) == CLASS_STRING)
		return values[index].status == VALUE_NULL ? 0 : RECORDED_ADDRESS(index);
	if (values[index].status == VALUE_UNREADABLE) {
		engine->faults[FAULT_OPERAND]++;
		*unreadable |= input_unreadable_bit(input);
	}
	/* Only a plain probe, which has no source file, passes a float as 4 bytes. */
	if (input >= INPUT_DECLARED || site->file || kind != CLASS_FLOAT + sizeof(bits))
		return values[index].bits;
	memcpy(&bits, &(float){ (float)values[index].real }, sizeof(bits));
	return bits;
}

/* The pairing knows which breaks cut a request. One that it has cut is dropped before its exit. */
static void take_span_id(struct replay *replay, const struct probe_site *site,
			 const struct record *record)
{
	struct engine *engine = &replay->engine;
	uint64_t key[] = {
		(uint64_t)record->thread->pid << REQUEST_PID_SHIFT | site->duties.names.items[0], 0
	};

	record_span_id(record, &key[1]);
	engine->frame[site->routine->inputs[INPUT_SPAN_ID] / WORD] = key[1];
	if (!site->duties.opens && !replay->times.has_paired_request)
		engine->faults[FAULT_SPAN_BROKEN] += engine->store->remove(
			engine->store, engine->plan.script->open_requests, key);
}

static int run_record(struct replay *replay, const struct probe_site *site,
		      const struct record *record, struct error *error)
{
	struct engine *engine = &replay->engine;
	const uint32_t *inputs = site->routine->inputs;
	const struct site *from = record->site;
	struct hit hit = { record->time,
			   record->thread->pid,
			   record->thread->tid,
			   record->cpu,
			   .start_time = engine->start_time,
			   .span_times = &replay->times };
	struct record_values storage;
	uint64_t unreadable = 0;

	memcpy(hit.comm, record->thread->name, strnlen(record->thread->name, sizeof(hit.comm) - 1));
	hit.values = record_unpack(record, &storage);
	hit.value_count = hit.values ? from->parsed.argument_count : 0;
	for (unsigned int i = INPUT_RAW; i < INPUT_DECLARED + MAX_INPUT_ARGUMENTS; i++) {
		if (inputs[i] && !hit.values) {
			error_describe(
				error,
				"the arguments of %s are not recorded in this trace; record it with -X maximal=%s",
				from->tracepoint->full_name, from->tracepoint->full_name);
			return fail_at(engine->plan.script, site->routine->at, error);
		}
		if (inputs[i])
			engine->frame[inputs[i] / WORD] =
				input_of(engine, from, hit.values, i, &unreadable);
	}
	if (inputs[INPUT_SITE])
		engine->frame[inputs[INPUT_SITE] / WORD] =
			(site_first_with_template(from)->index + 1) | unreadable;
	if (site->duties.names.count) {
		engine->frame[inputs[INPUT_SPAN] / WORD] = site->duties.names.items[0];
		engine->frame[inputs[INPUT_TIME] / WORD] = record_event_time(record);
		engine->frame[inputs[INPUT_CLOCK] / WORD] = 0;
	}
	if (site->duties.is_keyed)
		take_span_id(replay, site, record);
	else if (inputs[INPUT_STACK_POINTER])
		engine->frame[inputs[INPUT_STACK_POINTER] / WORD] = record_stack_pointer(record);
	engine_interpret(engine, site, &hit);
	if (!engine->lacks_string)
		return 0;
	error_describe(
		error,
		"these bytes of %s are not recorded in this trace, which holds strings up to their NUL or maxstringlength=; read fewer, or record more",
		from->tracepoint->full_name);
	return fail_at(engine->plan.script, site->routine->at, error);
}

static void break_thread(struct engine *engine, uint32_t pid, uint32_t tid)
{
	engine_interpret(engine, engine->plan.thread_end, &(struct hit){ .pid = pid, .tid = tid });
}

/* Forgets the open spans that have a break before this record, as the span matcher does. */
static void break_spans(struct engine *engine, const struct tn_record *next)
{
	const struct map *stacks = engine->plan.script->span_stacks;
	const struct record *record = next->record;
	struct buffer entries = { 0 };
	uint32_t pid;

	if (record->kind == RECORD_HIT && (record->flags & RECORD_AFTER_BREAK))
		break_thread(engine, record->thread->pid, record->thread->tid);
	if (!record_breaks_process(next->source, record, &pid))
		return;
	engine->store->take(engine->store, stacks, MAP_KEEP, &entries);
	for (size_t at = 0; at < entries.length;
	     at += map_key_size(stacks) + map_value_size(stacks)) {
		const uint64_t thread = word_at(entries.data + at) & ~SCOPE_STACK_BIT;

		if (!pid || pid == thread >> 32)
			break_thread(engine, thread >> 32, (uint32_t)thread);
	}
	buffer_free(&entries);
}

static int play(struct replay *replay, struct tn_reader *reader, uint64_t *time,
		struct error *error)
{
	struct engine *engine = &replay->engine;
	const struct script *script = engine->plan.script;
	const struct catalog *catalog = trace_reader_catalog(file_of(reader));
	const struct tn_record *next = tn_reader_next(reader);
	int result = add_sites(replay, catalog, error);

	engine->output.catalog = catalog;
	engine->output.wall_offset = next ? next->record->wall_offset : 0;
	if (!result)
		engine_begin(engine, *time = next ? next->record->time : 0);
	for (; next && !result; next = tn_reader_next(reader)) {
		const struct record *record = next->record;
		const struct probe_site *site;

		engine_run_intervals(engine, record->time);
		if (engine->is_stopped)
			return 0;
		*time = record->time;
		engine->output.wall_offset = record->wall_offset;
		if (engine->plan.thread_end)
			break_spans(engine, next);
		if (record->kind == RECORD_HIT && record->site->index >= replay->site_count)
			result = add_sites(replay, catalog, error);
		if (script->uses_times.length ||
		    (script->open_requests && script->open_requests->is_fixed))
			span_times_take(&replay->times, next->source, record);
		if (record->kind == RECORD_LOSS) {
			replay->lost += record->loss.count;
			replay->gaps += record->loss.gap != 0;
		}
		if (record->kind != RECORD_HIT)
			continue;
		site = plan_find_site(&engine->plan, record->site);
		if (!result && site)
			result = run_record(replay, site, record, error);
	}
	return result;
}

static int finish(struct replay *replay, const struct tn_reader *reader, uint64_t time,
		  struct error *error)
{
	const bool is_whole = !replay->engine.is_stopped;
	const int status = engine_end(&replay->engine, time);
	const uint64_t overwritten = trace_reader_facts(file_of(reader))->summary.overwritten;
	int result = 0;

	if (replay->lost || replay->gaps || overwritten)
		notice("warning: the answer leaves out what the trace lacks: %" PRIu64
		       " hits lost, %" PRIu64 " overwritten, and %" PRIu64
		       " gaps; see `tracenote info`",
		       replay->lost, overwritten, replay->gaps);
	remark_on_span_builtin(&replay->engine.plan);
	if (replay->times.incomplete)
		notice("warning: %" PRIu64
		       " spans have time that is not known to be running, runnable or blocked; record them with --why",
		       replay->times.incomplete);
	if (is_whole)
		result = explain(tn_reader_check(reader), error);
	if (is_whole && !result)
		result = check_matches(replay->engine.plan.script,
				       trace_reader_catalog(file_of(reader)), error);
	return result ? result : status;
}

int query_run_trace(struct script *script, const struct query_options *options, struct error *error)
{
	struct trace_reader *surveyed = NULL;
	struct tn_reader *reader = NULL;
	struct replay *replay;
	struct stat status;
	uint64_t time = 0;
	int result = 0;

	vector_for_each(probe, &script->probes) {
		if (probe_type_has(probe->type, PROBE_ON_TRACEPOINT) ||
		    !probe_type_has(probe->type, PROBE_IN_PROCESS | PROBE_ON_SIGNAL))
			continue;
		error_describe(
			error,
			"only usdt and span probes are recorded in a trace; run this query on the live process");
		return fail_at(script, probe->at, error);
	}
	replay = memory_zeroed(1, sizeof(*replay));
	engine_init(&replay->engine, script, options, local_store_new(script));
	result = plan_bind_probes(&replay->engine.plan, error);
	if (!result && strcmp(options->trace, "-") != 0 && !stat(options->trace, &status) &&
	    S_ISREG(status.st_mode))
		result = trace_reader_open(options->trace, &surveyed, error);
	if (!result && surveyed)
		result = survey(replay, surveyed, error);
	if (!result)
		result = explain(tn_reader_open(options->trace, &reader), error);
	if (!result)
		result = play(replay, reader, &time, error);
	if (!result)
		result = finish(replay, reader, time, error);
	engine_flush(&replay->engine);
	engine_free(&replay->engine);
	span_times_free(&replay->times);
	trace_reader_close(surveyed);
	tn_reader_close(reader);
	free(replay);
	return result;
}
