#include "follow/semaphores.h"

#include "elf/reading.h"
#include "kernel/attach.h"
#include "os/file.h"

/* How the page with the semaphores is mapped. */
enum placement {
	PLACEMENT_ABSENT,  /* not mapped yet, or no longer */
	PLACEMENT_DOUBLED, /* the kernel would count in the other copy */
	PLACEMENT_SINGLE,
};

static const struct site *find_doubled_site(const struct object *object)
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
	const struct site *found = find_doubled_site(object);

	for (size_t i = 0; !found && i < object->sites.count; i++)
		found = object->sites.items[i]->has_doubled_code ? object->sites.items[i] : NULL;
	return found;
}

bool semaphores_are_at_risk(const struct follower_options *options, const struct object *object)
{
	if (!find_doubled_site(object))
		return false;
	vector_for_each(site, &object->sites) {
		if (((*site)->has_doubled_semaphore || (*site)->tracepoint->needs) &&
		    follower_emit(options, is_on, *site))
			return true;
	}
	return false;
}

/* The address of a file offset, or 0 if the mapping does not cover it. */
static uint64_t address_in(const struct mapping *mapping, uint64_t offset)
{
	return offset - mapping->offset < mapping->end - mapping->start
		       ? mapping->start + (offset - mapping->offset)
		       : 0;
}

/*
 * All doubled semaphores share one page, so one site stands for them. Sets `data` to the mapping
 * that has the real copy.
 */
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

bool semaphores_are_safe_to_attach(pid_t thread, const struct mapped_object *mapped)
{
	return !find_doubled_site(mapped->object) ||
	       find_placement(thread, mapped, &(struct mapping){ 0 }) == PLACEMENT_SINGLE;
}

/* How many mapped copies of the probed instruction differ from the file. */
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

static point_vector wanted_points(const struct follower_options *options,
				  const struct object *object)
{
	point_vector wanted = { 0 };

	vector_for_each(site, &object->sites) {
		if (follower_emit(options, is_on, *site))
			points_add_site(&wanted, options->features, *site, 0);
	}
	vector_sort(&wanted, compare_points);
	return wanted;
}

/* What is needed to check the semaphores of one object in one process. */
struct count_check {
	pid_t thread;
	const struct mapped_object *mapped;
	point_vector wanted;
	mapping_vector all;
	struct mapping data; /* known to be the file's, so the only place that is written to */
};

/* The right value of the site's semaphore: how often the kernel will lower it on detach. */
static uint16_t count_expected(const struct count_check *check, const struct site *site)
{
	uint16_t expected = 0;

	vector_for_each(point, &check->wanted) {
		if (point->semaphore_offset == site->semaphore_offset &&
		    (point == check->wanted.items || compare_points(point, point - 1)))
			expected += count_patched_copies(check->thread, &check->all, check->mapped,
							 point);
	}
	return expected;
}

struct shortfall {
	bool is_low;
	const struct site *silent; /* a site whose doubled semaphore is at 0 */
};

/* Raises low semaphores through `memory`, unless that is negative. Returns what is still low. */
static struct shortfall check_counts(const struct count_check *check, int memory)
{
	struct shortfall shortfall = { 0 };
	uint64_t last = 0;

	vector_for_each(each, &check->mapped->object->sites) {
		const struct site *site = *each;
		const uint64_t address = check->mapped->bias + site->semaphore_address;
		uint16_t expected, count;

		if ((!site->has_doubled_semaphore && !site->has_doubled_code) || address == last)
			continue;
		last = address;
		expected = count_expected(check, site);
		if (!expected ||
		    !process_read_memory(check->thread, address, &count, sizeof(count)) ||
		    count >= expected)
			continue;
		if (memory >= 0 && address_in(&check->data, site->semaphore_offset) == address &&
		    process_write_count(check->thread, memory, address, expected))
			continue;
		shortfall.is_low = true;
		if (!count && site->has_doubled_semaphore)
			shortfall.silent = site;
	}
	return shortfall;
}

