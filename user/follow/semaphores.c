/*
 * Semaphores in a page of the file that is mapped twice, as lld and mold lay it out.
 *
 * The kernel counts a probe in the first writable copy of the page. For a file that is mapped with
 * its probes attached, that is the RELRO segment's. By the time it counts down, the loader has
 * protected that copy, so it takes the real one. Writing the missing count there puts both right.
 *
 * A page of code can be mapped twice too. The kernel patches both copies, counts once for the two
 * when the semaphore's page arrives, and later counts down for each. It will not go below 0, and
 * leaves the breakpoint in instead. No hit is missed, but the same write is needed.
 */

#include "elf/reading.h"
#include "follow/followed.h"
#include "os/file.h"

enum placement {
	PLACEMENT_ABSENT,  /* not mapped yet, or no longer */
	PLACEMENT_DOUBLED, /* the kernel would take the other copy */
	PLACEMENT_SINGLE,
};

const struct site *object_doubled_site(const struct object *object)
{
	vector_for_each(site, &object->sites) {
		if ((*site)->has_doubled_semaphore)
			return *site;
	}
	return NULL;
}

/* A site whose semaphore the kernel may leave too low, or NULL. A doubled one comes first. */
static const struct site *find_miscounted_site(const struct object *object)
{
	const struct site *found = object_doubled_site(object);

	for (size_t i = 0; !found && i < object->sites.count; i++)
		found = object->sites.items[i]->has_doubled_code ? object->sites.items[i] : NULL;
	return found;
}

