#include "kernel/attach.h"

#include "kernel/closer.h"

typedef VECTOR(int) link_vector;

struct attached_file {
	uint64_t key;
	pid_t pid;
	point_vector points; /* sorted */
	link_vector links;   /* one for them all, or one for each */
	UT_hash_handle hh;
};

struct attach_set {
	struct features features;
	int program;
	bool on_return;
	uint32_t generation;
	struct attached_file *files;
	struct closer *closer;
};

struct attach_set *attach_set_new(struct loop *loop, const struct features *features, int program,
				  bool on_return)
{
	struct attach_set *set = memory_zeroed(1, sizeof(*set));

	*set = (struct attach_set){ *features, program, on_return, .closer = closer_new(loop) };
	return set;
}

void attach_set_when_closed(struct attach_set *set, void (*done)(void *context), void *context)
{
	closer_when_done(set->closer, false, done, context);
}

void attach_set_when_settled(struct attach_set *set, void (*done)(void *context), void *context)
{
	closer_when_done(set->closer, true, done, context);
}

static bool holds_link(const link_vector *links, size_t index, int link)
{
	return index < links->count && links->items[index] == link;
}

static int compare_points(const void *left, const void *right)
{
	const struct probe_point *a = left, *b = right;

	return a->offset != b->offset ? compare_numbers(a->offset, b->offset)
				      : compare_numbers(a->cookie, b->cookie);
}

/* Where `file` has the point, or SIZE_MAX. */
static size_t find_point(const struct attached_file *file, const struct probe_point *point)
{
	const struct probe_point *found =
		file->points.count ? bsearch(point, file->points.items, file->points.count,
					     sizeof(*point), compare_points)
				   : NULL;

	return found ? (size_t)(found - file->points.items) : SIZE_MAX;
}

/* Gives up the links of `file` that `kept` does not share. */
static void give_up(struct attach_set *set, struct attached_file *file,
		    const struct attached_file *kept)
{
	for (size_t i = 0; i < file->links.count; i++) {
		if (!kept || !holds_link(&kept->links, find_point(kept, &file->points.items[i]),
					 file->links.items[i]))
			closer_add(set->closer, file->links.items[i]);
	}
	vector_free(&file->links);
	vector_free(&file->points);
}

static int open_links(struct attach_set *set, int fd, struct attached_file *wanted,
		      const struct attached_file *old)
{
	const bool is_multi = set->features.multi_link;
	struct link_order order = { { set->program, fd, wanted->pid, set->on_return },
				    is_multi,
				    .count = is_multi ? wanted->points.count : 1,
				    ++set->generation };

	for (size_t i = 0; i < wanted->points.count; i += order.count) {
		const size_t known = !is_multi && old->pid == wanted->pid
					     ? find_point(old, &wanted->points.items[i])
					     : SIZE_MAX;
		int link;

		order.points = &wanted->points.items[i];
		link = known < old->links.count ? old->links.items[known] : link_open(&order);
		if (link < 0)
			return link;
		vector_push(&wanted->links, link);
	}
	return 0;
}

static int explain(int code, const char *path, struct error *error)
{
	char *what = string_format("attach to %s", path);

	if (code == -EINVAL)
		error_describe(
			error,
			"cannot %s: another tracer may hold one of its sites without the semaphore; stop that tracer",
			what);
	else if (code == -EMFILE)
		error_describe(
			error,
			"cannot %s: too many open files; select fewer tracepoints, or raise ulimit -Hn",
			what);
	else if (code == -ETIMEDOUT)
		error_describe(
			error,
			"cannot %s: the kernel is waiting for a process that maps it, or is stuck in a tracepoint; try again once that runs or is killed",
			what);
	else if (code == -ESRCH)
		error_describe(error,
			       "cannot %s: the process has exited; start it with `tracenote run`",
			       what);
	else
		features_explain(code == -EACCES ? -EPERM : code, what, error);
	free(what);
	return code;
}

static struct attached_file *find_file(const struct attach_set *set, uint64_t key)
{
	struct attached_file *file;

	HASH_FIND(hh, set->files, &key, sizeof(key), file);
	return file;
}

