/* Works out what a span's time went on, who is to blame, and what they were doing in turn. */
#pragma once

#include "why/stack_tally.h"
#include "why/subject.h"

#define MAX_BLAME_DEPTH 4

typedef VECTOR(struct finding) finding_vector;

/* A function that samples found running. */
struct hot_place {
	const struct call_stack *stack;
	uint64_t count;
	stack_tally stacks; /* only until `stack` has been chosen from them */
};

/* One cause, with all the time that went on it. */
struct finding {
	enum cause cause;
	uint64_t time;
	uint64_t count; /* of waits or of samples; 0 for time that has no record */
	const struct situation *situation; /* where most of it went, or NULL */
	const struct culprit *by;          /* who is to blame for most of it, or NULL */
	uint64_t time_by;
	bool is_holder;                  /* `by` held a mutex, rather than woke the thread */
	bool has_namesakes;              /* `by` stands for untraced processes of one name */
	finding_vector findings;         /* what `by` was doing meanwhile */
	VECTOR(struct hot_place) places; /* of its samples, the commonest first */
};

/* The largest first. Their times add up to the span's duration, as do those of `split`. */
finding_vector findings_of(const struct evidence *evidence, const struct subject *subject,
			   struct time_split *split);
void findings_free(finding_vector *findings);
