/* Runs a query on live processes: attaches as the follower finds files, and prints what comes. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "follow/main_loop.h"
#include "process/guard.h"
#include "query/engine/kernel_store.h"
#include "query/engine/local_store.h"
#include "query/engine/schedule.h"
#include "query/plan/programs.h"
#include "query/plan/remarks.h"
#include "query/run/query.h"
#include "util/number.h"

#define DRAIN_PERIOD (5 * MILLISECOND)
#define FIRST_DRAIN (100 * MICROSECOND)
#define MAX_GAP_WARNINGS 10
#define OBSERVE_PERIOD SECOND
#define MAX_MAPPINGS_SIZE (32 * MIB)

struct live {
	struct engine engine;
	struct query_kernel kernel;
	struct probed_files files;
	struct query_programs programs;
	struct follower *follower;
	struct main_loop main_loop;
	bool is_in_kernel;
	bool has_begun;
	bool has_sought_children;
	bool is_signalled; /* SIGUSR1 has come, and has not been acted on */
	bool is_flooded;   /* the last drain found much output, so the next does not wait */
	int failure;
	struct error *error;
	uint64_t attached_at;
	uint64_t next_observation;
	uint64_t gap_count;
	uint64_t reported_losses;
};

static void observe(void *context, pid_t pid, const char *command)
{
	struct live *live = context;

	(void)command;
	if (live->engine.plan.script->uses_symbols)
		address_spaces_read(&live->engine.output.address_spaces, pid);
	unwind_tables_update(&live->kernel.unwind_tables, &live->engine.output.address_spaces, pid);
}

/* An exec or an exit changes nothing, as the process's addresses may still have to be named. */
static void on_memory_replaced(void *context, pid_t pid, pid_t parent, uint64_t time)
{
	struct live *live = context;

	if (parent && live->engine.plan.script->uses_symbols)
		address_spaces_replace(&live->engine.output.address_spaces, pid, parent, time);
	if (parent)
		unwind_tables_update(&live->kernel.unwind_tables,
				     &live->engine.output.address_spaces, pid);
}

static int load_new_files(struct live *live, struct error *error)
{
	int result = plan_compile(&live->engine.plan, error);

	if (!result && live->is_in_kernel)
		result = query_kernel_add_maps(&live->kernel, error);
	vector_for_each(file, &live->files.items) {
		if (!result && !(*file)->is_loaded)
			result = programs_load(&live->programs, *file, &(*file)->sites, error);
		(*file)->is_loaded = true;
	}
	return result;
}

static int attach(struct live *live, struct error *error)
{
	return programs_attach(&live->programs,
			       live->follower ? follower_pid_filter(live->follower) : 0, error);
}

/* Returns whether that turned anything on. */
static bool attach_new_files(struct live *live)
{
	struct error error;
	int result = probed_files_bind(&live->files, &error);

	if (!result)
		result = load_new_files(live, &error);
	if (result) {
		error_print(&error);
		live->engine.status = EXIT_FAILURE;
	}
	result = attach(live, &error);
	if (result < 0)
		remark_warning(live, error.text);
	return result > 0;
}

static bool on_mapped(void *context, pid_t pid, const mapped_vector *objects)
{
	struct live *live = context;

	vector_for_each(mapped, objects)
		probed_files_add_mapped(&live->files, mapped->object);
	observe(live, pid, NULL);
	return live->has_begun && attach_new_files(live);
}

/* A file that has tracepoints comes to on_mapped, once it is safe to attach to. */
static void on_opened(void *context, int fd, const char *path, const char *root)
{
	struct live *live = context;
	const struct object *object = NULL;
	struct stat status;

	(void)root;
	if (fstat(fd, &status) == 0)
		file_set_knows(follower_files(live->follower), status.st_ino, status.st_size,
			       &object);
	if (!object)
		probed_files_add_opened(&live->files, fd, path);
}

static void on_retired(void *context, const struct object *object, int guard)
{
	struct live *live = context;

	vector_for_each(file, &live->files.items) {
		if ((*file)->object == object)
			programs_retire(&live->programs, *file, guard);
	}
}

/* The follower does this for a file with USDT probes, and attaches to the new contents. */
static void give_way_to_writers(struct live *live)
{
	vector_for_each(file, &live->files.items) {
		if ((live->follower && (*file)->object) || !guard_has_writer((*file)->guard))
			continue;
		notice("warning: %s is being overwritten, so the probes that name it are detached; start the query again",
		       (*file)->path);
		programs_retire(&live->programs, *file, (*file)->guard);
	}
}

static bool is_on(void *context, const struct site *site)
{
	const struct live *live = context;

	return plan_find_site(&live->engine.plan, site) != NULL;
}

