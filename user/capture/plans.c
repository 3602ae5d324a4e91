/* Tells the program what each tracepoint's hits do, and attaches the sites that do anything. */
#include <zlib.h>

#include "capture/captured.h"

static void slot_index_set(slot_index *index, uint32_t key, uint32_t slot)
{
	vector_reach(index, key);
	index->items[key] = slot + 1;
}

static int fail_full(struct error *error)
{
	return error_set(
		error, -E2BIG,
		"one recorder can select at most %d sites in its life; select fewer, or attach afresh",
		MAX_SLOTS);
}

int capture_check_room(const struct capture *capture, const struct site *const *sites, size_t count,
		       struct error *error)
{
	size_t needed = capture->site_slots.count;

	for (size_t i = 0; i < count; i++)
		needed += !slot_index_get(&capture->slot_of_site, sites[i]->index);
	return needed > MAX_SLOTS ? fail_full(error) : 0;
}

static uint32_t span_number(const struct tracepoint *tracepoint, const char *span)
{
	return crc32(
		crc32(0, (const Bytef *)tracepoint->component, strlen(tracepoint->component) + 1),
		(const Bytef *)span, strlen(span));
}

static void write_config(struct tracepoint_config *config, struct tracepoint_slot *slot,
			 const struct tracepoint *tracepoint, const struct capture_plan *plan)
{
	const bool changes = (config->flags & TO_ANY) != plan->destinations;
	const bool second_bank = (bool)(config->flags & FLAG_SECOND_BANK) != changes;
	uint32_t flags = plan->destinations | (second_bank ? FLAG_SECOND_BANK : 0) |
			 (plan->is_runtime_call ? FLAG_RUNTIME_CALL : 0) |
			 (tracepoint->is_function ? FLAG_GUARDED : 0) |
			 (plan->records_caller ? FLAG_CALLER : 0);

	if (plan->is_paired && tracepoint->spans.count) {
		flags |= tracepoint->type == TYPE_ENTRY ? FLAG_SPAN_ENTRY : FLAG_SPAN_EXIT;
		for (size_t i = 0; i < tracepoint->spans.count && i < MAX_CLOSED_SPANS; i++)
			config->spans[i] =
				span_number(tracepoint, tracepoint->spans.items[i]) | 1U << 31;
	}
	slot->banks[second_bank].destinations = plan->destinations;
	config->triggers = plan->triggers;
	config->slow_triggers = plan->slow_triggers;
	__atomic_store_n(&config->flags, flags, __ATOMIC_SEQ_CST);
}

int capture_set_plan(struct capture *capture, const struct tracepoint *tracepoint,
		     const struct capture_plan *plan, struct error *error)
{
	const bool is_on = plan->destinations || plan->triggers || plan->slow_triggers ||
			   plan->is_runtime_call || plan->only_raises_semaphore;
	uint32_t number = slot_index_get(&capture->slot_of_tracepoint, tracepoint->index);
	struct tracepoint_slot *slot;

	if (!number && !is_on)
		return 0;
	if (!number) {
		if (capture->slots.count == MAX_SLOTS)
			return fail_full(error);
		slot_index_set(&capture->slot_of_tracepoint, tracepoint->index,
			       capture->slots.count);
		vector_push(&capture->slots, (struct tracepoint_slot){ 0 });
		number = capture->slots.count;
	}
	slot = &capture->slots.items[number - 1];
	slot->is_on = is_on;
	slot->has_counted |= plan->destinations != 0;
	write_config(&capture->tracepoint_configs[number - 1], slot, tracepoint, plan);
	return 0;
}

static uint32_t add_site_slot(struct capture *capture, const struct site *site, uint32_t tracepoint)
{
	const uint32_t slot = capture->site_slots.count;

	site_config_fill(&capture->site_configs[slot], site, capture->options.features);
	vector_push(&capture->site_slots,
		    (struct site_slot){ site, tracepoint, site_packing(site) });
	slot_index_set(&capture->slot_of_site, site->index, slot);
	return slot + 1;
}

/* Only when it is asked for, since it reads the file's debug information. */
static void plan_caller(struct capture *capture, uint32_t number)
{
	struct site_slot *slot = &capture->site_slots.items[number];
	struct caller_plan plan;
	uint64_t rule;

	if (slot->has_caller_plan ||
	    !(capture->tracepoint_configs[slot->tracepoint].flags & FLAG_CALLER))
		return;
	plan = stacks_plan_caller(&capture->stacks, slot->site);
	slot->has_caller_plan = true;
	slot->inlined_at = plan.inlined_at;
	/* In one store, as the site may be attached already. */
	memcpy(&rule, &plan.rule, sizeof(rule));
	__atomic_store_n((uint64_t *)&capture->site_configs[number].caller, rule, __ATOMIC_RELEASE);
}

int capture_attach(struct capture *capture, const struct object *object, struct error *error)
{
	struct attach_request request = { object->index, object->fd, object->path,
					  follower_pid_filter(capture->options.follower) };
	int result = 0;

	for (size_t i = 0; i < object->sites.count; i++) {
		const struct site *site = object->sites.items[i];
		const uint32_t tracepoint =
			slot_index_get(&capture->slot_of_tracepoint, site->tracepoint->index);
		uint32_t slot = slot_index_get(&capture->slot_of_site, site->index);

		if (!tracepoint || !capture->slots.items[tracepoint - 1].is_on)
			continue;
		if (!slot && capture->site_slots.count < MAX_SLOTS)
			slot = add_site_slot(capture, site, tracepoint - 1);
		if (!slot) {
			result = fail_full(error);
			break;
		}
		plan_caller(capture, slot - 1);
		points_add_site(&request.points, capture->options.features, site,
				site_cookie(tracepoint - 1, slot - 1));
	}
	if (!result)
		result = attach_set_update(capture->links, &request, error);
	vector_free(&request.points);
	return result;
}

bool capture_is_on(const struct capture *capture, const struct site *site)
{
	const uint32_t slot = slot_index_get(&capture->slot_of_tracepoint, site->tracepoint->index);

	return slot && capture->slots.items[slot - 1].is_on;
}

void capture_detach(struct capture *capture, const struct object *object)
{
	attach_set_remove(capture->links, object->index);
}

void capture_stop(struct capture *capture)
{
	for (size_t i = 0; i < capture->slots.count; i++) {
		capture->tracepoint_configs[i] = (struct tracepoint_config){ 0 };
		capture->slots.items[i].is_on = false;
	}
	attach_set_remove_all(capture->links);
}

void capture_when_closed(struct capture *capture, void (*done)(void *context), void *context)
{
	attach_set_when_closed(capture->links, done, context);
}

void capture_when_settled(struct capture *capture, void (*done)(void *context), void *context)
{
	attach_set_when_settled(capture->links, done, context);
}
