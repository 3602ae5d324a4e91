/* One lane that is being read: its file, and what each of its numbers for a site stands for. */
#pragma once

#include "capture/counts.h"
#include "capture/packing.h"
#include "lane/reader.h"
#include "os/clock.h"

struct numbered_site {
	const struct site *site; /* NULL if it is not known */
	struct tracepoint_counts *counts;
	struct packing packing;
	uint8_t destinations;  /* as the lane has them now */
	uint8_t last_recorded; /* the latest that needed a record */
	uint8_t allowed;       /* all that it has had */
};

struct lane {
	struct lane_file file;
	pid_t pid;
	struct lane_reader reader;
	VECTOR(struct numbered_site) sites;
	unsigned int destinations; /* of all its sites */
	unsigned int cpu_count;    /* counts in any later row are credited to CPU 0 */
	bool uses_clock;
	struct clock_shifts shifts; /* of its time namespace */
	/* NULL unless it is in another pid namespace: our tid, by a hash of the process's own. */
	uint32_t *tids;
	uint64_t listed_at; /* when its threads were last looked up in /proc, for those */
	bool is_polled;     /* its threads' names come from /proc, as no BPF program tells them */
	bool needs_count;   /* at the next drain */
	bool is_closing;    /* nothing more is written, so the next drain is its last */
	bool is_closed;
	uint64_t counted_at;
};

bool lane_module_is_from(const struct lane_module *module, const struct object *object);
/* Whether the module has sites, and the lane has counters for all their numbers. */
bool lane_has_room_for(const struct lane *lane, const struct lane_module *module);

/* Gives numbers from `first` on to the sites of a TN_FAST object. */
void lane_number_sites(struct lane *lane, uint32_t first, const struct object *object);
/* Returns whether that changed anything. */
bool lane_set_destinations(struct lane *lane, uint32_t number, uint8_t destinations,
			   struct hit_counts *counts);
/* Whether all its records have been given. */
bool lane_is_done(const struct lane *lane);
/* Closes its file too. */
void lane_close(struct lane *lane);
