#include "capture/slots.h"

#include <zlib.h>

#include "capture/site_config.h"

/* Set in every span's number, since 0 ends a list of them. */
#define SPAN_NUMBER_BIT (1U << 31)

static uint32_t index_get(const slot_index *index, uint32_t key)
{
	return key < index->count && index->items[key] ? index->items[key] - 1 : NO_SLOT;
}

static void index_set(slot_index *index, uint32_t key, uint32_t slot)
{
	vector_reach(index, key);
	index->items[key] = slot + 1;
}

uint32_t slots_find(const struct slots *slots, const struct tracepoint *tracepoint)
{
	return index_get(&slots->of_tracepoint, tracepoint->index);
}

bool slots_is_on(const struct slots *slots, const struct tracepoint *tracepoint)
{
	const uint32_t slot = slots_find(slots, tracepoint);

	return slot != NO_SLOT && slots->is_on.items[slot];
}

static int fail_full(struct error *error)
{
	return error_set(
		error, -E2BIG,
		"one recorder can select at most %d sites in its life; select fewer, or attach afresh",
		MAX_SLOTS);
}

int slots_check_room(const struct slots *slots, const struct site *const *sites, size_t count,
		     struct error *error)
{
	size_t needed = slots->sites.count;

	for (size_t i = 0; i < count; i++)
		needed += index_get(&slots->of_site, sites[i]->index) == NO_SLOT;
	return needed > MAX_SLOTS ? fail_full(error) : 0;
}

static uint32_t span_number(const struct tracepoint *tracepoint, const char *span)
{
	const char *component = tracepoint->component;
	const uLong sum = crc32(0, (const Bytef *)component, strlen(component) + 1);

	return crc32(sum, (const Bytef *)span, strlen(span)) | SPAN_NUMBER_BIT;
}

static void write_config(struct slots *slots, uint32_t slot, const struct tracepoint *tracepoint,
			 const struct capture_plan *plan)
{
	struct tracepoint_config *config = &slots->program->tracepoints[slot];
	const bool flips_bank = (config->flags & TO_ANY) != plan->destinations;
	const bool second_bank = (bool)(config->flags & FLAG_SECOND_BANK) != flips_bank;
	uint32_t flags = plan->destinations | (second_bank ? FLAG_SECOND_BANK : 0) |
			 (plan->is_runtime_call ? FLAG_RUNTIME_CALL : 0) |
			 (tracepoint->is_function ? FLAG_GUARDED : 0) |
			 (plan->records_caller ? FLAG_CALLER : 0);

	if (plan->is_paired && tracepoint->spans.count) {
		flags |= tracepoint->type == TYPE_ENTRY ? FLAG_SPAN_ENTRY : FLAG_SPAN_EXIT;
		for (size_t i = 0; i < tracepoint->spans.count && i < MAX_CLOSED_SPANS; i++)
			config->spans[i] = span_number(tracepoint, tracepoint->spans.items[i]);
	}
	hit_counts_set_destinations(slots->counts, slot, second_bank, plan->destinations);
	config->triggers = plan->triggers;
	config->slow_triggers = plan->slow_triggers;
	/* Last, since the program reads it first. */
	__atomic_store_n(&config->flags, flags, __ATOMIC_SEQ_CST);
}

int slots_set_plan(struct slots *slots, const struct tracepoint *tracepoint,
		   const struct capture_plan *plan, struct error *error)
{
	const bool is_on = plan->destinations || plan->triggers || plan->slow_triggers ||
			   plan->is_runtime_call || plan->only_raises_semaphore;
	uint32_t slot = slots_find(slots, tracepoint);

	if (slot == NO_SLOT) {
		if (!is_on)
			return 0;
		slot = slots->is_on.count;
		if (slot == MAX_SLOTS)
			return fail_full(error);
		index_set(&slots->of_tracepoint, tracepoint->index, slot);
		vector_push(&slots->is_on, true);
	}
	slots->is_on.items[slot] = is_on;
	write_config(slots, slot, tracepoint, plan);
	return 0;
}

/* NO_SLOT if all are taken. */
static uint32_t find_or_add_site(struct slots *slots, const struct site *site,
				 uint32_t tracepoint_slot)
{
	uint32_t slot = index_get(&slots->of_site, site->index);

	if (slot != NO_SLOT || slots->sites.count == MAX_SLOTS)
		return slot;
	slot = slots->sites.count;
	site_config_fill(&slots->program->sites[slot], site, slots->features);
	vector_push(&slots->sites,
		    (struct site_slot){ site, &slots->counts->tracepoints[tracepoint_slot],
					.packing = packing_for_site(site) });
	index_set(&slots->of_site, site->index, slot);
	return slot;
}

/* This reads the file's debug information, so it is done only once callers are asked for. */
static void plan_caller(struct slots *slots, uint32_t slot)
{
	struct site_slot *site = &slots->sites.items[slot];
	struct caller_plan plan;
	uint64_t rule;

	if (site->has_caller_plan)
		return;
	plan = stacks_plan_caller(slots->stacks, site->site);
	site->has_caller_plan = true;
	site->inlined_at = plan.inlined_at;
	/* In one store, as the site may be attached already. */
	memcpy(&rule, &plan.rule, sizeof(rule));
	__atomic_store_n((uint64_t *)&slots->program->sites[slot].caller, rule, __ATOMIC_RELEASE);
}

int slots_add_points(struct slots *slots, const struct object *object, point_vector *points,
		     struct error *error)
{
	for (size_t i = 0; i < object->sites.count; i++) {
		const struct site *site = object->sites.items[i];
		const uint32_t tracepoint_slot = slots_find(slots, site->tracepoint);
		uint32_t slot;

		if (!slots_is_on(slots, site->tracepoint))
			continue;
		slot = find_or_add_site(slots, site, tracepoint_slot);
		if (slot == NO_SLOT)
			return fail_full(error);
		if (slots->program->tracepoints[tracepoint_slot].flags & FLAG_CALLER)
			plan_caller(slots, slot);
		points_add_site(points, slots->features, site, site_cookie(tracepoint_slot, slot));
	}
	return 0;
}

void slots_turn_all_off(struct slots *slots)
{
	for (size_t slot = 0; slot < slots->is_on.count; slot++) {
		slots->program->tracepoints[slot] = (struct tracepoint_config){ 0 };
		slots->is_on.items[slot] = false;
	}
}

void slots_free(struct slots *slots)
{
	vector_free(&slots->is_on);
	vector_free(&slots->sites);
	vector_free(&slots->of_tracepoint);
	vector_free(&slots->of_site);
}
