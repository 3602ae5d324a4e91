#include "process/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/dispatch.h"
#include "helper/untrusted.h"
#include "os/clock.h"
#include "os/file.h"
#include "process/guard.h"
#include "util/number.h"
#include "util/text.h"

#define MAX_OBJECTS 4096
#define MAX_FILES_WITHOUT_PROBES 8192
#define WRITER_TIMEOUT (10 * SECOND)

struct file_identity {
	uint64_t inode; /* the first two are all that the kernel's mmap events have */
	int64_t size;
	uint64_t device;
	int64_t modified;
};

struct known_file {
	struct file_identity identity;
	const struct object *object;
	uint64_t mapped_inode; /* as /proc/PID/maps has it, which on overlayfs may differ */
	int lease;
	bool enables_dispatch;
	UT_hash_handle hh;
	UT_hash_handle by_inode;
};

#define INODE_KEY_SIZE offsetof(struct file_identity, device)

static struct file_identity identify(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_identity){ status.st_ino, status.st_size, status.st_dev,
				       (int64_t)((uint64_t)status.st_mtim.tv_sec * SECOND +
						 status.st_mtim.tv_nsec) };
}

static bool is_shared(const struct object *object)
{
	return object->is_library && !object->is_registered;
}

void file_set_remove_filter(struct file_set *set)
{
	set->is_unfiltered = true;
	vector_for_each(file, &set->with_probes) {
		if (is_shared((*file)->object))
			catalog_avoid_long_nops(set->catalog, (*file)->object);
	}
}

static void remember(struct file_set *set, struct file_identity identity,
		     const struct object *object, int fd)
{
	const bool enables_dispatch = set->seeks_dispatch && elf_enables_dispatch(fd);
	struct known_file *file;

	set->has_found_dispatch |= enables_dispatch;
	if (object && (enables_dispatch || (set->is_unfiltered && is_shared(object))))
		catalog_avoid_long_nops(set->catalog, object);

	/* Past the limit, such files are just read again each time. */
	if (!object && set->without_probes++ >= MAX_FILES_WITHOUT_PROBES)
		return;
	file = memory_zeroed(1, sizeof(*file));
	file->identity = identity;
	file->object = object;
	file->enables_dispatch = enables_dispatch;
	file->mapped_inode = identity.inode;
	file->lease = object && !object->is_registered ? guard_open(object->fd) : -1;
	HASH_ADD(hh, set->files, identity, sizeof(identity), file);
	HASH_ADD(by_inode, set->files_by_inode, identity, INODE_KEY_SIZE, file);
	if (object)
		vector_push(&set->with_probes, file);
}

static bool is_being_written(struct file_set *set, int fd, uint64_t inode)
{
	for (size_t i = set->rewritten.count; i-- > 0;) {
		const struct rewritten_file *file = &set->rewritten.items[i];

		if (file->deadline < clock_now()) {
			vector_remove(&set->rewritten, i);
		} else if (file->inode == inode) {
			const int lease = guard_open(fd);

			if (lease >= 0)
				close(lease);
			return lease == -EAGAIN;
		}
	}
	return false;
}

static int load(struct file_set *set, int fd, const char *path, const char *root,
		const struct object **object, struct error *error)
{
	const struct load_request request = {
		fd, path, root, set->descriptions, set->warn, set->context, set->is_for_listing
	};
	const struct file_identity identity = identify(fd);
	const struct known_file *known;
	struct object *loaded = NULL;
	int result;

	HASH_FIND(hh, set->files, &identity, sizeof(identity), known);
	if (known) {
		*object = known->object;
		set->has_found_dispatch |= known->enables_dispatch;
		return 0;
	}
	*object = NULL;
	if (is_being_written(set, fd, identity.inode))
		return error_set(error, -EAGAIN, "%s is being overwritten; try again", path);
	if (set->with_probes.count < MAX_OBJECTS)
		result = catalog_load(set->catalog, &request, &loaded, error);
	else
		result = error_set(
			error, -E2BIG,
			"%s is not traced, as %d files with probes already are; attach afresh",
			path, MAX_OBJECTS);
	remember(set, identity, loaded, fd);
	*object = loaded;
	return result;
}

int file_set_load(struct file_set *set, int fd, const char *path, const char *root,
		  const struct object **object, struct error *error)
{
	const int result = load(set, fd, path, root, object, error);
	const size_t count = set->with_probes.count;

	if (!result && set->opened)
		set->opened(set->context, fd, path, root);
	if (set->with_probes.count > count)
		*object = set->with_probes.items[count]->object;
	return result;
}

int file_set_adopt(struct file_set *set, int fd, const char *path, struct object **object,
		   struct error *error)
{
	const struct file_identity identity = identify(fd);
	const struct object *loaded;
	struct known_file *known;
	const int result = load(set, fd, path, NULL, &loaded, error);

	*object = loaded ? set->catalog->objects.items[loaded->index] : NULL;
	if (result || loaded)
		return result;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_set(error, errno_code(),
				 "cannot keep %s open: %m; raise the limit with ulimit -n", path);
	HASH_FIND(hh, set->files, &identity, sizeof(identity), known);
	if (known) {
		HASH_DELETE(by_inode, set->files_by_inode, known);
		HASH_DEL(set->files, known);
		free(known);
	}
	*object = catalog_add_object(set->catalog, path, fd);
	remember(set, identity, *object, fd);
	return 0;
}

static int compare_mappings(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;

	return a->start != b->start ? compare_numbers(a->start, b->start)
				    : compare_numbers(a->inode, b->inode);
}

static int check_time(const struct file_set *set)
{
	return set->deadline && clock_now() > set->deadline ? helper_call_time_out() : 0;
}

