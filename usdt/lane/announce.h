/*
 * An unprivileged `run` cannot hold its command at a load or a fork, so the command waits for it.
 */
#pragma once

#include "lane.h"

/* Returns whether LANE_RECORDER_VARIABLE, or else the limit, names this process. */
bool announce_is_wanted(void);
/* If so, returns once the tracer has set the sites up, has gone, or has taken too long. */
void announce(struct lane_header *header, bool is_new_program);
