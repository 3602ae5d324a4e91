#include "symbolize/address_spaces.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/file.h"
#include "symbolize/perf_map.h"

/*
 * Code made at run time is in no file, so its addresses stay unknown however often the mappings are
 * read. After such a read, the next waits this many times as long as it took.
 */
#define REREAD_PAUSE_FACTOR 50
#define VDSO_NAME "[vdso]"
/* Once the other processes' perf maps add up to this, one is not read further. */
#define MAX_PERF_MAPS_SIZE (256 * MIB)
/* What an open descriptor counts as, so that size_limit bounds those too. */
#define DESCRIPTOR_SIZE (64 * KIB)

/* One reading of a process's mappings. Forked children share it, as a server may have thousands. */
struct layout {
	size_t users;
	size_t size; /* in bytes, with its paths */
	bool has_sought_vdso;
	uint64_t vdso; /* its address */
	size_t count;
	struct region regions[]; /* by address */
};

struct period {
	struct layout *layout; /* NULL in `current`, if the mappings are unknown */
	uint64_t first_seen;
	uint64_t last_seen;
	uint64_t until;
};

struct address_space {
	pid_t pid;
	struct period current;
	VECTOR(struct period) past; /* the oldest first */
	unmapped_files unmapped;
	uint64_t next_read;
	struct perf_map perf_map;
	size_t size; /* as it has been counted */
	UT_hash_handle hh;
};

struct mapped_file *address_spaces_add_file(struct address_spaces *address_spaces, int fd,
					    const char *path, const char *root)
{
	return mapped_files_add(&address_spaces->files, &address_spaces->code_files, fd, path,
				root);
}

static int compare_address(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct region *region = item;

	return address < region->mapping.start ? -1 : address >= region->mapping.end;
}

static struct region *find_region(const struct layout *layout, uint64_t address)
{
	return layout ? bsearch(&address, layout->regions, layout->count, sizeof(struct region),
				compare_address)
		      : NULL;
}

static const struct region *find_same_region(const struct layout *layout,
					     const struct mapping *mapping)
{
	const struct region *region = find_region(layout, mapping->start);
	const struct mapping *known = region ? &region->mapping : NULL;

	return known && known->start == mapping->start && known->end == mapping->end &&
			       known->offset == mapping->offset && known->inode == mapping->inode
		       ? region
		       : NULL;
}

static bool is_unchanged(const struct layout *layout, const mapping_vector *mappings)
{
	vector_for_each(mapping, mappings) {
		if (!find_same_region(layout, mapping))
			return false;
	}
	return layout && layout->count == mappings->count;
}

static struct mapped_file *open_mapping(struct address_spaces *address_spaces, pid_t thread,
					const struct mapping *mapping)
{
	const int fd = mapping->path ? process_open_mapping(thread, mapping) : -1;
	struct mapped_file *file;
	char *root;

	if (fd < 0)
		return NULL;
	root = string_format("/proc/%d/root", thread);
	file = mapped_files_add(&address_spaces->files, &address_spaces->code_files, fd,
				mapping->path, root);
	free(root);
	close(fd);
	return file;
}

/* It opens only the files that `previous`, which may be NULL, does not have. */
static struct layout *new_layout(struct address_spaces *address_spaces, pid_t thread,
				 const mapping_vector *mappings, const struct layout *previous)
{
	const size_t size = sizeof(struct layout) + mappings->count * sizeof(struct region);
	struct layout *layout = memory_zeroed(1, size);

	*layout = (struct layout){ .users = 1, .size = size };
	vector_for_each(mapping, mappings) {
		const struct region *known = find_same_region(previous, mapping);
		struct region *region = &layout->regions[layout->count++];

		region->mapping = *mapping;
		region->mapping.path = string_copy(mapping->path);
		region->file = known ? known->file : open_mapping(address_spaces, thread, mapping);
		if (region->file)
			region->file->users++;
		layout->size += mapping->path ? strlen(mapping->path) + 1 : 0;
	}
	address_spaces->size += layout->size;
	return layout;
}

static void release_layout(struct address_spaces *address_spaces, struct layout *layout)
{
	if (!layout || --layout->users)
		return;
	for (size_t i = 0; i < layout->count; i++) {
		if (layout->regions[i].file)
			layout->regions[i].file->users--;
		free(layout->regions[i].mapping.path);
	}
	address_spaces->size -= layout->size;
	free(layout);
}

static struct address_space *find_or_add_space(struct address_spaces *address_spaces, pid_t pid)
{
	struct address_space *space;

	HASH_FIND_INT(address_spaces->processes, &pid, space);
	if (!space) {
		space = memory_copy(&(struct address_space){ pid }, sizeof(*space));
		HASH_ADD_INT(address_spaces->processes, pid, space);
	}
	return space;
}

