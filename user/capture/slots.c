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

static bool plan_is_on(const struct capture_plan *plan)
{
	return plan->destinations || plan->triggers || plan->slow_triggers ||
	       plan->is_runtime_call || plan->only_raises_semaphore;
}

const struct capture_plan *slots_plan(const struct slots *slots,
				      const struct tracepoint *tracepoint)
{
	return tracepoint->index < slots->plans.count ? &slots->plans.items[tracepoint->index].plan
						      : NULL;
}

bool slots_is_on(const struct slots *slots, const struct tracepoint *tracepoint)
{
	const struct capture_plan *plan = slots_plan(slots, tracepoint);

	return plan && plan_is_on(plan);
}

static int fail_full(struct error *error)
{
	return error_set(error, -E2BIG,
			 "one recorder can select at most %d sites at once; select fewer",
			 MAX_SLOTS);
}

int slots_check_room(const struct slots *slots, const struct site *const *sites, size_t count,
		     struct error *error)
{
	size_t needed = slots->sites.count - slots->free_sites.count;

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

static void write_config(const struct slots *slots, const struct tracepoint *tracepoint,
			 struct tracepoint_counts *counts)
{
	const struct capture_plan *plan = &slots->plans.items[tracepoint->index].plan;
	struct tracepoint_config *config = &slots->program->tracepoints[counts->slot];
	const bool flips_bank = (config->flags & TO_ANY) != plan->destinations;
	const bool second_bank = (bool)(config->flags & FLAG_SECOND_BANK) != flips_bank;
	uint32_t flags = plan->destinations | (second_bank ? FLAG_SECOND_BANK : 0) |
			 (plan->is_runtime_call ? FLAG_RUNTIME_CALL : 0) |
			 (tracepoint->is_function ? FLAG_GUARDED : 0) |
			 (plan->records_caller ? FLAG_CALLER : 0) |
			 (plan->records_times ? FLAG_TIMES : 0) |
			 (plan->is_redacted ? FLAG_REDACTED : 0);