bool semaphores_are_in_doubt(const struct follower *follower, const struct object *object)
{
	if (!object_doubled_site(object))
		return false;
	vector_for_each(site, &object->sites) {
		if (((*site)->has_doubled_semaphore || (*site)->tracepoint->needs) &&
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

/* The doubled ones are all in one page, so any of them tells. Sets `data` to where that lies. */
static enum placement find_placement(pid_t thread, const struct mapped_object *mapped,
				     struct mapping *data)
{
	const struct site *site = find_miscounted_site(mapped->object);
	enum placement placement = PLACEMENT_ABSENT;
	mapping_vector all = { 0 };

	process_read_mappings_with(thread, 'w', &all);
	vector_for_each(own, &all) {
		if (address_in(own, site->semaphore_offset) !=
			    mapped->bias + site->semaphore_address ||
		    !process_maps_file(thread, own, mapped->object->fd))
			continue;
		placement = PLACEMENT_SINGLE;
		*data = (struct mapping){ .start = own->start,
					  .end = own->end,
					  .offset = own->offset };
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
	       find_placement(thread, mapped, &(struct mapping){ 0 }) == PLACEMENT_SINGLE;
}

/* The kernel patches, and counts, each copy of the code's page, and these linkers make several. */
static uint16_t count_patched_copies(pid_t thread, const mapping_vector *all,
				     const struct mapped_object *mapped,
				     const struct probe_point *point)
{
	const uint64_t code = mapped->bias + mapped->object->code_skew + point->offset;
	uint8_t in_file, in_memory;
	uint16_t copies = 0;
	uint64_t inode = 0;

	if (read_without_lock(mapped->object->fd, &in_file, 1, (off_t)point->offset) != 1)
		return 0;
	vector_for_each(mapping, all)
		inode = address_in(mapping, point->offset) == code ? mapping->inode : inode;
	vector_for_each(mapping, all) {
		const uint64_t copy =
			mapping->inode == inode ? address_in(mapping, point->offset) : 0;

		if (copy && process_read_memory(thread, copy, &in_memory, 1) && in_memory &&
		    in_memory != in_file)
			copies++;
	}
	return copies;
}

static int compare_points(const void *left, const void *right)
{
	const struct probe_point *a = left, *b = right;

	return a->semaphore_offset != b->semaphore_offset
		       ? compare_numbers(a->semaphore_offset, b->semaphore_offset)
		       : compare_numbers(a->offset, b->offset);
}

static point_vector wanted_points(const struct follower *follower, const struct object *object)
{
	point_vector wanted = { 0 };

	vector_for_each(site, &object->sites) {
		if (emit(follower, is_on, *site))
			points_add_site(&wanted, follower->options.features, *site, 0);
	}
	vector_sort(&wanted, compare_points);
	return wanted;
}

/* A look at one object in one process. */
struct count_check {
	pid_t thread;
	const struct mapped_object *mapped;
	point_vector wanted;
	mapping_vector all;
	struct mapping data; /* known to be the file's, so the only place that is written to */
};

/* How often the kernel will count the site's semaphore down for our points. */
static uint16_t count_owed(const struct count_check *check, const struct site *site)
{
	uint16_t owed = 0;

	vector_for_each(point, &check->wanted) {
		if (point->semaphore_offset == site->semaphore_offset &&
		    (point == check->wanted.items || compare_points(point, point - 1)))
			owed += count_patched_copies(check->thread, &check->all, check->mapped,
						     point);
	}
	return owed;
}

struct shortfall {
	bool is_low;
	const struct site *silent; /* a doubled semaphore's, which is at 0 */
};

/* Raises them through `memory`, unless that is negative. Returns what is still missing. */
static struct shortfall check_counts(const struct count_check *check, int memory)
{
	struct shortfall shortfall = { 0 };
	uint64_t last = 0;

	vector_for_each(each, &check->mapped->object->sites) {
		const struct site *site = *each;
		const uint64_t address = check->mapped->bias + site->semaphore_address;
		uint16_t owed, count;

		if ((!site->has_doubled_semaphore && !site->has_doubled_code) || address == last)
			continue;
		last = address;
		owed = count_owed(check, site);
		if (!owed || !process_read_memory(check->thread, address, &count, sizeof(count)) ||
		    count >= owed)
			continue;
		if (memory >= 0 && address_in(&check->data, site->semaphore_offset) == address &&
		    process_write_count(check->thread, memory, address, owed))
			continue;
		shortfall.is_low = true;
		if (!count && site->has_doubled_semaphore)
			shortfall.silent = site;
	}
	return shortfall;
}

void semaphores_expect(struct followed_process *process, const struct mapped_object *mapped,
		       uint64_t since)
{
	if (!find_miscounted_site(mapped->object))
		return;
	vector_for_each(known, &process->doubted) {
		if (known->mapped.object == mapped->object && known->mapped.bias == mapped->bias)
			return;
	}
	vector_push(&process->doubted, (struct doubted_object){ *mapped, since });
}

/* Of the sites that share its semaphore, one that was asked for. */
static const struct site *find_selected_site(const struct follower *follower,
					     const struct site *site)
{
	vector_for_each(other, &site->object->sites) {
		if ((*other)->semaphore_offset == site->semaphore_offset &&
		    emit(follower, is_on, *other))
			return *other;
	}
	return site;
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
	struct count_check check = { thread, mapped, wanted_points(follower, mapped->object) };
	/* Before the look, or an exec in between could aim the write at a set-user-id program. */
	int memory = process_open_memory(thread);
	const enum placement placement = find_placement(thread, mapped, &check.data);
	/* A library in a process that is running could be unmapped, and its address used again. */
	const bool may_write = placement == PLACEMENT_SINGLE &&
			       (patience == PATIENCE_HELD || !mapped->object->is_library);
	struct shortfall before, after;

	if (check.wanted.count)
		process_read_mappings_with(thread, 'p', &check.all);
	before = check_counts(&check, -1);
	after = may_write && before.is_low ? check_counts(&check, memory) : before;
	file_close(&memory);
	mappings_free(&check.all);
	vector_free(&check.wanted);
	if (before.is_low && placement != PLACEMENT_SINGLE && patience != PATIENCE_OVER)
		return false;
	if (after.silent)
		report_silence(follower, process, doubted,
			       find_selected_site(follower, after.silent));
	else if (before.silent && patience != PATIENCE_HELD)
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
