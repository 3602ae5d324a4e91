#include "export/timeline.h"

#include "records/activity.h"

#define HOST_SHIFT 22 /* no pid reaches this */
#define MAX_HOSTS 255
/* Past this many on one thread, an idle lane is retired for each new one. */
#define MAX_LANES 64
#define MAX_IDLE_REQUEST_LANES 1024

struct lane {
	uint32_t number;
	uint32_t open;
	int64_t floor; /* nothing new may start or end before this */
};

/* A span_thread's `data`. A span's `amount` is its index in `lanes`, and a request's its lane. */
struct thread_tracks {
	VECTOR(struct lane) lanes;
	int64_t stretch;     /* the thread's `first_time` */
	int64_t earliest;    /* start on its own track, in that stretch */
	uint32_t scope_lane; /* 0 until it has a scope */
};

static struct place place_of(const struct timeline *timeline, const struct thread_key *thread,
			     uint32_t lane)
{
	const uint32_t shift = timeline->hosts[thread->source] << HOST_SHIFT;

	return (struct place){ thread->source, thread->pid + shift, thread->tid + shift, lane };
}

static uint64_t since_epoch(const struct timeline *timeline, int64_t time)
{
	return time < timeline->epoch ? 0 : (uint64_t)time - (uint64_t)timeline->epoch;
}

/* Called once for each record, though its time may be written several times. */
static void count_if_early(struct timeline *timeline, int64_t time)
{
	timeline->early_times += time < timeline->epoch;
}

static void add_track(struct timeline *timeline, const struct span_thread *thread, uint32_t lane,
		      enum lane_kind kind)
{
	struct place place = place_of(timeline, &thread->key, lane);

	place.kind = kind;
	if (timeline->format->add_track)
		timeline->format->add_track(timeline, &place);
}

static struct lane new_lane(struct timeline *timeline, const struct span_thread *thread,
			    uint32_t number)
{
	add_track(timeline, thread, number, LANE_OF_SPANS);
	return (struct lane){ number, .floor = INT64_MIN };
}

static void name_lane(struct timeline *timeline, const struct span_thread *thread, uint32_t lane)
{
	const struct thread_tracks *tracks = thread->data;
	const struct place place = place_of(timeline, &thread->key, lane);
	const char *command = source_command(thread->source, thread->key.pid);
	struct buffer *name = &timeline->name;

	name->length = 0;
	if (lane) {
		buffer_printf(name, "%s (%s)", thread->identity.name,
			      lane == tracks->scope_lane ? "scopes" : "overlapping");
		timeline->format->name_track(timeline, &place, buffer_string(name), NULL);
		return;
	}
	if (timeline->host_count > 1)
		buffer_printf(name, "%s, pid %u in %s: ", source_host(thread->source),
			      thread->key.pid, basename(thread->source->path));
	buffer_add_string(name, command ? command : thread->identity.name);
	timeline->format->name_track(timeline, &place, thread->identity.name, buffer_string(name));
}

static struct thread_tracks *tracks_of(struct timeline *timeline, struct span_thread *thread)
{
	struct thread_tracks *tracks = thread->data;

	if (!tracks) {
		tracks = thread->data = memory_zeroed(1, sizeof(*tracks));
		vector_push(&tracks->lanes, new_lane(timeline, thread, 0));
	}
	if (tracks->stretch != thread->first_time)
		tracks->stretch = tracks->earliest = thread->first_time;
	return tracks;
}

static void forget_thread(struct span_sink *sink, struct span_thread *thread)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	struct thread_tracks *tracks = thread->data;

	if (!tracks)
		return;
	vector_for_each(lane, &tracks->lanes)
		name_lane(timeline, thread, lane->number);
	if (tracks->scope_lane)
		name_lane(timeline, thread, tracks->scope_lane);
	vector_free(&tracks->lanes);
	free(tracks);
	file_out_flush_if_full(timeline->view.request->out);
}

