#include "lane/own_history.h"

#include <sys/param.h>

#include "capture/explicit_time.h"
#include "capture/merge.h"
#include "helper/untrusted.h"
#include "lane/core.h"
#include "lane/source.h"
#include "os/file.h"
#include "process/facts.h"
#include "process/files.h"
#include "store/history.h"
#include "store/store.h"

#define READ_TRIES 1000

struct saving {
	pid_t pid; /* 0 for a core dump */
	struct descriptions descriptions;
	struct file_set files;
	struct capture_events events;
	struct live_threads threads;
	struct hit_counts counts;
	struct lane_source source;
	struct source_merge merge;
	struct snapshot snapshot;
	struct lane_header header; /* of the lane that was added last */
	struct clock_offsets clocks;
	char payload[MAX_PAYLOAD_SIZE];
};

static void warn(void *context, const char *text)
{
	(void)context;
	notice("warning: %s", text);
}

static void ignore_end(void *context, struct live_thread *thread)
{
	(void)context, (void)thread;
}

/* The trace's clock is the process's own. */
static void take_record(void *context, struct record *record, struct live_thread *thread,
			unsigned int destinations)
{
	struct saving *saving = context;
	struct history_image *image = &saving->snapshot.image;

	if (!thread && record->loss.is_overwritten) {
		image->records += record->loss.count;
		return;
	}
	if (!thread)
		image->lost += record->loss.count;
	else if (!(destinations & TO_MAXIMAL))
		*record = record_as_minimal(record);
	else if (record->site->is_timed)
		explicit_time_convert(record, saving->pid ? &saving->clocks : NULL,
				      &(struct clock_shifts){ 0 }, saving->payload);
	image->records += thread != NULL;
	history_image_add(image, record);
}

static const struct object *find_loaded(const struct catalog *catalog,
					const struct lane_module *module)
{
	vector_for_each(object, &catalog->objects) {
		if (lane_module_is_from(module, *object))
			return *object;
	}
	return NULL;
}

/* The templates are in the module's file, which must be the very one that ran. */
static const struct object *find_object(struct saving *saving, const struct lane_module *module)
{
	const char *paths = saving->header.modules.paths;
	const char *path =
		module->path < sizeof(saving->header.modules.paths) ? paths + module->path : "";
	const struct object *object = find_loaded(saving->files.catalog, module);
	char *rooted;
	struct error error;
	int fd;

	if (object)
		return object;
	rooted = saving->pid ? string_format("/proc/%d/root%s", saving->pid, path)
			     : string_copy(path);
	fd = open_regular_file(rooted);
	if (fd >= 0 && file_set_load(&saving->files, fd, path, NULL, &object, &error))
		warn(NULL, error.text);
	file_close(&fd);
	free(rooted);
	object = find_loaded(saving->files.catalog, module);
	if (!object)
		notice("warning: %s is gone or has changed, so its records are lost; put back the file that ran",
		       *path ? path : "a library");
	return object;
}

static void add_module(struct saving *saving, struct lane *lane, const struct lane_module *module)
{
	const struct object *object;

	if (!lane_has_room_for(lane, module) || !(object = find_object(saving, module)))
		return;
	lane_number_sites(lane, module->first_number, object);
	for (uint32_t i = module->first_number; i < module->first_number + module->site_count;
	     i++) {
		const struct site *site = lane->sites.items[i].site;
		uint8_t destinations = 0;

		if (!site ||
		    !lane_file_read(&lane->file, LANE_DESTINATIONS + i, &destinations, 1) ||
		    !(destinations &= TO_BUFFER | TO_COUNT))
			continue;
		lane_set_destinations(lane, i, destinations, &saving->counts);
		vector_reach(&saving->snapshot.sites, site->index);
		saving->snapshot.sites.items[site->index] = destinations & TO_BUFFER ? site : NULL;
	}
}

/* Takes over the file. */
static void add_lane(struct saving *saving, struct lane_file file)
{
	struct lane_header *header = &saving->header;
	struct lane_anchor latest;
	struct lane *lane;
	int tries = 0;

	while (!lane_file_read_header(&file, header) && ++tries < READ_TRIES)
		continue;
	if (tries == READ_TRIES || !(header->gate.mode & LANE_IS_OWN) ||
	    !lane_layout_is_valid(&header->layout)) {
		file_close(&file.fd);
		return;
	}
	header->modules.paths[sizeof(header->modules.paths) - 1] = '\0';
	header->options[sizeof(header->options) - 1] = '\0';
	/* In another pid namespace, the trace has the numbers that the process itself sees. */
	file.pid = file.pid && !process_has_own_pids(file.pid) ? file.pid : 0;
	lane = memory_copy(&(struct lane){ file, (pid_t)header->pid, .is_closing = true,
					   .uses_clock = header->gate.mode & LANE_USES_CLOCK },
			   sizeof(*lane));
	lane_reader_open(&lane->reader, &lane->file, &header->layout);
	for (uint32_t i = 0; i < header->modules.count; i++)
		add_module(saving, lane, &header->modules.items[i]);
	latest = header->anchors[header->latest_anchor % ARRAY_SIZE(header->anchors)];
	lane_source_fix_clock(&saving->source, header->anchors[0], latest);
	saving->merge.stream.wall_offset = (int64_t)(latest.wall_time - latest.time);
	lane_source_add(&saving->source, lane);
	if (!saving->snapshot.facts.session.options) {
		saving->snapshot.facts.session = session_describe("", header->options);
		saving->snapshot.facts.session.start_time = header->anchors[0].wall_time;
		saving->snapshot.facts.session.has_clocks = saving->pid;
	}
}