	if (plan->is_paired && tracepoint->spans.count && !type_is_scope(tracepoint->type)) {
		flags |= tracepoint->type == TYPE_ENTRY ? FLAG_SPAN_ENTRY : FLAG_SPAN_EXIT;
		for (size_t i = 0; i < tracepoint->spans.count && i < MAX_CLOSED_SPANS; i++)
			config->spans[i] = span_number(tracepoint, tracepoint->spans.items[i]);
	}
	counts->banks[second_bank].destinations = plan->destinations;
	config->triggers = plan->triggers;
	config->slow_triggers = plan->slow_triggers;
	/* Last, since the program reads it first. */
	__atomic_store_n(&config->flags, flags, __ATOMIC_SEQ_CST);
}

void slots_set_plan(struct slots *slots, const struct tracepoint *tracepoint,
		    const struct capture_plan *plan)
{
	struct tracepoint_counts *counts = hit_counts_find(slots->counts, tracepoint);

	if (!counts && !plan_is_on(plan))
		return;
	counts = counts ? counts : hit_counts_add(slots->counts, tracepoint);
	counts->has_counted |= plan->destinations != 0;
	slots->counts->destinations |= plan->destinations;
	vector_reach(&slots->plans, tracepoint->index);
	slots->plans.items[tracepoint->index].plan = *plan;
	if (counts->slot != NO_SLOT)
		write_config(slots, tracepoint, counts);
}

/* A slot that has been freed, or else `next`. */
static uint32_t take_slot(slot_vector *freed, uint32_t next)
{
	return freed->count ? freed->items[--freed->count] : next;
}

/* NO_SLOT if all are taken. Tracepoints cannot run out first, as each has a site. */
static uint32_t find_or_add_site(struct slots *slots, const struct site *site)
{
	struct tracepoint_counts *counts = hit_counts_find(slots->counts, site->tracepoint);
	uint32_t slot = index_get(&slots->of_site, site->index);

	if (slot != NO_SLOT || slots->sites.count - slots->free_sites.count == MAX_SLOTS)
		return slot;
	if (!slots->plans.items[site->tracepoint->index].site_slots++) {
		hit_counts_take_slot(
			slots->counts, counts,
			take_slot(&slots->free_tracepoints, slots->counts->by_slot.count));
		write_config(slots, site->tracepoint, counts);
	}
	slot = take_slot(&slots->free_sites, slots->sites.count);
	site_config_fill(&slots->program->sites[slot], site);
	vector_reach(&slots->sites, slot);
	slots->sites.items[slot] =
		(struct site_slot){ site, counts, .packing = packing_for_site(site) };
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

/*
 * A traced function has one set of sites that records its arguments, and a twin that does not. This
 * switches the site on or off by which of them the plan wants, and returns whether it is on.
 */
static bool choose_twin(struct slots *slots, const struct site *site)
{
	const bool is_chosen =
		site->shows_arguments == slots_plan(slots, site->tracepoint)->records_arguments;
	const uint32_t slot = index_get(&slots->of_site, site->index);

	if (slot != NO_SLOT) {
		slots->twin_switches += !is_chosen && !slots->program->sites[slot].guard.is_off;
		slots->program->sites[slot].guard.is_off = !is_chosen;
	}
	return is_chosen;
}

int slots_add_points(struct slots *slots, const struct object *object, point_vector *points,
		     struct error *error)
{
	for (size_t i = 0; i < object->sites.count; i++) {
		const struct site *site = object->sites.items[i];
		uint32_t slot;

		if (!slots_is_on(slots, site->tracepoint) ||
		    (site->has_twin && !choose_twin(slots, site)))
			continue;
		slot = find_or_add_site(slots, site);
		if (slot == NO_SLOT)
			return fail_full(error);
		if (slots->plans.items[site->tracepoint->index].plan.records_caller)
			plan_caller(slots, slot);
		points_add_site(points, slots->features, site,
				site_cookie(slots->sites.items[slot].counts->slot, slot));
	}
	return 0;
}

void slots_retire(struct slots *slots, const struct object *object)
{
	slots->retirements++;
	vector_for_each(site, &object->sites) {
		const uint32_t slot = index_get(&slots->of_site, (*site)->index);

		if (slot != NO_SLOT)
			slots->sites.items[slot].retired_at = slots->retirements;
	}
}

static void free_site_slot(struct slots *slots, struct site_slot *slot)
{
	slot->is_free = true;
	vector_push(&slots->free_sites, slot - slots->sites.items);
	slots->of_site.items[slot->site->index] = 0;
	if (--slots->plans.items[slot->site->tracepoint->index].site_slots)
		return;
	slots->program->tracepoints[slot->counts->slot] = (struct tracepoint_config){ 0 };
	vector_push(&slots->free_tracepoints, slot->counts->slot);
	hit_counts_give_up_slot(slots->counts, slot->counts);
}

/* An object that has been loaded again in the meantime goes on with the same slots. */
void slots_release(struct slots *slots, uint64_t retirements)
{
	vector_for_each(slot, &slots->sites) {
		if (!slot->is_free && slot->site->object->fd < 0 && slot->retired_at <= retirements)
			free_site_slot(slots, slot);
	}
}

void slots_turn_all_off(struct slots *slots)
{
	if (slots->counts->by_slot.count)
		memset(slots->program->tracepoints, 0,
		       slots->counts->by_slot.count * sizeof(struct tracepoint_config));
	vector_for_each(each, &slots->plans)
		each->plan = (struct capture_plan){ 0 };
}

void slots_free(struct slots *slots)
{
	vector_free(&slots->plans);
	vector_free(&slots->sites);
	vector_free(&slots->free_sites);
	vector_free(&slots->free_tracepoints);
	vector_free(&slots->of_site);
}