static size_t choose_lane(struct timeline *timeline, struct thread_tracks *tracks,
			  const struct span *span)
{
	const struct span *outer = span_outer(span);
	size_t parents, idle = 0;

	while (outer && !outer->is_chosen)
		outer = span_outer(outer);
	parents = outer ? outer->amount : 0;
	if (span->start >= tracks->lanes.items[parents].floor)
		return parents;
	for (size_t i = 1; i < tracks->lanes.count; i++) {
		if (!tracks->lanes.items[i].open && span->start >= tracks->lanes.items[i].floor)
			return i;
		idle = tracks->lanes.items[i].open ? idle : i;
	}
	if (idle && tracks->lanes.count >= MAX_LANES) {
		name_lane(timeline, span->thread, tracks->lanes.items[idle].number);
		tracks->lanes.items[idle] =
			new_lane(timeline, span->thread, ++timeline->lane_count);
		return idle;
	}
	vector_push(&tracks->lanes, new_lane(timeline, span->thread, ++timeline->lane_count));
	return tracks->lanes.count - 1;
}

static struct lane *lane_of(const struct span *span)
{
	return &((struct thread_tracks *)span->thread->data)->lanes.items[span->amount];
}

static struct item slice_of(const struct timeline *timeline, const struct span *span)
{
	struct place place = place_of(timeline, &span->thread->key,
				      span->is_keyed ? span->amount : lane_of(span)->number);

	place.kind = span->is_keyed ? LANE_OF_REQUESTS : LANE_OF_SPANS;
	return (struct item){ place, since_epoch(timeline, span->start),
			      .category = span->site->tracepoint->component,
			      .name = span->name.data,
			      .may_tie = span->has_entry &&
					 record_explicit_time(&span->entry, &(int64_t){ 0 }) };
}

/* One with no entry starts in the past, when any lane may have been in use. */
static uint32_t take_request_lane(struct timeline *timeline, const struct span *span)
{
	const struct thread_key *key = &span->thread->key;

	for (size_t i = span->has_entry ? timeline->idle_lanes.count : 0; i-- > 0;) {
		const struct request_lane idle = timeline->idle_lanes.items[i];

		if (idle.process.source == key->source && idle.process.pid == key->pid) {
			vector_remove(&timeline->idle_lanes, i);
			return idle.number;
		}
	}
	name_lane(timeline, span->thread, 0);
	add_track(timeline, span->thread, ++timeline->lane_count, LANE_OF_REQUESTS);
	return timeline->lane_count;
}

static void place_on_thread(struct timeline *timeline, struct span *span)
{
	struct thread_tracks *tracks = tracks_of(timeline, span->thread);

	/*
	 * A span with no entry contains all that came before its exit. Viewers nest slices by time,
	 * so it starts 1 ns before the earliest of them.
	 */
	if (!span->has_entry) {
		span->start = (int64_t)((uint64_t)tracks->earliest - 1);
	} else {
		span->amount = choose_lane(timeline, tracks, span);
		lane_of(span)->floor = span->start;
		count_if_early(timeline, span->start);
	}
	if (!span->amount && span->start < tracks->earliest)
		tracks->earliest = span->start;
	lane_of(span)->open++;
}

static void open_span(struct span_sink *sink, struct span *span)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	struct item slice;

	if (span->is_keyed)
		span->amount = take_request_lane(timeline, span);
	else
		place_on_thread(timeline, span);
	slice = slice_of(timeline, span);
	timeline->format->begin(timeline, &slice);
	file_out_flush_if_full(timeline->view.request->out);
}

/* Returns when its slice ends. */
static int64_t leave_lane(struct timeline *timeline, const struct span *span)
{
	struct lane *lane = span->is_keyed ? NULL : lane_of(span);

	if (lane) {
		lane->open--;
		return lane->floor = span->end > lane->floor ? span->end : lane->floor;
	}
	if (timeline->idle_lanes.count == MAX_IDLE_REQUEST_LANES)
		vector_remove(&timeline->idle_lanes, 0);
	vector_push(&timeline->idle_lanes,
		    (struct request_lane){ span->thread->key, span->amount });
	return span->end;
}

static void close_span(struct span_sink *sink, struct span *span)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	struct item slice = slice_of(timeline, span);

	if (span->exit)
		count_if_early(timeline, span->end);
	annotations_of_span(&timeline->annotations, span);
	slice.duration = since_epoch(timeline, leave_lane(timeline, span)) - slice.time;
	slice.annotations = &timeline->annotations;
	slice.cut = span_cut_name(span->cut);
	slice.has_failed = span->has_failed;
	timeline->format->end(timeline, &slice);
	file_out_flush_if_full(timeline->view.request->out);
}

