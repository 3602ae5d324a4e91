#include "target/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define MAX_OBJECTS 4096
#define MAX_FILES_WITHOUT_PROBES 8192

struct file_identity {
	uint64_t device;
	uint64_t inode;
	int64_t size;
	int64_t modified;
};

struct known_file {
	struct file_identity identity;
	const struct object *object;
	UT_hash_handle hh;
};

static struct file_identity identify(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_identity){ status.st_dev, status.st_ino, status.st_size,
				       (int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 +
						 status.st_mtim.tv_nsec) };
}

static void remember(struct file_set *set, struct file_identity identity,
		     const struct object *object)
{
	struct known_file *file;

	/* Past the limit, such files are just read again each time. */
	if (!object && set->without_probes++ >= MAX_FILES_WITHOUT_PROBES)
		return;
	file = memory_zeroed(1, sizeof(*file));
	file->identity = identity;
	file->object = object;
	HASH_ADD(hh, set->files, identity, sizeof(identity), file);
	if (object)
		vector_push(&set->with_probes, file);
}

int file_set_load(struct file_set *set, int fd, const char *path, const char *root,
		  const struct object **object, struct error *error)
{
	const struct load_request request = { fd,        path,        root, set->descriptions,
					      set->warn, set->context };
	const struct file_identity identity = identify(fd);
	const struct known_file *known;
	struct object *loaded = NULL;
	int result;

	HASH_FIND(hh, set->files, &identity, sizeof(identity), known);
	if (known) {
		*object = known->object;
		return 0;
	}
	if (set->with_probes.count < MAX_OBJECTS)
		result = catalog_load(set->catalog, &request, &loaded, error);
	else
		result = error_set(
			error, -E2BIG,
			"%s is not traced, as %d files with probes already are; attach afresh",
			path, MAX_OBJECTS);
	remember(set, identity, loaded);
	*object = loaded;
	return result;
}

static int compare_mappings(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;

	return a->start != b->start ? compare_numbers(a->start, b->start)
				    : compare_numbers(a->inode, b->inode);
}

static int load_mapping(struct file_set *set, pid_t thread, struct mapping *mapping,
			mapped_vector *found, struct error *error)
{
	const int fd = process_open_mapping(thread, mapping);
	const struct object *object;
	char *root;
	int result;

	/*
	 * It was unmapped or split meanwhile. If it is still there, the next scan sees it as new.
	 */
	if (fd == -ENOENT || fd == -ESRCH)
		mapping->inode = 0;
	if (fd == -ENOENT || fd == -ESRCH || fd == -ENOEXEC)
		return 0;
	if (fd < 0)
		return error_set(error, fd,
				 "cannot open %s, which the process has mapped: %s; run as root",
				 mapping->path, strerror(-fd));
	root = string_format("/proc/%d/root", thread);
	result = file_set_load(set, fd, mapping->path, root, &object, error);
	if (object)
		vector_push(found,
			    (struct mapped_object){ object, mapping->start - mapping->offset -
								    object->code_skew });
	free(root);
	close(fd);
	/* Programs map all sorts of files as code. */
	return result == -ENOEXEC ? 0 : result;
}

int file_set_scan(struct file_set *set, pid_t thread, mapping_vector *seen, mapped_vector *found,
		  struct error *error)
{
	mapping_vector now = { 0 };
	int failure = 0;

	/* A process that has just exited has nothing new to show. */
	if (process_read_mappings(thread, &now))
		return 0;
	vector_for_each(mapping, &now) {
		struct error problem;
		int result;

		if (seen->count &&
		    bsearch(mapping, seen->items, seen->count, sizeof(*mapping), compare_mappings))
			continue;
		result = load_mapping(set, thread, mapping, found, &problem);
		if (result && failure)
			set->warn(set->context, error->text);
		if (result) {
			failure = result;
			*error = problem;
		}
	}
	mappings_free(seen);
	*seen = now;
	return failure;
}

static const struct object *forget(struct file_set *set, size_t index)
{
	struct known_file *file = set->with_probes.items[index];
	const struct object *object = file->object;

	vector_remove(&set->with_probes, index);
	HASH_DEL(set->files, file);
	free(file);
	return object;
}

const struct object *file_set_take_changed(struct file_set *set)
{
	for (size_t i = 0; i < set->with_probes.count; i++) {
		const struct known_file *file = set->with_probes.items[i];
		const struct file_identity now = identify(file->object->fd);

		if (memcmp(&now, &file->identity, sizeof(now)) != 0)
			return forget(set, i);
	}
	return NULL;
}

const struct object *file_set_take_unused(struct file_set *set,
					  bool (*is_mapped)(void *context, uint64_t inode),
					  void *context)
{
	for (size_t i = 0; i < set->with_probes.count; i++) {
		const struct object *object = set->with_probes.items[i]->object;
		struct stat status;

		/* Only for a memfd are stat and /proc/PID/maps sure to give the same inode. */
		if (object->is_registered && fstat(object->fd, &status) == 0 && !status.st_nlink &&
		    !is_mapped(context, status.st_ino))
			return forget(set, i);
	}
	return NULL;
}

void file_set_free(struct file_set *set)
{
	hash_release_all(set->files, free);
	vector_free(&set->with_probes);
}