static void on_gap(void *context, pid_t pid, uint64_t since, const char *cause)
{
	struct live *live = context;
	char *whose;

	if (++live->gap_count > MAX_GAP_WARNINGS)
		return;
	whose = pid ? string_format("process %d", pid) : string_copy("any process");
	notice("warning: hits of %s may have been missed for %" PRIu64 " ms: %s", whose,
	       (clock_now() - since) / MILLISECOND, cause);
	free(whose);
}

/* A command is held while it maps a file. Any other process may have run the file's code by now. */
static void on_scanned(void *context, pid_t pid, pid_t thread, const mapping_vector *mappings,
		       uint64_t read_at)
{
	struct live *live = context;
	const size_t count = live->files.items.count;

	if (live->engine.plan.script->uses_symbols)
		address_spaces_update(&live->engine.output.address_spaces, pid, thread, mappings,
				      read_at);
	unwind_tables_update(&live->kernel.unwind_tables, &live->engine.output.address_spaces, pid);
	if (live->has_begun && count && !live->files.items.items[count - 1]->is_bound &&
	    attach_new_files(live) && !live->engine.options->scope.command)
		on_gap(live, pid, clock_now() - FOLLOWER_TICK,
		       "a file with probed functions was mapped");
}

static void on_ended(void *context, pid_t pid, int status)
{
	(void)status;
	unwind_tables_forget(&((const struct live *)context)->kernel.unwind_tables, pid);
}

static void announce_probes(const struct plan *plan, struct query_output *output)
{
	size_t count = 0;

	vector_for_each(site, &plan->sites)
		count += (*site)->blocks.count +
			 ((*site)->duties.opens ? (*site)->duties.opens->blocks.count : 0);
	if (!output->as_json) {
		buffer_printf(&output->text,
			      plan->script->follows_0_27 ? "Attached %zu probe%s\n"
							 : "Attaching %zu probe%s...\n",
			      count, count == 1 ? "" : "s");
		return;
	}
	buffer_add_string(&output->text, "{\"type\": \"attached_probes\", ");
	if (plan->script->follows_0_27)
		buffer_printf(&output->text, "\"count\": %zu, ", count);
	buffer_printf(&output->text, "\"data\": {\"probes\": %zu}}\n", count);
}

static bool has_nothing_to_wait_for(const struct engine *engine)
{
	const struct script *script = engine->plan.script;

	vector_for_each(probe, &script->probes) {
		if (!probe_type_has(probe->type, PROBE_AT_BEGIN | PROBE_AT_END))
			return false;
	}
	return script->follows_0_27 && !engine->options->scope.command;
}

/* The first output comes once the probes are live, so that a caller can wait for it. */
static int begin(struct live *live, struct error *error)
{
	struct engine *engine = &live->engine;
	const struct follower_scope *scope = &engine->options->scope;
	const pid_t pid = scope->command ? scope->command->pid : scope->pid;
	int result = probed_files_add_named(&live->files, pid, error);

	engine->plan.script->pid = pid;
	engine->plan.script->command_pid = scope->command ? pid : 0;
	if (!result)
		result = plan_bind_probes(&engine->plan, error);
	if (!result)
		result = probed_files_bind(&live->files, error);
	if (!result)
		result = load_new_files(live, error);
	if (!result)
		result = remark_on_matches(engine->plan.script, live->files.catalog, live->follower,
					   false, error);
	if (!result)
		result = programs_load(&live->programs, NULL, &engine->plan.sites, error);
	if (result)
		return result;
	if (live->is_in_kernel)
		query_kernel_read_clocks(&live->kernel);
	if (!live->follower)
		remark_on_semaphores(&engine->plan);
	remark_on_returns(&engine->plan);
	if (scope->pid && !scope->follows)
		probed_files_remark_on_unmapped(&live->files);
	observe(live, pid, NULL);
	if (!engine->options->is_quiet)
		announce_probes(&engine->plan, &engine->output);
	if (!engine->options->is_dry_run)
		engine_begin(engine, clock_now());
	if (live->is_in_kernel) {
		live->kernel.globals->start_time = engine->start_time;
		live->kernel.globals->is_stopped |= engine->options->is_dry_run;
	}
	result = engine->is_stopped ? 0 : attach(live, error);
	live->has_begun = result >= 0;
	live->attached_at = clock_now();
	engine_start_intervals(engine, live->attached_at);
	engine->is_stopped |= engine->options->is_dry_run || has_nothing_to_wait_for(engine);
	engine_flush(engine);
	return result < 0 ? result : 0;
}

static bool on_ready(void *context, const struct error *failure)
{
	struct live *live = context;

	if (live->has_begun)
		return true;
	if (failure)
		*live->error = *failure;
	live->failure = failure ? -ENOEXEC : begin(live, live->error);
	return !live->failure && !live->engine.options->is_dry_run;
}