static struct item slice_of_scope(struct timeline *timeline, const struct scope *scope)
{
	struct thread_tracks *tracks = tracks_of(timeline, scope->thread);

	if (!tracks->scope_lane)
		add_track(timeline, scope->thread, tracks->scope_lane = ++timeline->lane_count,
			  LANE_OF_SCOPES);
	timeline->name.length = 0;
	buffer_printf(&timeline->name, "in %s", scope->span->name.data);
	return (struct item){ place_of(timeline, &scope->thread->key, tracks->scope_lane),
			      since_epoch(timeline, scope->start),
			      .category = scope->span->site->tracepoint->component,
			      .name = buffer_string(&timeline->name) };
}

static void enter_scope(struct span_sink *sink, const struct scope *scope)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	const struct item slice = slice_of_scope(timeline, scope);

	timeline->format->begin(timeline, &slice);
}

static void leave_scope(struct span_sink *sink, const struct scope *scope)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);
	struct item slice = slice_of_scope(timeline, scope);

	annotations_of_span(&timeline->annotations,
			    &(struct span){ .is_keyed = true, .id = scope->span->id });
	slice.duration = since_epoch(timeline, scope->end) - slice.time;
	slice.annotations = &timeline->annotations;
	timeline->format->end(timeline, &slice);
	file_out_flush_if_full(timeline->view.request->out);
}

/* A request's link is drawn from its scope, as flows join slices of threads. */
static void locate_link(void *context, const struct mark *mark, struct link_end *end)
{
	const struct scope *scope = mark->thread->scope;

	if (!mark->span->is_keyed) {
		end->lane = lane_of(mark->span)->number;
		return;
	}
	end->lane = tracks_of(context, mark->thread)->scope_lane;
	end->start = scope ? scope->start : mark->time;
}

/* A flow goes from start to start, unless the receiver had begun by then. */
static void draw_flow(void *context, const struct link_end *from, const struct link_end *to,
		      const struct tracepoint *tracepoint)
{
	struct timeline *timeline = context;
	const int64_t arrival = to->start >= from->start ? to->start : to->time;
	struct item ends[] = {
		{ place_of(timeline, &from->thread, from->lane), since_epoch(timeline, from->start),
		  .category = tracepoint->component, .name = tracepoint->link },
		{ place_of(timeline, &to->thread, to->lane), since_epoch(timeline, arrival),
		  .category = tracepoint->component, .name = tracepoint->link },
	};

	if (arrival < from->start)
		timeline->backward_flows++;
	else
		timeline->format->flow(timeline, ++timeline->flow_count, &ends[0], &ends[1]);
}

static void add_loss(struct timeline *timeline, const struct mark *mark)
{
	const struct loss *loss = &mark->record->loss;
	struct item item = { place_of(timeline,
				      &(struct thread_key){ mark->source->index, loss->pid }, 0),
			     since_epoch(timeline, mark->time), .category = RESERVED_COMPONENT };

	timeline->name.length = 0;
	if (loss->gap)
		buffer_add_string(&timeline->name, "gap");
	else
		buffer_printf(&timeline->name, "lost %llu", (unsigned long long)loss->count);
	if (record_is_kernel(mark->record))
		buffer_printf(&timeline->name, " %s", kernel_source_name(loss->source));
	item.name = buffer_string(&timeline->name);
	timeline->format->loss(timeline, &item, loss);
}

static void add_sample(struct counters *counters, const struct sample *sample)
{
	struct timeline *timeline = container_of(counters, struct timeline, counters);
	const struct thread_key thread = { sample->track->source, sample->track->pid, sample->tid };

	timeline->format->sample(timeline,
				 &(struct item){ place_of(timeline, &thread, 0),
						 since_epoch(timeline, sample->time),
						 .name = sample->track->name },
				 sample);
}