static void remove_file(struct attach_set *set, struct attached_file *file,
			const struct attached_file *successor)
{
	give_up(set, file, successor);
	HASH_DEL(set->files, file);
	free(file);
}

int attach_set_update(struct attach_set *set, struct attach_request *request, struct error *error)
{
	static const struct attached_file nothing;
	struct attached_file *old = find_file(set, request->key), *file;
	struct attached_file wanted = { .key = request->key, .pid = request->pid };
	const struct attached_file *before = old ? old : &nothing;
	bool adds = false;
	int result;

	vector_sort(&request->points, compare_points);
	vector_for_each(point, &request->points) {
		if (wanted.points.count && compare_points(point, point - 1) == 0)
			continue;
		vector_push(&wanted.points, *point);
		adds |= before->pid != wanted.pid || find_point(before, point) == SIZE_MAX;
	}
	if (!adds && wanted.points.count == before->points.count) {
		vector_free(&wanted.points);
		return 0;
	}
	result = closer_is_choked(set->closer) ? -ETIMEDOUT
					       : open_links(set, request->fd, &wanted, before);
	if (result) {
		give_up(set, &wanted, old);
		closer_begin(set->closer);
		return explain(result, request->path, error);
	}
	if (old)
		remove_file(set, old, &wanted);
	file = memory_copy(&wanted, sizeof(wanted));
	HASH_ADD(hh, set->files, key, sizeof(file->key), file);
	closer_begin(set->closer);
	return adds;
}

void attach_set_remove(struct attach_set *set, uint64_t key)
{
	struct attached_file *file = find_file(set, key);

	if (file)
		remove_file(set, file, NULL);
	closer_begin(set->closer);
}

void attach_set_remove_all(struct attach_set *set)
{
	struct attached_file *file = set->files;

	HASH_CLEAR(hh, set->files);
	for (struct attached_file *next; file; file = next) {
		next = file->hh.next;
		give_up(set, file, NULL);
		free(file);
	}
	closer_begin(set->closer);
}

void attach_set_free(struct attach_set *set)
{
	if (!set)
		return;
	attach_set_remove_all(set);
	closer_free(set->closer);
	free(set);
}

unsigned int site_probe_skew(const struct features *features, const struct site *site)
{
	return features->long_nop && site->has_long_nop;
}

/* The first of an object's sites that `site` needs, and that has a semaphore. */
static const struct site *find_needed(const struct site *site)
{
	vector_for_each(other, &site->object->sites) {
		const struct tracepoint *tracepoint = (*other)->tracepoint;

		if (tracepoint->component == site->tracepoint->component &&
		    strcmp(tracepoint->name, site->tracepoint->needs) == 0 &&
		    (*other)->semaphore_offset)
			return *other;
	}
	return NULL;
}

/* An address takes one semaphore, so which must not depend on what is selected at the moment. */
static bool has_entry_point(const struct site *needed)
{
	const struct object *object = needed->object;
	const struct site *first = NULL;

	vector_for_each(site, &object->sites) {
		if ((*site)->offset == object->entry_offset)
			return false;
		if (!first && (*site)->tracepoint->needs)
			first = *site;
	}
	return object->entry_offset && first && find_needed(first) == needed;
}

/*
 * Only a uprobe can raise a semaphore so that the kernel lowers it again, but it need not be on the
 * probe itself. A program's entry point runs once, so one there costs nothing.
 */
static void add_needed(point_vector *points, const struct features *features,
		       const struct site *site)
{
	const struct site *needed = find_needed(site);

	if (needed)
		vector_push(points,
			    (struct probe_point){
				    has_entry_point(needed)
					    ? site->object->entry_offset
					    : needed->offset + site_probe_skew(features, needed),
				    needed->semaphore_offset, COOKIE_NONE });
}

void points_add_site(point_vector *points, const struct features *features, const struct site *site,
		     uint32_t cookie)
{
	vector_push(points, (struct probe_point){ site->offset + site_probe_skew(features, site),
						  site->semaphore_offset, cookie });
	if (site->tracepoint->needs)
		add_needed(points, features, site);
}
