/*
 * Writes the settings' triggers to the kernel, and carries out the actions that the kernel cannot:
 * snaps, and any action for a span that is still open, since its thread makes no hit.
 */
#pragma once

#include "recorder/snaps.h"

struct triggers {
	const struct capture *capture;
	const struct lifecycle *lifecycle;
	const struct selection *selection;
	struct snaps *snaps;
	uint64_t written_serials[MAX_TRIGGERS]; /* which trigger the kernel has in each slot */
};

/* A trigger that has not changed keeps its count of hits. */
void triggers_write(struct triggers *triggers);
/* For the capture's `fired` event. */
void triggers_take_firing(const struct triggers *triggers, const struct trigger_firing *firing);
uint64_t triggers_times_fired(const struct triggers *triggers, size_t slot);
