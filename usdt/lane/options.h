/*
 * The part of the option language that TRACENOTE_OPTIONS takes. The tracer's parser allocates, and
 * exits if it cannot, so the library has this one. A test checks that the two select alike.
 */
#pragma once

#include "lane.h"

struct own_options {
	uint64_t ring_size;
	uint32_t max_string_length;
	bool selects; /* without any such option there is the default selection */
};

struct own_choice {
	const struct lane_site *site;
	uint8_t destinations; /* those before the options, and then after them */
};

/* Returns NULL, or what is wrong and what to do. `choice` may be NULL. */
const char *own_options_parse(const char *text, struct own_options *options,
			      struct own_choice *choice);
