#include "recorder/targets.h"

#include "options/check.h"
#include "process/guard.h"
#include "process/remappers.h"

#define NO_SITES_ADVICE \
	"trace its functions with -X methods=NAME, or add TN_EVENT lines and build without -DTN_DISABLE"

struct targets {
	struct targets_deps deps;
	bool has_been_ready; /* the command has been held at its start, and released or refused */
	bool names_are_checked;
	bool has_connected_library; /* libtracenote, in any process */
	int refusal_code;
	struct error refusal;
};

struct targets *targets_new(void)
{
	return memory_zeroed(1, sizeof(struct targets));
}

void targets_connect(struct targets *targets, const struct targets_deps *deps)
{
	targets->deps = *deps;
}

void targets_free(struct targets *targets)
{
	free(targets);
}

/* ---- Checks at the start ---- */

int targets_refuse_without_lane(const struct error *no_bpf, struct error *error)
{
	return error_set(error, -EPERM, "%s, or build the program with -DTN_FAST", no_bpf->text);
}

/* Makes a failure the reason to refuse the command. Returns false if it is too late for that. */
static bool refuse_command(struct targets *targets, int code, const struct error *error)
{
	if (!targets->deps.scope->command || targets->has_been_ready)
		return false;
	targets->refusal = *error;
	targets->refusal_code = code;
	return true;
}

int targets_refusal(const struct targets *targets, struct error *error)
{
	*error = targets->refusal;
	return targets->refusal_code;
}

bool targets_were_refused(const struct targets *targets)
{
	return targets->refusal_code != 0;
}

/* Fails if the settings name a tracepoint that its component does not have. */
static int check_names(struct targets *targets, struct error *error)
{
	const struct targets_deps *deps = &targets->deps;
	struct buffer warnings = { 0 };
	const int result = settings_check(selection_settings(deps->selection), 0, deps->catalog,
					  &warnings, error);

	targets->names_are_checked = true;
	if (!result)
		console_write(deps->console, &warnings);
	buffer_free(&warnings);
	return result;
}

int targets_check_any_was_recorded(const struct targets *targets, struct error *error)
{
	const struct targets_deps *deps = &targets->deps;

	if (!deps->no_bpf || !store_command(deps->store) || lanes_were_found(deps->lanes))
		return 0;
	return error_set(
		error, -EPERM,
		"nothing was recorded, as without BPF that needs a program built with -DTN_FAST, and none was seen; build it so, %sor run as root (sudo) or with CAP_BPF and CAP_PERFMON",
		deps->scope->follows ? "" : "add --follow if a child is, ");
}

void targets_check_names_late(struct targets *targets)
{
	const struct targets_deps *deps = &targets->deps;
	const struct settings *settings = selection_settings(deps->selection);
	const char *command = store_command(deps->store);
	struct error error;

	if (targets->names_are_checked || !command || !targets->has_been_ready ||
	    (deps->no_bpf && !lanes_were_found(deps->lanes)))
		return;
	if (!settings_name_function(settings, 0) &&
	    (!deps->catalog->objects.count ||
	     (!catalog_has_own_tracepoints(deps->catalog) && !settings_name_component(settings))))
		console_notice(
			deps->console, "warning: %s had no tracepoints; %s", command,
			catalog_advise_on_no_sites(
				deps->catalog,
				deps->scope->follows
					? NO_SITES_ADVICE
					: "add --follow if a child has them, " NO_SITES_ADVICE));
	else if (check_names(targets, &error))
		console_warn(deps->console, error.text);
}

static int check_code_stays_in_place(const struct targets_deps *deps, struct error *error)
{
	const struct remapper remapper = process_find_remapper(deps->pid);

	for (size_t i = 0; remapper.cause && i < deps->catalog->sites.count; i++) {
		const struct site *site = deps->catalog->sites.items[i];

		if ((remapper.moves_libraries || !site->object->is_library) &&
		    capture_is_on(deps->capture, site))
			return error_set(
				error, -ENOTSUP,
				"%s makes the command copy its code to huge pages, and the copy of a probe such as %s would kill it; run it without that, or with --unsafe",
				remapper.cause, site->tracepoint->full_name);
	}
	return 0;
}

/* Having none is no failure if some may come: from libtracenote, a named library, or a child. */
static int check_for_tracepoints(const struct targets_deps *deps, struct error *error)
{
	const struct follower_scope *scope = deps->scope;

	if (catalog_has_own_tracepoints(deps->catalog) ||
	    catalog_find(deps->catalog, RESERVED_COMPONENT, "control") ||
	    settings_name_component(selection_settings(deps->selection)) || scope->follows ||
	    follower_scope_has_cgroup(scope))
		return 0;
	/* It may have ended while it was being scanned. */
	if (scope->pid && process_check(scope->pid, error))
		return -ESRCH;
	error_describe(
		error, "has no tracepoints; %s",
		catalog_advise_on_no_sites(
			deps->catalog,
			"name a component that it will load, as in -X print=NAME, " NO_SITES_ADVICE));
	if (scope->exe)
		error_prefix(error, "%s ", scope->exe);
	else
		error_prefix(error, "process %d ", scope->pid);
	return -ENOENT;
}