void semaphores_add(struct semaphore_repairs *repairs, const struct mapped_object *mapped,
		    uint64_t since)
{
	if (!find_miscounted_site(mapped->object))
		return;
	vector_for_each(known, &repairs->pending) {
		if (known->mapped.object == mapped->object && known->mapped.bias == mapped->bias)
			return;
	}
	vector_push(&repairs->pending, (struct pending_repair){ *mapped, since });
}

/* A selected site that shares the semaphore, to name in the warning. */
static const struct site *find_selected_site(const struct follower_options *options,
					     const struct site *site)
{
	vector_for_each(other, &site->object->sites) {
		if ((*other)->semaphore_offset == site->semaphore_offset &&
		    follower_emit(options, is_on, *other))
			return *other;
	}
	return site;
}

static void report_silence(const struct semaphore_repairs *repairs,
			   const struct pending_repair *pending, const struct site *site)
{
	char *text = string_format(
		"%s may stay silent in process %d, as its semaphore shares a page of %s with the RELRO segment; use `tracenote run`, attach once the file is loaded, or link it with -z separate-loadable-segments",
		site->tracepoint->full_name, repairs->pid, site->object->path);

	follower_emit(repairs->options, warn, text);
	follower_emit(
		repairs->options, gap, repairs->pid, pending->since,
		"a file's semaphores could not be raised, so its guarded probes are silent from here on");
	free(text);
}

/* Returns false if the object must stay pending. */
static bool repair_object(const struct semaphore_repairs *repairs, pid_t thread,
			  const struct pending_repair *pending, enum repair_mode mode)
{
	const struct mapped_object *mapped = &pending->mapped;
	struct count_check check = { thread, mapped,
				     wanted_points(repairs->options, mapped->object) };
	/*
	 * Opened before the mappings are read. Otherwise an exec in between could aim the write at
	 * a set-user-id program.
	 */
	int memory = process_open_memory(thread);
	const enum placement placement = find_placement(thread, mapped, &check.data);
	/* A library in a process that is running could be unmapped, and its address used again. */
	const bool may_write = placement == PLACEMENT_SINGLE &&
			       (mode == REPAIR_STOPPED || !mapped->object->is_library);
	struct shortfall before, after;

	if (check.wanted.count)
		process_read_mappings_with(thread, 'p', &check.all);
	before = check_counts(&check, -1);
	after = may_write && before.is_low ? check_counts(&check, memory) : before;
	file_close(&memory);
	mappings_free(&check.all);
	vector_free(&check.wanted);
	if (before.is_low && placement != PLACEMENT_SINGLE && mode != REPAIR_LAST_TRY)
		return false;
	if (after.silent)
		report_silence(repairs, pending,
			       find_selected_site(repairs->options, after.silent));
	else if (before.silent && mode != REPAIR_STOPPED)
		follower_emit(repairs->options, gap, repairs->pid, pending->since,
			      "a file's semaphores were raised late");
	return true;
}

void semaphores_repair(struct semaphore_repairs *repairs, enum repair_mode mode)
{
	const pid_t thread = repairs->pending.count ? process_live_thread(repairs->pid) : 0;

	for (size_t i = repairs->pending.count; thread && i-- > 0;) {
		if (repair_object(repairs, thread, &repairs->pending.items[i], mode))
			vector_remove(&repairs->pending, i);
	}
}

void semaphores_abandon(struct semaphore_repairs *repairs)
{
	vector_for_each(pending, &repairs->pending) {
		if (semaphores_are_at_risk(repairs->options, pending->mapped.object))
			follower_emit(repairs->options, gap, repairs->pid, pending->since,
				      "a file was gone before its semaphores could be raised");
	}
	semaphores_free(repairs);
}

void semaphores_inherit(struct semaphore_repairs *child, const struct semaphore_repairs *parent)
{
	vector_for_each(pending, &parent->pending)
		vector_push(&child->pending, *pending);
}

void semaphores_free(struct semaphore_repairs *repairs)
{
	vector_free(&repairs->pending);
}
