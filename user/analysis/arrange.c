#include "analysis/arrange.h"

#define MAX_BACK_TRACE_NODES 100000

static void add_amounts(struct amounts *sum, const struct amounts *more)
{
	sum->time += more->time;
	sum->bytes += more->bytes;
	sum->allocations += more->allocations;
}

static int compare_self(const void *left, const void *right)
{
	const struct tn_node *a = *(struct tn_node *const *)left,
			     *b = *(struct tn_node *const *)right;
	const int order = compare_numbers(node_self(b), node_self(a));

	return order ? order : tn_profile_compare(a, b);
}

static int compare_values(const void *left, const void *right)
{
	return tn_profile_compare(*(struct tn_node *const *)left, *(struct tn_node *const *)right);
}

/* A span that is still open has no count, but has the time of those that have closed inside it. */
static bool is_shown(const struct tn_node *node)
{
	return node->measure == TN_MEASURE_TIME ? node->count || node->cut || node->total.time
						: node->total.allocations;
}

/* Sorts the nodes, and puts each on its parent's list. */
static void link_children(node_vector *nodes)
{
	vector_sort(nodes, compare_values);
	for (size_t i = nodes->count; i-- > 0;) {
		struct tn_node *node = nodes->items[i];

		if (!is_shown(node))
			continue;
		node->next = node->key.parent->children;
		node->key.parent->children = node;
	}
}

static void arrange_tree(struct tn_profile *profile, enum tn_measure measure)
{
	node_vector sorted = { 0 };

	profile->root = (struct tn_node){ .measure = measure };
	vector_for_each(each, &profile->nodes) {
		(*each)->measure = measure;
		(*each)->total = (*each)->self;
		(*each)->children = NULL;
		vector_push(&sorted, *each);
	}
	for (size_t i = profile->nodes.count; i-- > 0;)
		add_amounts(&profile->nodes.items[i]->key.parent->total,
			    &profile->nodes.items[i]->total);
	link_children(&sorted);
	vector_free(&sorted);
}

static void add_counts(struct tn_node *sum, const struct tn_node *node)
{
	sum->count += node->count;
	sum->cut += node->cut;
	sum->failed += node->failed;
	add_amounts(&sum->self, &node->self);
}

static void find_hot_spots(struct tn_profile *profile)
{
	vector_for_each(hot, &profile->hot_spots)
		**hot = (struct tn_node){ .key = (*hot)->key };
	vector_for_each(each, &profile->nodes) {
		struct tn_node *node = *each, **hot = &node->key.descriptor->hot_spot;

		if (!*hot) {
			*hot = memory_copy(
				&(struct tn_node){ .key.descriptor = node->key.descriptor },
				sizeof(**hot));
			vector_push(&profile->hot_spots, *hot);
		}
		add_counts(*hot, node);
		histogram_add_totals(&(*hot)->durations, &node->durations);
		if (!node->is_recursive)
			add_amounts(&(*hot)->total, &node->total);
		node->next_with_name = (*hot)->next_with_name;
		(*hot)->next_with_name = node;
	}
	/* A hot spot's allocations are its own, whatever its callees made. */
	vector_for_each(hot, &profile->hot_spots)
		(*hot)->total.allocations = (*hot)->self.allocations;
}

void profile_arrange(struct tn_profile *profile, enum tn_measure measure)
{
	arrange_tree(profile, measure);
	find_hot_spots(profile);
	vector_for_each(hot, &profile->hot_spots)
		(*hot)->measure = measure;
	vector_sort(&profile->hot_spots, compare_self);
	profile->hottest = NULL;
	for (size_t i = profile->hot_spots.count; i-- > 0;) {
		if (!is_shown(profile->hot_spots.items[i]))
			continue;
		profile->hot_spots.items[i]->next = profile->hottest;
		profile->hottest = profile->hot_spots.items[i];
	}
}

static struct tn_node *find_caller(struct tn_profile *profile, struct tn_node **table,
				   const struct node_key *key)
{
	struct tn_node *caller;

	HASH_FIND(hh, *table, key, sizeof(*key), caller);
	if (caller || profile->back_trace.count == MAX_BACK_TRACE_NODES)
		return caller;
	caller = memory_copy(&(struct tn_node){ *key, .depth = key->parent->depth + 1,
						.measure = key->parent->measure },
			     sizeof(*caller));
	HASH_ADD(hh, *table, key, sizeof(*key), caller);
	vector_push(&profile->back_trace, caller);
	return caller;
}

static void trace_back(struct tn_profile *profile, struct tn_node **table, struct tn_node *start,
		       const struct tn_node *origin)
{
	struct tn_node *step = start;

	for (const struct tn_node *callee = origin;
	     callee->depth > 1 && step->depth < PROFILE_MAX_BACK_TRACE;
	     callee = callee->key.parent) {
		step = find_caller(profile, table,
				   &(struct node_key){ step, callee->key.parent->key.descriptor,
						       callee->key.line });
		if (!step)
			return;
		add_counts(step, origin);
		step->total = step->self;
	}
}

const struct tn_node *tn_profile_back_traces(struct tn_profile *profile, const struct tn_node *node)
{
	struct tn_node *hot_spot = node->key.descriptor->hot_spot, *table = NULL;
	const struct tn_node *first;

	vector_for_each(old, &profile->back_trace)
		node_free(*old);
	profile->back_trace.count = 0;
	for (const struct tn_node *origin = hot_spot->next_with_name; origin;
	     origin = origin->next_with_name)
		trace_back(profile, &table, hot_spot, origin);
	HASH_CLEAR(hh, table);
	link_children(&profile->back_trace);
	first = hot_spot->children;
	hot_spot->children = NULL;
	return first;
}