static int check_for_lanes(const struct targets_deps *deps, struct error *error)
{
	vector_for_each(object, &deps->catalog->objects) {
		if ((*object)->lane.sites.count)
			return lanes_begin(deps->lanes, error);
	}
	return deps->no_bpf ? targets_refuse_without_lane(deps->no_bpf, error)
			    : lanes_begin(deps->lanes, error);
}

/* Everything is found and checked before any selected probe is attached. */
static int start_on_running(struct targets *targets, struct error *error)
{
	const struct targets_deps *deps = &targets->deps;
	int result = follower_start(deps->follower, error);
	struct buffer warnings = { 0 };
	pid_t child;

	if (result)
		return result;
	result = code_watch_search_all(deps->code, selection_settings(deps->selection), &warnings,
				       error);
	probes_plan_new_sites(deps->probes);
	console_write(deps->console, &warnings);
	buffer_free(&warnings);
	result = result ? result : check_for_lanes(deps, error);
	result = result ? result : check_for_tracepoints(deps, error);
	result = result ? result : check_names(targets, error);
	if (result)
		return result;
	probes_enable(deps->probes);
	result = probes_apply(deps->probes, error);
	if (result)
		return result;
	store_begin_outputs(deps->store);
	result = probes_start_watching(deps->probes, error);
	if (result)
		return result;
	child = follower_find_unfollowed_child(deps->follower);
	if (child)
		console_notice(
			deps->console,
			"warning: process %d has children with the same probes, such as %d; add --follow to trace them too",
			deps->pid, child);
	return 0;
}

int targets_start(struct targets *targets, struct error *error)
{
	const struct targets_deps *deps = &targets->deps;

	if (deps->no_bpf && probes_check(deps->probes, selection_settings(deps->selection), error))
		return -EPERM;
	code_watch_start(deps->code);
	if (!deps->scope->command)
		return start_on_running(targets, error);
	/* A command's files are attached as it maps them, and checked in command_ready. */
	probes_enable(deps->probes);
	return probes_apply(deps->probes, error) ?: lanes_begin(deps->lanes, error) ?: follower_start(deps->follower, error);
}

/* A first program with no tracepoints is probably a wrapper, so its names are checked late. */
static bool command_ready(void *context, const struct error *failure)
{
	struct targets *targets = context;
	const struct targets_deps *deps = &targets->deps;

	targets->has_been_ready = true;
	if (failure) {
		targets->refusal = *failure;
		targets->refusal_code = -ENOEXEC;
	} else if (!targets->refusal_code && catalog_has_own_tracepoints(deps->catalog)) {
		targets->refusal_code = check_names(targets, &targets->refusal);
	}
	if (!targets->refusal_code && !deps->allows_unsafe)
		targets->refusal_code = check_code_stays_in_place(deps, &targets->refusal);
	if (!targets->refusal_code) {
		store_begin_outputs(deps->store);
		targets->refusal_code = probes_start_watching(deps->probes, &targets->refusal);
	}
	if (targets->refusal_code)
		deps->command_refused(deps->context);
	return !targets->refusal_code;
}

/* ---- Files ---- */

static bool has_selected_site(const struct selection *selection, const struct object *object)
{
	vector_for_each(site, &object->sites) {
		if (selection_of(selection, (*site)->tracepoint).plan)
			return true;
	}
	return false;
}

/* Returns whether selected sites may have been off until now. */
static bool attach_object(struct targets *targets, const struct object *object, pid_t pid)
{
	const struct targets_deps *deps = &targets->deps;
	struct error error;
	const int result = probes_attach(deps->probes, object, &error);

	if (result < 0 && !refuse_command(targets, result, &error) && result != -ESRCH) {
		console_warn(deps->console, error.text);
		router_mark_gap(deps->router, pid, clock_now(),
				"a file could not be attached, and is not traced from here on");
	}
	/* A process that has exited since its scan may have run the file's code before that. */
	return (result > 0 || result == -ESRCH) && has_selected_site(deps->selection, object);
}

/*
 * Passes the suspension that libtracenote has stored in the process to the kernel. Its control
 * probe is attached by now, so any later change reaches the kernel without us. A library that
 * is still being loaded has stored nothing, and its memory shows the file.
 */
static void connect_library(struct targets *targets, pid_t pid, const struct mapped_object *library)
{
	const uint64_t before = clock_now();
	const struct object *object = library->object;
	char bytes[UNLOADED_STATE_SIZE];
	struct tn_runtime_state state;

	targets->has_connected_library = true;
	if (!process_read_memory(process_live_thread(pid), library->bias + object->runtime_state,
				 bytes, sizeof(bytes)) ||
	    !memcmp(bytes, object->unloaded_state[0], sizeof(bytes)) ||
	    !memcmp(bytes, object->unloaded_state[1], sizeof(bytes)))
		return;
	memcpy(&state, bytes, sizeof(state));
	lifecycle_connect_runtime(
		follower_lifecycle(targets->deps.follower), pid,
		&(struct process_state){ state.suspended ? suspension_at(before, true) : 0,
					 state.count_offset });
}