static void on_signal(void *context, int number, bool from_terminal)
{
	struct live *live = context;

	(void)from_terminal;
	if (number == SIGUSR1) {
		live->is_signalled = true;
		return;
	}
	live->engine.is_stopped = true;
	live->engine.interrupted_at = live->engine.interrupted_at ?: clock_now();
}

/* Takes no more than is there now, so that a flood cannot keep timers and signals waiting. */
static bool drain(struct live *live)
{
	struct ring *ring = &live->kernel.ring;
	struct query_output *output = &live->engine.output;
	const uint64_t start = ring->position,
		       end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
	uint64_t lost;

	for (; ring->position < end && ring_peek(ring) == RING_READY; ring_skip(ring))
		engine_take_message(&live->engine, ring->message);
	ring_release(ring);
	lost = __atomic_load_n(&live->kernel.globals->faults[FAULT_OUTPUT], __ATOMIC_RELAXED) -
	       live->reported_losses;
	live->reported_losses += lost;
	if (lost && output->as_json)
		output_start_json(output, "lost_events");
	if (lost)
		buffer_printf(&output->text,
			      output->as_json ? "{\"events\": %" PRIu64 "}}\n"
					      : "Lost %" PRIu64 " events\n",
			      lost);
	live->engine.is_stopped |=
		__atomic_load_n(&live->kernel.globals->is_stopped, __ATOMIC_RELAXED) != 0;
	return ring->position - start > OUTPUT_RING_SIZE / 16;
}

/* The waits start short and grow, so that the first hits show at once. */
static uint64_t next_drain(const struct live *live, uint64_t now)
{
	const uint64_t wait = FIRST_DRAIN + (now - live->attached_at);

	if (!live->is_in_kernel)
		return UINT64_MAX;
	return live->is_flooded ? now : now + (wait < DRAIN_PERIOD ? wait : DRAIN_PERIOD);
}

static uint64_t next_due(void *context, uint64_t now)
{
	struct live *live = context;
	const uint64_t drain_time = next_drain(live, now);
	const uint64_t interval_time = engine_next_interval(&live->engine);

	return live->has_begun && interval_time < drain_time ? interval_time : drain_time;
}

/* It reads all of /proc, so it waits until the probes have been live for a moment. */
static void look_for_children(struct live *live, uint64_t now)
{
	pid_t child;

	if (live->has_sought_children || now < live->attached_at + FOLLOWER_TICK)
		return;
	live->has_sought_children = true;
	child = follower_find_unfollowed_child(live->follower);
	if (child)
		notice("warning: process %d has children with the same probes, such as %d; add --follow to trace them too",
		       live->engine.options->scope.pid, child);
}

static void take_output(void *context, uint64_t now)
{
	struct live *live = context;

	live->is_flooded = live->is_in_kernel && drain(live);
	if (live->has_begun)
		engine_run_intervals(&live->engine, now);
	if (live->has_begun && live->is_signalled && !live->engine.is_stopped) {
		live->is_signalled = false;
		engine_take_signal(&live->engine, now);
	}
	if (!live->engine.options->is_buffered)
		engine_flush(&live->engine);
}

/* Before the query has begun, its ring may not exist yet. */
static void take_output_while_blocked(void *context, uint64_t now)
{
	const struct live *live = context;

	if (live->has_begun)
		take_output(context, now);
}

static void tick(void *context, uint64_t now)
{
	struct live *live = context;

	live->engine.output.wall_offset = clock_wall_offset();
	if (live->is_in_kernel && live->has_begun)
		query_kernel_read_clocks(&live->kernel);
	give_way_to_writers(live);
	if (live->follower)
		look_for_children(live, now);
	if (now < live->next_observation)
		return;
	live->next_observation = now + OBSERVE_PERIOD;
	if (live->follower)
		follower_each_process(live->follower, observe, live);
	address_spaces_forget(&live->engine.output.address_spaces, LATEST_MAPPINGS);
}

static bool is_done(void *context)
{
	const struct live *live = context;

	return live->engine.is_stopped || live->failure;
}

static int open_main_loop(struct live *live, struct error *error)
{
	const struct main_loop_client client = { next_due, take_output,
						 tick,     take_output_while_blocked,
						 is_done,  live };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGUSR1);
	live->main_loop = (struct main_loop){ on_signal, live };
	main_loop_set_client(&live->main_loop, &client);
	return main_loop_open(&live->main_loop, &signals, error);
}

