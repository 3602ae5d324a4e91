/* <tracenote/reader.h>'s functions on a profile that has been arranged. */
#include "analysis/profile.h"
#include "os/clock.h"

uint64_t tn_profile_coarsened(const struct tn_profile *profile)
{
	return profile->unlabelled + profile->lumped + profile->flattened;
}

const struct tn_node *tn_profile_roots(const struct tn_profile *profile)
{
	return profile->root.children;
}

const struct tn_node *tn_profile_hot_spots(const struct tn_profile *profile)
{
	return profile->hottest;
}

const struct tn_node *tn_profile_children(const struct tn_node *node)
{
	return node->children;
}

const struct tn_node *tn_profile_next(const struct tn_node *node)
{
	return node->next;
}

const char *tn_profile_descriptor(const struct tn_node *node)
{
	return node->key.descriptor->name;
}

uint64_t tn_profile_count(const struct tn_node *node)
{
	return node->measure == TN_MEASURE_TIME ? node->count : node->total.allocations;
}

uint64_t tn_profile_cut_count(const struct tn_node *node)
{
	return node->cut;
}

static uint64_t in_shown_unit(const struct tn_node *node, uint64_t amount)
{
	return node->measure == TN_MEASURE_TIME ? amount / MICROSECOND : amount;
}

uint64_t tn_profile_value(const struct tn_node *node)
{
	return in_shown_unit(node, node_value(node));
}

uint64_t tn_profile_self(const struct tn_node *node)
{
	return in_shown_unit(node, node_self(node));
}

uint64_t tn_profile_value_ns(const struct tn_node *node)
{
	return node->total.time;
}

uint64_t tn_profile_self_ns(const struct tn_node *node)
{
	return node->self.time;
}

uint64_t tn_profile_percentile_ns(const struct tn_node *node, double percent)
{
	struct histogram merged;
	uint64_t duration;

	if (node != node->key.descriptor->hot_spot)
		return histogram_percentile(&node->durations, percent);
	merged = hot_spot_durations(node);
	duration = histogram_percentile(&merged, percent);
	histogram_free(&merged);
	return duration;
}

int tn_profile_line(const struct tn_node *node)
{
	return node->key.line ? (int)node->key.line : -1;
}

int tn_profile_compare(const struct tn_node *a, const struct tn_node *b)
{
	int order = compare_numbers(node_value(b), node_value(a));

	order = order ? order : strcmp(tn_profile_descriptor(a), tn_profile_descriptor(b));
	return order ? order : compare_numbers(a->key.line, b->key.line);
}
