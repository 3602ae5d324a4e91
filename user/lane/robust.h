/*
 * Has the kernel mark each owned lane when the tracer dies, so that the process sees that at its
 * next hit. It takes over the calling thread's list of robust futexes, which nothing else here
 * uses.
 */
#pragma once

#include <linux/futex.h>

#include "lane/file.h"

/* Zero it first. It must stay in place until robust_end. */
struct robust_lanes {
	struct robust_list_head head;
	size_t count;
};

/* NULL on failure, or if the list is as long as the kernel allows. */
struct robust_list *robust_add(struct robust_lanes *lanes, const struct lane_file *file);
void robust_remove(struct robust_lanes *lanes, struct robust_list *entry);
void robust_end(struct robust_lanes *lanes);
