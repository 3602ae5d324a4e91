/*
 * Semaphores in a page of the file that is mapped twice, as lld and mold lay it out.
 *
 * The kernel counts a probe in the first writable copy of the page. For a file that is mapped with
 * its probes attached, that is the RELRO segment's. By the time it counts down, the loader has
 * protected that copy, so it takes the real one. Writing the missing count there puts both right.
 */

#include "base/file.h"
#include "capture/followed.h"
#include "elf/reading.h"

enum placement {
	PLACEMENT_ABSENT,  /* not mapped yet, or no longer */
	PLACEMENT_DOUBLED, /* the kernel would take the other copy */
	PLACEMENT_SINGLE,
};

const struct site *object_doubled_site(const struct object *object)
{
	vector_for_each(site, &object->sites) {
		if ((*site)->doubled_semaphore)
			return *site;
	}
	return NULL;
}

bool semaphores_are_in_doubt(const struct follower *follower, const struct object *object)
{
	if (!object_doubled_site(object))
		return false;
	vector_for_each(site, &object->sites) {
		if (((*site)->doubled_semaphore || (*site)->tracepoint->needs) &&
		    emit(follower, is_on, *site))
			return true;
	}
	return false;
}

/* 0 if the mapping does not hold it. */
static uint64_t address_in(const struct mapping *mapping, uint64_t offset)
{
	return offset - mapping->offset < mapping->end - mapping->start
		       ? mapping->start + (offset - mapping->offset)
		       : 0;
}

/* They are all in one page, so any of them tells. */
static enum placement find_placement(pid_t thread, const struct mapped_object *mapped)
{
	const struct site *site = object_doubled_site(mapped->object);
	enum placement placement = PLACEMENT_ABSENT;
	mapping_vector all = { 0 };

	process_read_mappings_with(thread, 'w', &all);
	vector_for_each(own, &all) {
		if (address_in(own, site->semaphore_offset) !=
			    mapped->bias + site->doubled_semaphore ||
		    !process_maps_file(thread, own, mapped->object->fd))
			continue;
		placement = PLACEMENT_SINGLE;
		for (const struct mapping *earlier = all.items; earlier < own; earlier++) {
			if (earlier->inode == own->inode &&
			    address_in(earlier, site->semaphore_offset))
				placement = PLACEMENT_DOUBLED;
		}
	}
	mappings_free(&all);
	return placement;
}

bool semaphores_are_settled(pid_t thread, const struct mapped_object *mapped)
{
	return !object_doubled_site(mapped->object) ||
	       find_placement(thread, mapped) == PLACEMENT_SINGLE;
}

/* The kernel patches, and counts, each copy of the code's page, and these linkers make several. */
static void add_patched_copies(point_vector *counted, pid_t thread, const mapping_vector *all,
			       const struct mapped_object *mapped, const struct probe_point *point)
{
	const uint64_t code = mapped->bias + mapped->object->code_skew + point->offset;
	uint8_t in_file, in_memory;
	uint64_t inode = 0;

	if (read_without_lock(mapped->object->fd, &in_file, 1, (off_t)point->offset) != 1)
		return;
	vector_for_each(mapping, all)
		inode = address_in(mapping, point->offset) == code ? mapping->inode : inode;
	vector_for_each(mapping, all) {
		const uint64_t copy =
			mapping->inode == inode ? address_in(mapping, point->offset) : 0;

		if (copy && process_read_memory(thread, copy, &in_memory, 1) && in_memory &&
		    in_memory != in_file)
			vector_push(counted, *point);
	}
}

static int compare_points(const void *left, const void *right)
{
	const struct probe_point *a = left, *b = right;

	return a->semaphore_offset != b->semaphore_offset
		       ? compare_numbers(a->semaphore_offset, b->semaphore_offset)
		       : compare_numbers(a->offset, b->offset);
}

/* Our points, each as often as the kernel will count it down. */
static point_vector counted_points(const struct follower *follower, pid_t thread,
				   const struct mapped_object *mapped)
{
	point_vector wanted = { 0 }, counted = { 0 };
	mapping_vector all = { 0 };

	vector_for_each(site, &mapped->object->sites) {
		if (emit(follower, is_on, *site))
			points_add_site(&wanted, follower->options.features, *site, 0);
	}
	vector_sort(&wanted, compare_points);
	if (wanted.count)
		process_read_mappings_with(thread, 'r', &all);
	vector_for_each(point, &wanted) {
		if (point->semaphore_offset &&
		    (point == wanted.items || compare_points(point, point - 1)))
			add_patched_copies(&counted, thread, &all, mapped, point);
	}
	mappings_free(&all);
	vector_free(&wanted);
	return counted;
}