static struct saving *begin_saving(pid_t pid)
{
	struct saving *saving = memory_zeroed(1, sizeof(*saving));

	saving->pid = pid;
	saving->files = (struct file_set){ catalog_new(), &saving->descriptions, warn,
					   .is_for_listing = true };
	saving->events.thread_ended = ignore_end;
	saving->threads.events = &saving->events;
	saving->merge.stream = (struct record_stream){ take_record, saving };
	saving->clocks = clock_read_offsets();
	lane_source_init(&saving->source, &saving->threads);
	source_merge_add(&saving->merge, &saving->source.base);
	return saving;
}

static void end_saving(struct saving *saving)
{
	vector_for_each(lane, &saving->source.lanes) {
		lane_close(*lane);
		free(*lane);
	}
	snapshot_free(&saving->snapshot);
	source_merge_free(&saving->merge);
	lane_source_free(&saving->source);
	hit_counts_free(&saving->counts);
	live_threads_end_all(&saving->threads);
	file_set_free(&saving->files);
	catalog_free(saving->files.catalog);
	free(saving);
}

/* Takes over `command`. */
static int write_trace(struct saving *saving, char *command, struct own_history_request *request,
		       struct error *error)
{
	struct snapshot *snapshot = &saving->snapshot;
	struct record_stream *stream = &saving->merge.stream;
	const uint32_t pid = saving->source.lanes.items[0]->pid;
	const bool is_named = request->path;
	char *here = file_absolute_path(".");

	source_merge_drain(&saving->merge, UINT64_MAX - 1);
	snapshot->facts.summary.end_time =
		saving->pid ? clock_wall() : stream->last_time + stream->wall_offset;
	if (request->last)
		snapshot->since =
			MAX(snapshot->facts.summary.end_time - stream->wall_offset, request->last) -
			request->last;
	snapshot->facts.session.snap_reason = string_copy(request->reason);
	vector_push(&snapshot->facts.processes, (struct traced_process){ pid, command });
	vector_for_each(each, &saving->files.catalog->tracepoints) {
		const struct tracepoint_counts *counts = hit_counts_find(&saving->counts, *each);

		if (counts)
			vector_push(&snapshot->facts.summary.counts,
				    (struct hit_count){ string_copy((*each)->full_name),
							counts->given });
	}
	if (!snapshot->facts.summary.counts.count && saving->files.catalog->objects.count)
		notice("warning: TRACENOTE_OPTIONS selects none of its tracepoints; see their names with `tracenote list`");
	if (!is_named)
		request->path = snapshot_choose_path(here, pid, &(unsigned int){ 0 });
	free(here);
	return snapshot_write(snapshot, request->path, !is_named, error);
}

int own_history_snap(pid_t pid, struct own_history_request *request, struct error *error)
{
	struct saving *saving = begin_saving(pid);
	mapping_vector mappings = { 0 };
	lane_file_vector files = { 0 };
	mapped_vector objects = { 0 };
	struct error unused;
	const int unopened = lane_files_find(pid, &files);
	int result;

	/* A file that is still mapped can be read though it has been replaced. */
	if (files.count)
		file_set_scan(&saving->files, process_live_thread(pid), &mappings, &objects,
			      &unused);
	vector_for_each(file, &files)
		add_lane(saving, *file);
	result = saving->source.lanes.count
			 ? write_trace(saving, process_command(pid), request, error)
			 : -ENODATA;
	if (result == -ENODATA && unopened > 0)
		result = error_set(
			error, -EPERM,
			"process %d has no recorder, and has closed its lane's descriptor; if it keeps its own history, run as root",
			pid);
	mappings_free(&mappings);
	vector_free(&objects);
	vector_free(&files);
	end_saving(saving);
	return result;
}

int own_history_recover(const char *path, struct own_history_request *request, struct error *error)
{
	struct core_dump core = { 0 };
	int result = core_dump_read(path, &core, error);
	struct saving *saving = begin_saving(0);

	vector_for_each(file, &core.lanes)
		add_lane(saving, *file);
	if (!result && !saving->source.lanes.count)
		result =
			error_set(error, -EINVAL,
				  "the history in %s is damaged; look for another core dump", path);
	if (!result) {
		const uint32_t pid = saving->source.lanes.items[0]->pid;
		struct live_thread *first = live_threads_get(&saving->threads, pid, pid);

		memcpy(first->identity.name, core.name, sizeof(core.name));
		result = write_trace(saving, string_copy(core.command ? core.command : ""), request,
				     error);
	}
	vector_free(&core.lanes);
	free(core.command);
	end_saving(saving);
	return result;
}
