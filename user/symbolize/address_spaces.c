#include "symbolize/address_spaces.h"

#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"

#define MAX_OPEN_FILES 4096
/* Kept though nobody maps them, since the same programs tend to be run again. */
#define MAX_IDLE_FILES 64
/* Reading a process's mappings for an unknown address may take this share of the time. */
#define READ_COST_FACTOR 50

struct region {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	struct mapped_file *file; /* may be NULL */
	uint64_t first_seen;
	uint64_t until;
};

typedef VECTOR(struct region) region_vector;

struct space {
	pid_t pid;
	region_vector mapped;   /* by address */
	region_vector unmapped; /* the oldest first */
	uint64_t next_read;
	UT_hash_handle hh;
};

struct file_version file_version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_version){ status.st_dev,
				      status.st_ino,
				      status.st_size,
				      { status.st_mtim.tv_sec, status.st_mtim.tv_nsec } };
}

struct mapped_file *address_spaces_add_file(struct address_spaces *spaces, int fd, const char *path,
					    const char *root)
{
	const struct file_version version = file_version_of(fd);
	struct mapped_file *file;
	struct code_file *code;

	HASH_FIND(hh, spaces->files, &version, sizeof(version), file);
	if (file || HASH_COUNT(spaces->files) >= MAX_OPEN_FILES)
		return file;
	code = code_file_open(fd, path, root);
	if (!code)
		return NULL;
	file = memory_copy(&(struct mapped_file){ version, code }, sizeof(*file));
	HASH_ADD(hh, spaces->files, version, sizeof(version), file);
	return file;
}

static struct space *find_or_add_space(struct address_spaces *spaces, pid_t pid)
{
	struct space *space;

	HASH_FIND_INT(spaces->processes, &pid, space);
	if (!space) {
		space = memory_copy(&(struct space){ pid }, sizeof(*space));
		HASH_ADD_INT(spaces->processes, pid, space);
	}
	return space;
}

static int compare_address(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct region *region = item;

	return address < region->start ? -1 : address >= region->end;
}

static struct region *find_region(const region_vector *regions, uint64_t address)
{
	return regions->count ? bsearch(&address, regions->items, regions->count,
					sizeof(struct region), compare_address)
			      : NULL;
}

static void add_region(region_vector *regions, struct region region)
{
	if (region.file)
		region.file->users++;
	vector_push(regions, region);
}

static bool is_same_mapping(const struct region *a, const struct region *b)
{
	return b && a->start == b->start && a->end == b->end && a->offset == b->offset &&
	       a->inode == b->inode;
}

static struct mapped_file *open_mapping(struct address_spaces *spaces, pid_t thread,
					const struct mapping *mapping)
{
	const int fd = process_open_mapping(thread, mapping);
	struct mapped_file *file;
	char *root;

	if (fd < 0)
		return NULL;
	root = string_format("/proc/%d/root", thread);
	file = address_spaces_add_file(spaces, fd, mapping->path, root);
	free(root);
	close(fd);
	return file;
}

void address_spaces_update(struct address_spaces *spaces, pid_t pid, pid_t thread,
			   const mapping_vector *mappings)
{
	struct space *space = find_or_add_space(spaces, pid);
	const uint64_t now = clock_now();
	region_vector mapped = { 0 };

	/* A process that is exiting shows none. */
	if (!mappings->count)
		return;
	vector_for_each(mapping, mappings) {
		struct region region = { mapping->start, mapping->end, mapping->offset,
					 mapping->inode, .first_seen = now };
		const struct region *known = find_region(&space->mapped, region.start);

		if (is_same_mapping(&region, known)) {
			vector_push(&mapped, *known);
			continue;
		}
		region.file = mapping->path ? open_mapping(spaces, thread, mapping) : NULL;
		add_region(&mapped, region);
	}
	vector_for_each(old, &space->mapped) {
		old->until = now;
		if (!is_same_mapping(old, find_region(&mapped, old->start)))
			vector_push(&space->unmapped, *old);
	}
	vector_free(&space->mapped);
	space->mapped = mapped;
}