/*
 * Raises them through `memory`, unless that is negative. Returns a site that is still at 0, or
 * NULL.
 */
static const struct site *check_counts(const struct follower *follower, pid_t thread,
				       const struct mapped_object *mapped, int memory)
{
	point_vector counted = counted_points(follower, thread, mapped);
	const struct site *low = NULL;

	vector_for_each(site, &mapped->object->sites) {
		const uint64_t address = mapped->bias + (*site)->doubled_semaphore;
		uint16_t wanted = 0, count;

		vector_for_each(point, &counted)
			wanted += point->semaphore_offset == (*site)->semaphore_offset;
		if ((*site)->doubled_semaphore && wanted &&
		    process_read_memory(thread, address, &count, sizeof(count)) && count < wanted &&
		    (memory < 0 || !process_write_count(thread, memory, address, wanted)) && !count)
			low = *site;
	}
	vector_free(&counted);
	return low;
}

void semaphores_expect(struct followed_process *process, const struct mapped_object *mapped,
		       uint64_t since)
{
	if (!object_doubled_site(mapped->object))
		return;
	vector_for_each(known, &process->doubted) {
		if (known->mapped.object == mapped->object && known->mapped.bias == mapped->bias)
			return;
	}
	vector_push(&process->doubted, (struct doubted_object){ *mapped, since });
}

static void report_silence(const struct follower *follower, const struct followed_process *process,
			   const struct doubted_object *doubted, const struct site *site)
{
	char *text = string_format(
		"%s may stay silent in process %d, as its semaphore shares a page of %s with the RELRO segment; use `tracenote run`, attach once the file is loaded, or link it with -z separate-loadable-segments",
		site->tracepoint->full_name, process->pid, site->object->path);

	emit(follower, warn, text);
	emit(follower, gap, process->pid, doubted->since,
	     "a file's semaphores could not be raised, so its guarded probes are silent from here on");
	free(text);
}

/* Returns whether the doubt is over. */
static bool settle(const struct follower *follower, const struct followed_process *process,
		   pid_t thread, const struct doubted_object *doubted, enum patience patience)
{
	const struct mapped_object *mapped = &doubted->mapped;
	/* Before the look, or an exec in between could aim the write at a set-user-id program. */
	int memory = process_open_memory(thread);
	const enum placement placement = find_placement(thread, mapped);
	/* A library in a process that is running could be unmapped, and its address used again. */
	const bool may_write = placement == PLACEMENT_SINGLE &&
			       (patience == PATIENCE_HELD || !mapped->object->is_library);
	const struct site *silent = check_counts(follower, thread, mapped, -1);
	const struct site *still_silent =
		may_write ? check_counts(follower, thread, mapped, memory) : silent;

	file_close(&memory);
	if (silent && placement != PLACEMENT_SINGLE && patience != PATIENCE_OVER)
		return false;
	if (still_silent)
		report_silence(follower, process, doubted, still_silent);
	else if (silent && patience != PATIENCE_HELD)
		emit(follower, gap, process->pid, doubted->since,
		     "a file's semaphores were raised late");
	return true;
}

void semaphores_settle(const struct follower *follower, struct followed_process *process,
		       enum patience patience)
{
	const pid_t thread = process->doubted.count ? process_live_thread(process->pid) : 0;

	for (size_t i = process->doubted.count; thread && i-- > 0;) {
		if (settle(follower, process, thread, &process->doubted.items[i], patience))
			vector_remove(&process->doubted, i);
	}
}

void semaphores_abandon(const struct follower *follower, struct followed_process *process)
{
	vector_for_each(doubted, &process->doubted) {
		if (semaphores_are_in_doubt(follower, doubted->mapped.object))
			emit(follower, gap, process->pid, doubted->since,
			     "a file was gone before its semaphores could be raised");
	}
	vector_free(&process->doubted);
}