static int load_mapping(struct file_set *set, pid_t thread, struct mapping *mapping,
			mapped_vector *found, struct error *error)
{
	const int fd = check_time(set) ?: process_open_mapping(thread, mapping);
	const struct object *object;
	char *root;
	int result;

	/*
	 * It was unmapped or split meanwhile, or is slow to open. If it is still there, the next
	 * scan sees it as new.
	 */
	if (fd == -ENOENT || fd == -ESRCH || fd == -ETIMEDOUT) {
		mapping->inode = 0;
		return 0;
	}
	if (fd == -ENOEXEC)
		return 0;
	if (untrusted_explain(fd, mapping->path, error))
		return fd;
	if (fd < 0)
		return error_set(error, fd,
				 "cannot open %s, which the process has mapped: %s; run as root",
				 mapping->path, strerror(-fd));
	root = string_format("/proc/%d/root", thread);
	result = file_set_load(set, fd, mapping->path, root, &object, error);
	vector_for_each(file, &set->with_probes) {
		if ((*file)->object == object)
			(*file)->mapped_inode = mapping->inode;
	}
	if (object)
		vector_push(found,
			    (struct mapped_object){ object, mapping->start - mapping->offset -
								    object->code_skew });
	free(root);
	close(fd);
	set->awaits_writer |= result == -EAGAIN;
	/* A file for another CPU is only a warning, so that an emulator itself can be traced. */
	if (result == -ENOTSUP)
		set->warn(set->context, error->text);
	/* Programs also map files that are not ELF as code, which is no failure. */
	return result == -ENOEXEC || result == -EAGAIN || result == -ENOTSUP ? 0 : result;
}

int file_set_scan(struct file_set *set, pid_t thread, mapping_vector *seen, mapped_vector *found,
		  struct error *error)
{
	mapping_vector now = { 0 };
	int failure = check_time(set) ?: process_read_mappings(thread, &now);

	set->awaits_writer = set->has_found_dispatch = false;
	if (failure == -EFBIG)
		error_describe(
			error,
			"/proc/%d/maps is longer than the limit of %d MiB, so files at higher addresses are not traced; map fewer files, or give them shorter paths",
			thread, (int)(MAX_MAPS_SIZE / MIB));
	else if (failure)
		return 0; /* a process that has just exited has nothing new to show */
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

bool file_set_knows(const struct file_set *set, uint64_t inode, int64_t size,
		    const struct object **object)
{
	const struct file_identity identity = { inode, size };
	const struct known_file *known;
	uint8_t key[INODE_KEY_SIZE];

	memcpy(key, &identity, sizeof(key));
	HASH_FIND(by_inode, set->files_by_inode, key, sizeof(key), known);
	*object = known ? known->object : NULL;
	return known;
}

const struct object *file_set_object_of(const struct file_set *set, const struct mapping *mapping)
{
	vector_for_each(file, &set->with_probes) {
		if (mapping->inode && mapping->inode == (*file)->mapped_inode)
			return (*file)->object;
	}
	return NULL;
}

static bool has_offset(const mapping_vector *pieces, uint64_t offset)
{
	vector_for_each(piece, pieces) {
		if (offset - piece->offset < piece->end - piece->start)
			return true;
	}
	return false;
}

const struct site *file_set_find_unmapped(const struct file_set *set,
					  const mapping_vector *mappings,
					  bool (*is_on)(void *context, const struct site *site),
					  void *context)
{
	const struct site *found = NULL;
	mapping_vector pieces = { 0 };

	vector_for_each(file, &set->with_probes) {
		const struct object *object = (*file)->object;

		pieces.count = 0;
		vector_for_each(mapping, mappings) {
			if (mapping->inode && mapping->inode == (*file)->mapped_inode)
				vector_push(&pieces, *mapping);
		}
		for (size_t i = 0; pieces.count && !found && i < object->sites.count; i++) {
			const struct site *site = object->sites.items[i];

			if (!has_offset(&pieces, site->offset) && is_on(context, site))
				found = site;
		}
	}
	vector_free(&pieces);
	return found;
}

static bool forget(struct file_set *set, size_t index, struct stale_object *stale)
{
	struct known_file *file = set->with_probes.items[index];

	*stale = (struct stale_object){ file->object, file->lease };
	vector_remove(&set->with_probes, index);
	HASH_DELETE(by_inode, set->files_by_inode, file);
	HASH_DEL(set->files, file);
	free(file);
	return true;
}

bool file_set_take_changed(struct file_set *set, struct stale_object *stale)
{
	for (size_t i = 0; i < set->with_probes.count; i++) {
		const struct known_file *file = set->with_probes.items[i];
		const struct file_identity now = identify(file->object->fd);
		const bool has_writer = guard_has_writer(file->lease);

		if (has_writer)
			vector_push(
				&set->rewritten,
				(struct rewritten_file){ now.inode, clock_now() + WRITER_TIMEOUT });
		if (has_writer || memcmp(&now, &file->identity, sizeof(now)) != 0)
			return forget(set, i, stale);
	}
	return false;
}

bool file_set_take_if(struct file_set *set,
		      bool (*matches)(void *context, const struct object *object, uint64_t inode),
		      void *context, struct stale_object *stale)
{
	for (size_t i = 0; i < set->with_probes.count; i++) {
		const struct known_file *file = set->with_probes.items[i];

		if (matches(context, file->object, file->mapped_inode))
			return forget(set, i, stale);
	}
	return false;
}

static void free_file(struct known_file *file)
{
	file_close(&file->lease);
	free(file);
}

void file_set_free(struct file_set *set)
{
	HASH_CLEAR(by_inode, set->files_by_inode);
	hash_release_all(set->files, free_file);
	vector_free(&set->with_probes);
	vector_free(&set->rewritten);
}
