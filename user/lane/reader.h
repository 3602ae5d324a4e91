/*
 * Copies the records out of a lane's rings, and works out from its counters how many were
 * overwritten first. It trusts nothing in the file.
 */
#pragma once

#include "lane/file.h"

/* In the copy, each record's trailer has been moved to its front. */
struct ring_copy {
	uint64_t *words;
	size_t next, end, capacity;
	uint64_t tail; /* the position in the ring up to which it has been copied */
	/* These are for the reader's user. */
	struct lane *lane;
	uint32_t mark;
};

/* A trailer of site 0 with this bit stands where records were overwritten. */
#define HOLE_BIT (UINT64_C(1) << TRAILER_AFTER_BREAK)

struct lane_reader {
	const struct lane_file *file;
	struct lane_layout layout;
	struct ring_copy *rings;
	struct lane_ring *heads;
	struct lane_counters **rows; /* as last read; each is NULL until it has a count */
	int64_t *unread;             /* by site: hits that were counted, less those copied */
	bool has_skipped;            /* in the last fill */
	bool has_ever_skipped;
	bool is_filling; /* the last fill found a ring well filled */
};

typedef void lane_count_function(void *context, uint32_t number, uint32_t row,
				 struct lane_counters added);

bool lane_layout_is_valid(const struct lane_layout *layout);
void lane_reader_open(struct lane_reader *reader, const struct lane_file *file,
		      const struct lane_layout *layout);
/* Passes over all that was written before now. */
void lane_reader_skip_all(struct lane_reader *reader);
void lane_reader_close(struct lane_reader *reader);

/*
 * Reports what the sites below `site_end` have counted since the last call. Once it is followed by
 * a fill that returns true, a positive `unread` is of hits that will never be read.
 */
void lane_reader_count(struct lane_reader *reader, uint32_t site_end, lane_count_function *report,
		       void *context);
/* Appends the new records to each ring's copy. Returns false if it left a ring for later. */
bool lane_reader_fill(struct lane_reader *reader);
bool lane_reader_is_empty(const struct lane_reader *reader);

static inline uint32_t trailer_words(uint64_t trailer)
{
	return trailer_get(trailer, TRAILER_WORDS, TRAILER_SITE);
}

static inline uint32_t trailer_site(uint64_t trailer)
{
	return trailer_get(trailer, TRAILER_SITE, TRAILER_DESTINATIONS);
}