static void remove_space(struct address_spaces *address_spaces, struct address_space *space)
{
	vector_for_each(period, &space->past)
		release_layout(address_spaces, period->layout);
	vector_free(&space->past);
	unmapped_files_free(&space->unmapped);
	release_layout(address_spaces, space->current.layout);
	HASH_DEL(address_spaces->processes, space); // NOLINT(clang-analyzer-unix.Malloc)
	address_spaces->perf_maps_size -= space->perf_map.length;
	perf_map_free(&space->perf_map);
	address_spaces->size -= space->size;
	free(space);
}

static void end_current_period(struct address_space *space, uint64_t time)
{
	space->current.until = time;
	if (space->current.layout)
		vector_push(&space->past, space->current);
	space->current = (struct period){ 0 };
}

/* Moves it to the end of the table, and drops others from the front to keep to the limit. */
static void mark_updated(struct address_spaces *address_spaces, struct address_space *space)
{
	address_spaces->size -= space->size;
	space->size = sizeof(*space) + (space->perf_map.folder ? DESCRIPTOR_SIZE : 0) +
		      space->unmapped.count * sizeof(struct unmapped_file);
	address_spaces->size += space->size;
	if (!address_spaces->size_limit)
		return;
	HASH_DEL(address_spaces->processes, space);
	HASH_ADD_INT(address_spaces->processes, pid, space);
	while (address_spaces->size > address_spaces->size_limit &&
	       address_spaces->processes != space)
		remove_space(address_spaces, address_spaces->processes);
}

static void warn_of_conflict(struct address_spaces *address_spaces, pid_t pid, const char *path)
{
	char *text;

	if (!path || !address_spaces->warn)
		return;
	text = string_format(
		"in process %d another file took the addresses of %s, so frames there may have the wrong file's names; have the program keep its libraries loaded, as with RTLD_NODELETE",
		pid, path);
	address_spaces->warn(address_spaces->warn_context, text);
	address_spaces->warn = NULL;
	free(text);
}

/* Compares the current period with `next`, which has just been made from `mappings`. */
static void note_unmapped(struct address_spaces *address_spaces, struct address_space *space,
			  const struct period *next, const mapping_vector *mappings)
{
	const struct period *last = &space->current;

	/* The lowest mapping is the executable's, so if that has gone, this is another program. */
	if (!last->layout || !find_same_region(next->layout, &last->layout->regions[0].mapping)) {
		unmapped_files_free(&space->unmapped);
		return;
	}
	for (size_t i = 0; i < last->layout->count; i++) {
		const struct region *region = &last->layout->regions[i];

		if (!find_same_region(next->layout, &region->mapping) &&
		    unmapped_files_add(&space->unmapped, &region->mapping, last->last_seen,
				       mappings, next->first_seen) &&
		    region->last_found > last->last_seen)
			warn_of_conflict(address_spaces, space->pid, region->mapping.path);
	}
}

void address_spaces_update(struct address_spaces *address_spaces, pid_t pid, pid_t thread,
			   const mapping_vector *mappings, uint64_t read_at)
{
	struct address_space *space;

	/* A process that is exiting shows none. */
	if (!mappings->count)
		return;
	space = find_or_add_space(address_spaces, pid);
	if (!is_unchanged(space->current.layout, mappings)) {
		const uint64_t now = clock_now();
		const struct period next = {
			new_layout(address_spaces, thread, mappings, space->current.layout), now
		};

		note_unmapped(address_spaces, space, &next, mappings);
		end_current_period(space, now);
		space->current = next;
		perf_map_note_process(&space->perf_map, pid);
	}
	space->current.last_seen = read_at;
	mark_updated(address_spaces, space);
}

void address_spaces_read(struct address_spaces *address_spaces, pid_t pid)
{
	const uint64_t start = clock_now();
	const pid_t thread = pid > 0 ? process_live_thread(pid) : 0;
	mapping_vector mappings = { 0 };

	if (thread && process_read_mappings(thread, &mappings) == 0)
		address_spaces_update(address_spaces, pid, thread, &mappings, start);
	mappings_free(&mappings);
}

/* The event can come late, so mappings that were first seen after `time` are the new program's. */
void address_spaces_replace(struct address_spaces *address_spaces, pid_t pid, pid_t parent,
			    uint64_t time)
{
	struct address_space *space = find_or_add_space(address_spaces, pid);

	vector_for_each(period, &space->past) {
		if (period->first_seen < time && period->until > time)
			period->until = time;
	}
	if (space->current.first_seen < time)
		end_current_period(space, time);
	space->next_read = 0;
	if (parent && parent != pid && !space->current.layout) {
		const struct address_space *forker = find_or_add_space(address_spaces, parent);

		address_spaces->perf_maps_size -= space->perf_map.length;
		perf_map_inherit(&space->perf_map, pid, &forker->perf_map, parent);
		space->current = forker->current;
		if (space->current.layout)
			space->current.layout->users++;
	}
	mark_updated(address_spaces, space);
}

