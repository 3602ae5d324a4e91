#include "lane/lane.h"

#include "os/file.h"

bool lane_module_is_from(const struct lane_module *module, const struct object *object)
{
	return object->lane.hash == module->hash && object->lane.sites.count == module->site_count;
}

bool lane_has_room_for(const struct lane *lane, const struct lane_module *module)
{
	return module->first_number && module->site_count &&
	       (uint64_t)module->first_number + module->site_count <=
		       lane->reader.layout.site_limit;
}

void lane_number_sites(struct lane *lane, uint32_t first, const struct object *object)
{
	vector_reach(&lane->sites, first + object->lane.sites.count - 1);
	for (size_t i = 0; i < object->lane.sites.count; i++) {
		struct numbered_site *numbered = &lane->sites.items[first + i];
		const struct site *site = object->lane.sites.items[i];

		if (site == numbered->site)
			continue;
		/* `destinations` mirrors the lane's memory, so it stays. The rest was the old
		 * site's. */
		*numbered = (struct numbered_site){ site, .destinations = numbered->destinations };
		if (site)
			numbered->packing = packing_for_site(site);
	}
}

bool lane_set_destinations(struct lane *lane, uint32_t number, uint8_t destinations,
			   struct hit_counts *counts)
{
	struct numbered_site *numbered = &lane->sites.items[number];
	const bool has_changed = numbered->destinations != destinations;

	if (destinations && !numbered->counts)
		numbered->counts = hit_counts_find(counts, numbered->site->tracepoint)
					   ?: hit_counts_add(counts, numbered->site->tracepoint);
	numbered->destinations = destinations;
	numbered->allowed |= destinations & TO_ANY;
	if (destinations & TO_ANY_RECORD)
		numbered->last_recorded = destinations & TO_ANY;
	return has_changed;
}

bool lane_is_done(const struct lane *lane)
{
	return lane->is_closed && lane_reader_is_empty(&lane->reader);
}

void lane_close(struct lane *lane)
{
	lane_reader_close(&lane->reader);
	vector_free(&lane->sites);
	free(lane->tids);
	file_close(&lane->file.fd);
}