void address_spaces_read(struct address_spaces *spaces, pid_t pid)
{
	const pid_t thread = process_live_thread(pid);
	mapping_vector mappings = { 0 };

	if (thread && process_read_mappings(thread, &mappings) == 0)
		address_spaces_update(spaces, pid, thread, &mappings);
	mappings_free(&mappings);
}

/* What was first seen after `time` is the new program's, as news of an exec can come late. */
void address_spaces_replace(struct address_spaces *spaces, pid_t pid, pid_t parent, uint64_t time)
{
	struct space *space = find_or_add_space(spaces, pid);
	size_t kept = 0;

	vector_for_each(region, &space->unmapped) {
		if (region->first_seen < time && region->until > time)
			region->until = time;
	}
	vector_for_each(region, &space->mapped) {
		region->until = time;
		if (region->first_seen < time)
			vector_push(&space->unmapped, *region);
		else
			space->mapped.items[kept++] = *region;
	}
	space->mapped.count = kept;
	space->next_read = 0;
	if (parent && parent != pid && !kept) {
		const struct space *original = find_or_add_space(spaces, parent);

		vector_for_each(region, &original->mapped)
			add_region(&space->mapped, *region);
	}
}

static const struct region *find_at(const struct space *space, uint64_t time, uint64_t address)
{
	vector_for_each(region, &space->unmapped) {
		if (region->until > time && compare_address(&address, region) == 0)
			return region;
	}
	return find_region(&space->mapped, address);
}

struct mapped_file *address_spaces_find(struct address_spaces *spaces, pid_t pid, uint64_t time,
					uint64_t address, uint64_t *offset)
{
	struct space *space = find_or_add_space(spaces, pid);
	const struct region *region = find_at(space, time, address);
	const uint64_t start = region ? 0 : clock_now();

	if (!region && start >= space->next_read) {
		address_spaces_read(spaces, pid);
		space->next_read = start + (clock_now() - start) * READ_COST_FACTOR;
		region = find_at(space, time, address);
	}
	if (!region)
		return NULL;
	*offset = address - region->start + region->offset;
	return region->file;
}

static void free_place(struct known_place *place)
{
	vector_free(&place->frames);
	free(place->unwinding);
	free(place);
}

void address_spaces_forget_places(struct address_spaces *spaces)
{
	for (struct mapped_file *file = spaces->files; file; file = file->hh.next)
		hash_release_all(file->places, free_place);
	spaces->place_count = 0;
}

static void free_file(struct mapped_file *file)
{
	hash_release_all(file->places, free_place);
	code_file_close(file->code);
	free(file);
}

static void free_space(struct space *space)
{
	vector_free(&space->mapped);
	vector_free(&space->unmapped);
	free(space);
}

static void close_idle_files(struct address_spaces *spaces)
{
	struct mapped_file *file, *next;
	size_t idle = 0;

	HASH_ITER(hh, spaces->files, file, next)
		idle += !file->users;
	HASH_ITER(hh, spaces->files, file, next) {
		if (file->users || idle <= MAX_IDLE_FILES)
			continue;
		idle--;
		HASH_DEL(spaces->files, file); // NOLINT(clang-analyzer-unix.Malloc)
		free_file(file);
	}
}

void address_spaces_forget(struct address_spaces *spaces, uint64_t time)
{
	struct space *space, *next;

	HASH_ITER(hh, spaces->processes, space, next) {
		size_t kept = 0;

		vector_for_each(region, &space->unmapped) {
			if (region->until >= time)
				space->unmapped.items[kept++] = *region;
			else if (region->file)
				region->file->users--;
		}
		space->unmapped.count = kept;
		if (!kept && !space->mapped.count) {
			HASH_DEL(spaces->processes, space); // NOLINT(clang-analyzer-unix.Malloc)
			free_space(space);
		}
	}
	close_idle_files(spaces);
}

void address_spaces_free(struct address_spaces *spaces)
{
	hash_release_all(spaces->processes, free_space);
	hash_release_all(spaces->files, free_file);
}