static void add_hit(struct timeline *timeline, const struct mark *mark)
{
	const struct site *site = mark->record->site;
	struct item item;

	tracks_of(timeline, mark->thread);
	count_if_early(timeline, mark->time);
	counters_take(&timeline->counters, mark);
	if (site->type == TYPE_COUNTER)
		return;
	item = (struct item){ place_of(timeline, &mark->thread->key, 0),
			      since_epoch(timeline, mark->time),
			      .category = site->tracepoint->component };
	timeline->name.length = 0;
	mark_add_name(mark->record, &timeline->name);
	annotations_of_event(&timeline->annotations, mark->record);
	item.name = buffer_string(&timeline->name);
	item.annotations = &timeline->annotations;
	timeline->format->instant(timeline, &item);
}

/* Every snap has its threads' states, which show nothing over time unless waits were recorded. */
static void add_activity(struct timeline *timeline, const struct mark *mark)
{
	const struct record *record = mark->record;
	const struct activity *activity = record->activity;
	const uint32_t source = mark->source->index;
	const struct span_key thread = span_key_of(source, record->thread),
			      by = span_key_of(source, &activity->by);
	const struct place waker = place_of(timeline, &by.thread, 0);

	if (record->kind == RECORD_STATE && !activity->duration)
		return;
	timeline->format->activity(
		timeline,
		&(struct item){ place_of(timeline, &thread.thread, 0),
				since_epoch(timeline, mark_activity_end(mark)) },
		activity->by.tid && !cause_is_runnable(activity->cause) ? &waker : NULL, record);
}

static void take_mark(struct span_sink *sink, const struct mark *mark)
{
	struct timeline *timeline = container_of(sink, struct timeline, sink);

	if (record_is_loss(mark->record))
		add_loss(timeline, mark);
	else if (record_has_activity(mark->record))
		add_activity(timeline, mark);
	else if (mark->record->kind == RECORD_HIT &&
		 !links_take(timeline->links, mark, locate_link))
		add_hit(timeline, mark);
	file_out_flush_if_full(timeline->view.request->out);
}

static void finish(struct view *view)
{
	struct timeline *timeline = container_of(view, struct timeline, view);

	counters_flush(&timeline->counters);
	if (timeline->format->finish)
		timeline->format->finish(timeline);
	links_finish(timeline->links, &view->request->notes);
	notes_add(&view->request->notes, timeline->backward_flows,
		  "links that would run back in time",
		  "they are left out, so check the hosts' clocks");
	notes_add(&view->request->notes, timeline->early_times,
		  "explicit times from before this format's time 0", "they are shown at 0");
	counters_finish(&timeline->counters, view->request->starts_late, &view->request->notes);
	annotations_free(&timeline->annotations);
	buffer_free(&timeline->name);
	vector_free(&timeline->idle_lanes);
	free(timeline->hosts);
	free(timeline);
}

/* Two snaps or recordings of a process may cover the same time, unlike the files of one output. */
static bool may_overlap(const struct trace_source *a, const struct trace_source *b)
{
	return sources_share_process(a, b) && a->index != b->index;
}

/* A file that may overlap another is set apart as if it were another host's. */
static void number_hosts(struct timeline *timeline, const source_vector *sources)
{
	timeline->hosts = memory_zeroed(sources->count, sizeof(*timeline->hosts));
	for (size_t i = 0; i < sources->count; i++) {
		const struct trace_source *source = sources->items[i], *neighbour = NULL;
		bool is_apart = false;

		if (source->index != i)
			continue; /* it is of the same recording as an earlier one */
		for (size_t earlier = i; earlier-- > 0;) {
			const struct trace_source *other = sources->items[earlier];

			is_apart |= may_overlap(other, source);
			if (strcmp(source_host(other), source_host(source)) == 0)
				neighbour = other;
		}
		timeline->hosts[source->index] = neighbour && !is_apart
							 ? timeline->hosts[neighbour->index]
							 : timeline->host_count++ % MAX_HOSTS;
	}
}

struct timeline *timeline_new(struct view_request *request, const struct timeline_format *format,
			      int64_t epoch)
{
	struct timeline *timeline = memory_zeroed(1, sizeof(*timeline));

	*timeline =
		(struct timeline){ { &timeline->sink, request, finish, format->activity != NULL },
				   { open_span, close_span, take_mark, forget_thread, enter_scope,
				     leave_scope },
				   format,
				   &request->out->pending,
				   epoch };
	timeline->counters.sampled = add_sample;
	timeline->links = links_new(draw_flow, timeline);
	number_hosts(timeline, request->sources);
	return timeline;
}
