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

static bool has_link_at(const link_vector *links, size_t index, int link)
{
	return index < links->count && links->items[index] == link;
}

static int compare_points(const void *left, const void *right)
{
	const struct probe_point *a = left, *b = right;

	return a->offset != b->offset ? compare_numbers(a->offset, b->offset)
				      : compare_numbers(a->cookie, b->cookie);
}

/* The point's index in `file`, or SIZE_MAX. */
static size_t find_point(const struct attached_file *file, const struct probe_point *point)
{
	const struct probe_point *found =
		file->points.count ? bsearch(point, file->points.items, file->points.count,
					     sizeof(*point), compare_points)
				   : NULL;

	return found ? (size_t)(found - file->points.items) : SIZE_MAX;
}

/* Queues for closing the links of `file` that `kept` does not share, and empties `file`. */
static void close_links(struct attach_set *set, struct attached_file *file,
			const struct attached_file *kept)
{
	for (size_t i = 0; i < file->links.count; i++) {
		if (!kept || !has_link_at(&kept->links, find_point(kept, &file->points.items[i]),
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
	struct link_options options = { { set->program, fd, wanted->pid, set->on_return },
					is_multi,
					.count = is_multi ? wanted->points.count : 1,
					.generation = ++set->generation,
					.perf_event_type = set->features.perf_event_type };

	for (size_t i = 0; i < wanted->points.count; i += options.count) {
		const size_t known = !is_multi && old->pid == wanted->pid
					     ? find_point(old, &wanted->points.items[i])
					     : SIZE_MAX;
		int link;

		options.points = &wanted->points.items[i];
		link = known < old->links.count ? old->links.items[known] : link_open(&options);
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
	close_links(set, file, successor);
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
	result = closer_is_backed_up(set->closer) ? -ETIMEDOUT
						  : open_links(set, request->fd, &wanted, before);
	if (result) {
		close_links(set, &wanted, old);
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
		close_links(set, file, NULL);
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
