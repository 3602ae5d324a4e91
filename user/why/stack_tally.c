#include "why/stack_tally.h"

#include "why/own_frames.h"

#define MAX_TALLIED_STACKS 1024
#define MAX_TYPICAL_FRAMES 16

/* A stack, and the index of its frame that is being compared. */
struct candidate {
	const struct call_stack *stack;
	uint64_t weight;
	size_t index;
};

static const struct frame *frame_of(const struct candidate *candidate)
{
	return candidate->index < candidate->stack->depth
		       ? candidate->stack->frames[candidate->index]
		       : NULL;
}

static int compare_candidates(const void *left, const void *right)
{
	return frames_compare(frame_of(left), frame_of(right), true);
}

void stack_tally_add(stack_tally *tally, const struct call_stack *stack, uint64_t weight)
{
	vector_for_each(each, tally) {
		if (each->stack == stack) {
			each->weight += weight;
			return;
		}
	}
	if (tally->count < MAX_TALLIED_STACKS)
		vector_push(tally, (struct candidate){ stack, weight, stack_first_named(stack) });
}

/* Leaves those whose compared frame has the most weight, and moves each on to its caller. */
static void keep_heaviest_frame(stack_tally *tally)
{
	size_t best = 0, best_count = 0;
	uint64_t most = 0;

	vector_sort(tally, compare_candidates);
	for (size_t first = 0, end; first < tally->count; first = end) {
		uint64_t weight = 0;

		for (end = first; end < tally->count &&
				  !compare_candidates(&tally->items[first], &tally->items[end]);
		     end++)
			weight += tally->items[end].weight;
		if (weight >= most) {
			most = weight;
			best = first;
			best_count = end - first;
		}
	}
	memmove(tally->items, tally->items + best, best_count * sizeof(*tally->items));
	tally->count = best_count;
	vector_for_each(each, tally)
		each->index++;
}

const struct call_stack *stack_tally_finish(stack_tally *tally)
{
	const struct candidate *heaviest = NULL;
	const struct call_stack *typical;

	for (int i = 0; i < MAX_TYPICAL_FRAMES && tally->count > 1; i++)
		keep_heaviest_frame(tally);
	vector_for_each(each, tally)
		heaviest = !heaviest || each->weight > heaviest->weight ? each : heaviest;
	typical = heaviest ? heaviest->stack : NULL;
	vector_free(tally);
	return typical;
}