/* Returns whether hits may have been missed until now. */
static bool objects_mapped(void *context, pid_t pid, const mapped_vector *objects)
{
	struct targets *targets = context;
	/* Once the library is connected, tn_register waits until its probes are attached. */
	const bool registrations_wait = targets->has_connected_library;
	bool may_have_missed = false;

	probes_plan_new_sites(targets->deps.probes);
	/* libtracenote comes first, so that its suspension holds before any other probe fires. */
	vector_for_each(mapped, objects) {
		if (!mapped->object->runtime_state || !pid)
			continue;
		may_have_missed |= attach_object(targets, mapped->object, pid);
		if (targets->deps.allows_app_control && !targets->deps.no_bpf)
			connect_library(targets, pid, mapped);
	}
	vector_for_each(mapped, objects) {
		if (attach_object(targets, mapped->object, pid))
			may_have_missed |= !(mapped->object->is_registered && registrations_wait);
	}
	lanes_take_objects(targets->deps.lanes, pid, objects);
	return may_have_missed;
}

static void object_retired(void *context, const struct object *object, int guard)
{
	const struct targets *targets = context;

	capture_retire(targets->deps.capture, object);
	capture_when_closed(targets->deps.capture, guard_release, guard_keep(guard));
}

static bool site_is_on(void *context, const struct site *site)
{
	const struct targets *targets = context;

	return capture_is_on(targets->deps.capture, site);
}

static void file_opened(void *context, int fd, const char *path, const char *root)
{
	struct targets *targets = context;
	const struct targets_deps *deps = &targets->deps;
	const struct mapped_file *file = code_watch_add_file(deps->code, fd, path, root);
	struct buffer warnings = { 0 };
	struct error error;
	int result;

	if (!file || !probes_are_enabled(deps->probes))
		return;
	result = code_watch_search_file(deps->code, file, selection_settings(deps->selection),
					&warnings, &error);
	console_write(deps->console, &warnings);
	buffer_free(&warnings);
	if (result && !refuse_command(targets, result, &error))
		console_warn(deps->console, error.text);
}

/* ---- Processes ---- */

static void process_started(void *context, pid_t pid, const char *command)
{
	const struct targets *targets = context;

	store_add_process(targets->deps.store, pid, command);
}

static void process_scanned(void *context, pid_t pid, pid_t thread, const mapping_vector *mappings,
			    uint64_t read_at)
{
	const struct targets *targets = context;

	code_watch_take_mappings(targets->deps.code, pid, thread, mappings, read_at);
}

static void memory_replaced(void *context, pid_t pid, pid_t parent, uint64_t time)
{
	const struct targets *targets = context;

	code_watch_replace_memory(targets->deps.code, pid, parent, time);
	lanes_replace_memory(targets->deps.lanes, pid, parent);
}

static void process_ended(void *context, pid_t pid, int status)
{
	const struct targets_deps *deps = &((const struct targets *)context)->deps;

	code_watch_replace_memory(deps->code, pid, 0, clock_now());
	/* Its last records need its name, and may be in its lane. */
	if (lanes_replace_memory(deps->lanes, pid, 0))
		router_drain(deps->router);
	store_remove_process(deps->store, pid);
	if (status_is_crash(status))
		router_drain(deps->router);
	crashes_end_process(deps->crashes, pid, status);
	snaps_take_for_ending(deps->snaps, pid, status);
}

void targets_mark_gap(void *context, pid_t pid, uint64_t since, const char *cause)
{
	const struct targets *targets = context;

	router_mark_gap(targets->deps.router, pid, since, cause);
}

void targets_warn(void *context, const char *text)
{
	const struct targets *targets = context;

	console_warn(targets->deps.console, text);
}

/* Without BPF, `attach` finds a child only some time after its birth, if it is still there. */
void targets_note_fork(void *context, uint64_t since)
{
	const struct targets *targets = context;

	follower_expect_children(targets->deps.follower);
	router_mark_gap(targets->deps.router, 0, since, "a process forked");
}

static void answer_process(void *context, pid_t pid)
{
	lanes_answer(((const struct targets *)context)->deps.lanes, pid);
}

struct follower_events targets_events(struct targets *targets)
{
	return (struct follower_events){
		.started = process_started,
		.mapped = objects_mapped,
		.retired = object_retired,
		.is_on = site_is_on,
		.gap = targets_mark_gap,
		.ready = command_ready,
		.ended = process_ended,
		.warn = targets_warn,
		.opened = file_opened,
		.scanned = process_scanned,
		.memory_replaced = memory_replaced,
		.announced = answer_process,
		.context = targets,
	};
}
