/* Counts the stacks of samples or of waits into a call tree, in place of spans. */
#pragma once

#include "analysis/profile.h"

enum stack_profile {
	PROFILE_OF_SPANS,
	PROFILE_OF_SAMPLES,
	PROFILE_OF_WAITS,
};

struct ongoing_wait;

/* Set the fields up to `needs_span`, and zero the rest. */
struct stack_counter {
	struct tn_profile *profile;
	enum stack_profile kind;
	bool keeps_lines;
	bool needs_span; /* only the records within a chosen span count */
	struct span_sink sink;
	struct buffer name;
	struct ongoing_wait *ongoing; /* by thread */
	uint64_t counted;
	/* In ns. The two differ by the waits that have no record. */
	uint64_t waited_in_spans;
	uint64_t recorded_in_spans;
	uint64_t shortened; /* stacks that did not fit whole */
};

/* Returns its sink. */
struct span_sink *stack_counter_start(struct stack_counter *counter);
/* Counts the waits that had not ended, and frees all but the profile. */
void stack_counter_finish(struct stack_counter *counter);
