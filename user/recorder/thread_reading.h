/* Adds each traced thread's state and stack to a snap, or to the end of a recording. */
#pragma once

#include "activity/listing.h"
#include "recorder/router.h"

struct thread_reading {
	seen_vector threads;
	uint64_t time; /* later than any record so far */
};

/* Call it as the history is copied. It is safe during a drain. */
struct thread_reading thread_reading_begin(const struct capture *capture);
/*
 * Reads the stacks, draining meanwhile, and adds the records to `image`. With NULL, they go where
 * any other record does. It frees the reading.
 */
void thread_reading_finish(struct thread_reading *reading, struct crashes *crashes,
			   struct router *router, const struct settings *settings,
			   struct history_image *image);
