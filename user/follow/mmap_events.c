#include "follow/mmap_events.h"

#include "follow/semaphores.h"
#include "util/hash.h"

/* An event is sent as mmap begins, and the mapping may take this long to show in /proc. */
#define MAPPING_DELAY (FOLLOWER_TICK / 2)
/* More than the ring holds. Events pile up for a process that is not being scanned. */
#define MAX_QUEUED 8192

struct mmap_queue {
	pid_t pid;
	struct mmap_events *owner;
	const struct tracee *tracee;
	mmap_event_vector events;
	uint64_t overflowed_at; /* the time of the first event that did not fit; or 0 */
	UT_hash_handle hh;
};

static bool is_repeat(const struct mapping_notice *event, const struct mapping_notice *last)
{
	return event->pid == last->pid && event->inode == last->inode &&
	       event->mapper == last->mapper;
}

void mmap_events_read(struct mmap_events *events)
{
	struct mapping_notice event, last = { 0 };

	for (const uint64_t start = clock_now();
	     last.time <= start && lifecycle_next_mapping(events->lifecycle, &event);
	     last = event) {
		const pid_t pid = (pid_t)event.pid;
		struct mmap_queue *queue;

		if (is_repeat(&event, &last))
			continue;
		HASH_FIND_INT(events->queues, &pid, queue);
		if (!queue)
			vector_push(&events->early, event);
		else if (queue->events.count < MAX_QUEUED)
			vector_push(&queue->events, event);
		else if (!queue->overflowed_at)
			queue->overflowed_at = event.time;
	}
}

void mmap_events_free(struct mmap_events *events)
{
	vector_free(&events->early);
}

struct mmap_queue *mmap_queue_new(struct mmap_events *events, const struct tracee *tracee)
{
	struct mmap_queue *queue = memory_zeroed(1, sizeof(*queue));
	size_t kept = 0;

	*queue = (struct mmap_queue){ tracee->pid, events, tracee };
	HASH_ADD_INT(events->queues, pid, queue);
	vector_for_each(event, &events->early) {
		if ((pid_t)event->pid == queue->pid)
			vector_push(&queue->events, *event);
		else if (clock_now() - event->time < STOP_TIMEOUT)
			events->early.items[kept++] = *event;
	}
	events->early.count = kept;
	return queue;
}

void mmap_queue_free(struct mmap_queue *queue)
{
	HASH_DEL(queue->owner->queues, queue);
	vector_free(&queue->events);
	free(queue);
}

bool mmap_queue_is_empty(const struct mmap_queue *queue)
{
	return !queue->events.count;
}

/* Whether the thread stops for ptrace before it runs the file's code. */
static bool leads_to_stop(const struct mmap_queue *queue, const struct mapping_notice *event)
{
	return event->mapper == MAPPER_HELD ||
	       (event->mapper == MAPPER_LOADER && tracee_has_hook(queue->tracee) &&
		event->time >= queue->tracee->hooked_at);
}

/* Returns whether the event's file has been read. `*object` is NULL unless it has probes. */
static bool find_file(const struct mmap_queue *queue, const struct mapping_notice *event,
		      const struct object **object)
{
	return file_set_knows(&queue->owner->objects->files, event->inode, event->size, object);
}

static bool is_risky(const struct mmap_queue *queue, const struct object *object)
{
	return object && semaphores_are_at_risk(queue->owner->objects->options, object);
}

bool mmap_queue_stops_for(const struct mmap_queue *queue, const struct object *object)
{
	const struct object *mapped;

	vector_for_each(event, &queue->events) {
		if (find_file(queue, event, &mapped) && mapped == object)
			return leads_to_stop(queue, event);
	}
	/* A scan can fall inside an exec, which sends no mmap events and has yet to stop. */
	if (!object->is_library && tracee_stops_at_exec(queue->tracee) &&
	    process_runs_file(queue->pid, object->fd))
		return true;
	return !queue->owner->lifecycle->has_mmap_events && tracee_has_hook(queue->tracee);
}

bool mmap_queue_has_risky_file(const struct mmap_queue *queue)
{
	const struct object *object;

	vector_for_each(event, &queue->events) {
		if (find_file(queue, event, &object) && is_risky(queue, object))
			return true;
	}
	return false;
}

uint64_t mmap_queue_reconcile(struct mmap_queue *queue, const mapping_vector *mappings,
			      uint64_t before, bool is_final)
{
	uint64_t missed_since = 0;
	size_t kept = 0;

	vector_for_each(event, &queue->events) {
		const struct object *object;
		const bool is_known = find_file(queue, event, &object);
		const bool is_seen = mappings_have_inode(mappings, event->inode);
		const bool stops = leads_to_stop(queue, event);
		/* A scan of another process may have attached it, after this one had mapped it. */
		const bool was_late = object && objects_was_attached_after(queue->owner->objects,
									   object, event->time);
		const uint64_t delay = is_seen || is_final ? 0
				       : stops             ? LOAD_TIMEOUT
							   : MAPPING_DELAY;
		bool has_missed;

		if (event->time + delay >= before && !(is_seen && was_late)) {
			queue->events.items[kept++] = *event;
			continue;
		}
		has_missed = was_late || (!is_seen && (!is_known || is_risky(queue, object)));
		if (has_missed && !missed_since && !stops)
			missed_since = event->time;
	}
	queue->events.count = kept;
	missed_since = missed_since ? missed_since : queue->overflowed_at;
	queue->overflowed_at = 0;
	return missed_since;
}