static struct region *find_at(const struct address_space *space, uint64_t time, uint64_t address)
{
	vector_for_each(period, &space->past) {
		struct region *region =
			period->until > time ? find_region(period->layout, address) : NULL;

		if (region)
			return region;
	}
	return find_region(space->current.layout, address);
}

/* The kernel maps the same code into every process, so the tracer's own will do. */
static void open_vdso(struct address_spaces *address_spaces)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = header ? memfd_create(VDSO_NAME, MFD_CLOEXEC) : -1;

	if (fd < 0)
		return;
	address_spaces->vdso_size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	if (file_write_all(fd, header, address_spaces->vdso_size) == 0)
		address_spaces->vdso = address_spaces_add_file(address_spaces, fd, VDSO_NAME, NULL);
	if (address_spaces->vdso)
		address_spaces->vdso->users++;
	file_close(&fd);
}

static struct file_location find_in_vdso(struct address_spaces *address_spaces,
					 const struct address_space *space, uint64_t address)
{
	struct layout *layout = space->current.layout;

	if (!layout && space->past.count)
		layout = space->past.items[space->past.count - 1].layout;
	if (!address_spaces->vdso_size)
		open_vdso(address_spaces);
	if (layout && !layout->has_sought_vdso) {
		layout->has_sought_vdso = true;
		layout->vdso =
			process_auxiliary_value(process_live_thread(space->pid), AT_SYSINFO_EHDR);
	}
	if (!layout || !layout->vdso || address - layout->vdso >= address_spaces->vdso_size)
		return (struct file_location){ 0 };
	return (struct file_location){ VDSO_NAME, address_spaces->vdso, address - layout->vdso };
}

struct file_location address_spaces_find(struct address_spaces *address_spaces, pid_t pid,
					 uint64_t time, uint64_t address)
{
	struct address_space *space = find_or_add_space(address_spaces, pid);
	struct region *region = find_at(space, time, address);
	const uint64_t start = region ? 0 : clock_now();
	struct file_location found =
		region ? (struct file_location){ 0 } : find_in_vdso(address_spaces, space, address);

	if (found.path)
		return found;
	if (!region && start >= space->next_read) {
		address_spaces_read(address_spaces, pid);
		space->next_read = start + (clock_now() - start) * REREAD_PAUSE_FACTOR;
		region = find_at(space, time, address);
	}
	if (!region && !space->current.layout && address_spaces->find_unread_fork) {
		uint64_t forked = time;
		const pid_t parent =
			address_spaces->find_unread_fork(address_spaces->context, pid, &forked);

		if (parent)
			return address_spaces_find(address_spaces, parent, forked, address);
	}
	if (region) {
		found = (struct file_location){ region->mapping.path, region->file,
						address - region->mapping.start +
							region->mapping.offset };
		if (time != LATEST_MAPPINGS && time > region->last_found)
			region->last_found = time;
		warn_of_conflict(address_spaces, pid,
				 unmapped_files_find_conflict(&space->unmapped, &region->mapping,
							      time, address));
	}
	if (found.file)
		return found;
	address_spaces->perf_maps_size -= space->perf_map.length;
	found.generated =
		perf_map_find(&space->perf_map, pid,
			      address_spaces->perf_maps_size < MAX_PERF_MAPS_SIZE ? time : 0,
			      address, &found.offset);
	address_spaces->perf_maps_size += space->perf_map.length;
	return found;
}

const struct region *address_spaces_regions(const struct address_spaces *address_spaces, pid_t pid,
					    size_t *count)
{
	const struct address_space *space;

	HASH_FIND_INT(address_spaces->processes, &pid, space);
	*count = space && space->current.layout ? space->current.layout->count : 0;
	return *count ? space->current.layout->regions : NULL;
}

void address_spaces_forget(struct address_spaces *address_spaces, uint64_t time)
{
	struct address_space *space, *next;

	HASH_ITER(hh, address_spaces->processes, space, next) {
		size_t kept = 0;

		vector_for_each(period, &space->past) {
			if (period->until >= time)
				space->past.items[kept++] = *period;
			else
				release_layout(address_spaces, period->layout);
		}
		space->past.count = kept;
		if (!kept && !space->current.layout)
			remove_space(address_spaces, space);
	}
	mapped_files_close_idle(&address_spaces->files, clock_now());
}

void address_spaces_free(struct address_spaces *address_spaces)
{
	while (address_spaces->processes) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
		remove_space(address_spaces, address_spaces->processes);
	}
	mapped_files_free(&address_spaces->files);
	code_files_free(&address_spaces->code_files);
	name_table_free(&address_spaces->kernel_symbols);
}
