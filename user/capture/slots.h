/*
 * Tells the capture program what each tracepoint's hits do, and how to read each site. A slot is
 * the index of a tracepoint or a site in the program's arrays, and is never reused.
 */
#pragma once

#include "capture/counts.h"
#include "capture/packing.h"
#include "kernel/points.h"
#include "symbolize/stacks.h"

#define NO_SLOT UINT32_MAX

/* What a tracepoint's hits do. With nothing set, it is not attached. */
struct capture_plan {
	uint32_t destinations;
	uint32_t triggers;
	uint32_t slow_triggers;
	bool is_paired; /* both ends of its span are attached, so slow triggers can rely on them */
	bool is_runtime_call; /* libtracenote's control probe */
	bool only_raises_semaphore;
	bool records_caller;
};

/* What it takes to turn a site's hit into a record. */
struct site_slot {
	const struct site *site;
	struct tracepoint_counts *counts;
	const struct frame *inlined_at;
	struct packing packing;
	bool has_caller_plan;
};

/* By index in the catalog: the slot plus one, or 0. */
typedef VECTOR(uint32_t) slot_index;

/* Set the first four, which are borrowed, and zero the rest. */
struct slots {
	const struct capture_program *program;
	const struct features *features;
	struct hit_counts *counts;
	struct stacks *stacks;
	VECTOR(bool) is_on;             /* by tracepoint slot */
	VECTOR(struct site_slot) sites; /* by site slot */
	slot_index of_tracepoint;
	slot_index of_site;
};

void slots_free(struct slots *slots);

/* NO_SLOT for one that has never been on. */
uint32_t slots_find(const struct slots *slots, const struct tracepoint *tracepoint);
bool slots_is_on(const struct slots *slots, const struct tracepoint *tracepoint);
/* As capture_check_room and capture_set_plan. */
int slots_check_room(const struct slots *slots, const struct site *const *sites, size_t count,
		     struct error *error);
int slots_set_plan(struct slots *slots, const struct tracepoint *tracepoint,
		   const struct capture_plan *plan, struct error *error);
/* Gives a slot to each of the object's sites that is on, and appends the points to probe. */
int slots_add_points(struct slots *slots, const struct object *object, point_vector *points,
		     struct error *error);
void slots_turn_all_off(struct slots *slots);
