#include "follow/objects.h"

#include <sys/stat.h>

#include "follow/semaphores.h"
#include "os/file.h"
#include "process/ptracer.h"

/* A thread that is stopped for a scan is resumed after this long, so a longer scan is no use. */
#define MAX_SCAN_TIME STOP_TIMEOUT
/* In `attached_at`, for an attach that turned nothing on. It is before any real time. */
#define NOTHING_TURNED_ON 1

void objects_init(struct followed_objects *objects, const struct follower_options *options)
{
	*objects = (struct followed_objects){ options,
					      { options->catalog, options->descriptions,
						options->events.warn, options->events.context,
						options->events.opened,
						.seeks_dispatch = options->features->long_nop } };
}

void objects_free(struct followed_objects *objects)
{
	file_set_free(&objects->files);
	vector_free(&objects->attached_at);
}

void objects_reset_deadline(struct followed_objects *objects)
{
	objects->files.deadline = clock_now() + MAX_SCAN_TIME;
}

bool objects_attach(struct followed_objects *objects, pid_t pid, const mapped_vector *mapped)
{
	const bool is_new = mapped->count && follower_emit(objects->options, mapped, pid, mapped);

	vector_for_each(each, mapped) {
		const uint32_t index = each->object->index;

		vector_reach(&objects->attached_at, index);
		if (!objects->attached_at.items[index])
			objects->attached_at.items[index] =
				is_new ? clock_now() : NOTHING_TURNED_ON;
	}
	return is_new;
}

bool objects_attach_all(const struct followed_objects *objects)
{
	mapped_vector all = { 0 };
	bool is_new;

	vector_for_each(object, &objects->options->catalog->objects) {
		if ((*object)->fd >= 0)
			vector_push(&all, (struct mapped_object){ *object });
	}
	is_new = follower_emit(objects->options, mapped, 0, &all);
	vector_free(&all);
	return is_new;
}

bool objects_was_attached_after(const struct followed_objects *objects, const struct object *object,
				uint64_t time)
{
	return object->index < objects->attached_at.count &&
	       objects->attached_at.items[object->index] > time;
}

static void retire(struct followed_objects *objects, struct stale_object *stale)
{
	follower_emit(objects->options, retired, stale->object, stale->lease);
	file_close(&stale->lease);
	if (stale->object->index < objects->attached_at.count)
		objects->attached_at.items[stale->object->index] = 0;
	file_close(&objects->options->catalog->objects.items[stale->object->index]->fd);
}

bool objects_retire_changed(struct followed_objects *objects)
{
	struct stale_object stale;

	if (!file_set_take_changed(&objects->files, &stale))
		return false;
	retire(objects, &stale);
	return true;
}

struct unused_search {
	const struct follower_options *options;
	bool loads_stop;
	bool (*is_mapped)(void *context, uint64_t inode);
	void *context;
};

static bool is_unused(void *context, const struct object *object, uint64_t inode)
{
	const struct unused_search *search = context;
	struct stat status;
	const bool is_deleted = fstat(object->fd, &status) == 0 && !status.st_nlink;

	return (is_deleted || (object->is_library && !search->loads_stop &&
			       semaphores_are_at_risk(search->options, object))) &&
	       !search->is_mapped(search->context, inode);
}

void objects_retire_unused(struct followed_objects *objects, bool loads_stop,
			   bool (*is_mapped)(void *context, uint64_t inode), void *context)
{
	struct unused_search search = { objects->options, loads_stop, is_mapped, context };
	struct stale_object stale;

	while (objects->may_have_unused &&
	       file_set_take_if(&objects->files, is_unused, &search, &stale))
		retire(objects, &stale);
	objects->may_have_unused = false;
}