static int start(struct live *live, struct error *error)
{
	const struct query_options *options = live->engine.options;
	const struct script *script = live->engine.plan.script;
	const bool is_in_kernel = script_has_probe(script, PROBE_IN_KERNEL);
	const struct follower_options following = { live->programs.loop,
						    &live->kernel.features,
						    live->files.catalog,
						    options->descriptions,
						    options->scope,
						    { observe, on_mapped, on_retired, is_on, on_gap,
						      on_ready, on_ended, remark_warning, live,
						      on_opened, on_scanned, on_memory_replaced },
						    is_in_kernel };
	int result = 0;

	if (live->is_in_kernel)
		result = query_kernel_open(&live->kernel, live->engine.plan.script, error);
	/*
	 * With no process named, none is checked for Syscall User Dispatch. And the long nop makes
	 * a system call, which a probe in the kernel would count as the program's.
	 */
	live->kernel.features.long_nop &=
		!options->avoids_long_nop && query_has_processes(options) && !is_in_kernel;
	if (!result && query_has_processes(options) && live->engine.plan.script->uses_stacks) {
		result = unwind_tables_open(&live->kernel.unwind_tables,
					    options->scope.follows || options->scope.exe);
		result = result ? features_explain(result, "make the query's maps", error) : 0;
	}
	if (!result && query_has_processes(options))
		result = follower_new(&following, &live->follower, error);
	if (!result && live->follower) {
		live->files.follower = live->follower;
		live->kernel.processes = follower_lifecycle(live->follower)->processes_map;
		live->kernel.exiting = follower_lifecycle(live->follower)->exiting_map;
		/*
		 * With no files to wait for, the probes can see the command's exec and its loader.
		 */
		if (options->scope.command && is_in_kernel &&
		    !script_has_probe(script, PROBE_IN_FILE))
			result = begin(live, error);
		if (!result && !(live->has_begun && options->is_dry_run))
			result = follower_start(live->follower, error);
	}
	return result || options->scope.command ? result : begin(live, error);
}

static int finish(struct live *live, struct error *error)
{
	struct engine *engine = &live->engine;
	const bool was_stopped = engine->is_stopped;
	int status;

	if (live->is_in_kernel) {
		drain(live);
		for (size_t i = 0; i < FAULT_COUNT; i++)
			engine->faults[i] += live->kernel.globals->faults[i];
		if (!engine->status)
			engine->status = (uint8_t)live->kernel.globals->status;
	}
	status = engine_end(engine, clock_now());
	probed_files_remark_on_unmapped(&live->files);
	remark_on_span_builtin(&engine->plan);
	if (live->gap_count > MAX_GAP_WARNINGS)
		notice("warning: hits may have been missed %" PRIu64 " more times; -c misses none",
		       live->gap_count - MAX_GAP_WARNINGS);
	return !was_stopped && remark_on_matches(engine->plan.script, live->files.catalog, false,
						 true, error)
		       ? -ENOENT
		       : status;
}

int query_run_live(struct script *script, const struct query_options *options, struct error *error)
{
	struct live *live = memory_zeroed(1, sizeof(*live));
	int result;

	live->error = error;
	live->is_in_kernel = query_has_processes(options) || script->uses_kernel ||
			     script_has_probe(script, PROBE_IN_PROCESS);
	engine_init(&live->engine, script, options,
		    live->is_in_kernel ? kernel_store_new(&live->kernel) : local_store_new(script));
	live->files = (struct probed_files){ &live->engine.plan, options, catalog_new() };
	live->engine.output.address_spaces.size_limit = MAX_MAPPINGS_SIZE;
	live->engine.output.address_spaces.warn = remark_warning;
	live->engine.output.catalog = live->files.catalog;
	result = open_main_loop(live, error);
	live->programs = (struct query_programs){ &live->kernel, live->main_loop.loop };
	result = result ? result : start(live, error);
	if (!result)
		main_loop_run(&live->main_loop, live->follower);
	main_loop_set_client(&live->main_loop, NULL);
	result = result ? result : live->failure;
	if (!result && !live->has_begun)
		result = error_set(
			error, -ECANCELED,
			"the command ended before it could be traced; check that it runs");
	/* The last process's end may have been reported before the probes on its exit have run. */
	if (live->kernel.exiting && !live->engine.is_stopped)
		programs_wait_for_runs();
	if (live->kernel.globals)
		__atomic_store_n(&live->kernel.globals->is_stopped, 1, __ATOMIC_SEQ_CST);
	if (live->follower) {
		follower_each_process(live->follower, observe, live);
		/* A command that is still held must not get to run. */
		if (options->scope.command && (!live->has_begun || options->is_dry_run))
			kill(options->scope.command->pid, SIGKILL);
		follower_stop(live->follower);
	}
	live->engine.faults[FAULT_SKIPPED] = programs_count_skipped(&live->programs);
	programs_stop(&live->programs);
	if (!result && !options->is_dry_run)
		result = finish(live, error);
	programs_free(&live->programs);
	follower_free(live->follower);
	main_loop_close(&live->main_loop);
	query_kernel_close(&live->kernel);
	probed_files_free(&live->files);
	catalog_free(live->files.catalog);
	engine_free(&live->engine);
	free(live);
	return result;
}
