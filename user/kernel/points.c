#include "kernel/points.h"

/* The 10-byte nop follows the 1-byte one, whose address the note has. */
static uint64_t probed_offset(const struct features *features, const struct site *site)
{
	return site->offset + (features->long_nop && site->has_long_nop);
}

/* The first site in the object that has a semaphore, and is of the probe that `site` needs. */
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

/*
 * Whether that site's semaphore is the one raised from the entry point. The kernel allows one
 * semaphore for an address, so the choice must not depend on what is selected at the moment.
 */
static bool uses_entry_point(const struct site *needed)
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
		vector_push(points, (struct probe_point){ uses_entry_point(needed)
								  ? site->object->entry_offset
								  : probed_offset(features, needed),
							  needed->semaphore_offset, COOKIE_NONE });
}

void points_add_site(point_vector *points, const struct features *features, const struct site *site,
		     uint32_t cookie)
{
	vector_push(points, (struct probe_point){ probed_offset(features, site),
						  site->semaphore_offset, cookie });
	if (site->tracepoint->needs)
		add_needed(points, features, site);
}
