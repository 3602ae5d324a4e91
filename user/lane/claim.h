/*
 * Takes a process's lane for this recorder. A lane has one owner. Another recorder is its guest,
 * which has every hit go to the kernel, where both see it.
 */
#pragma once

#include "kernel/features.h"
#include "lane/lane.h"
#include "lane/robust.h"

enum lane_role {
	ROLE_NONE,
	ROLE_GUEST,
	ROLE_OWNER,
};

struct claim_terms {
	const struct features *features;
	struct robust_lanes *robust;
	unsigned int cpu_count;
	unsigned int online_end; /* one more than the last CPU that is online */
	size_t ring_size;
};

struct claim {
	enum lane_role role;
	struct robust_list *entry;
};

/*
 * As the owner, it opens the lane's reader and leaves the lane off. In any other role it describes
 * why. It may be called again for a guest.
 */
void claim_take(struct claim *claim, struct lane *lane, const struct lane_header *header,
		const struct claim_terms *terms, struct error *error);
/* For the owner. Returns whether there is a guest, and clears the mark of one that has gone. */
bool claim_check_guest(const struct lane *lane, const struct lane_header *header);
/* Frees the memory of the rings. The lane must be off. */
void claim_release(struct claim *claim, const struct lane *lane, const struct claim_terms *terms);
