/* A history that the process keeps with no tracer, because TRACENOTE_OPTIONS asks for one. */
#pragma once

#include "lane.h"

/* Reads the variable, and says on stderr what is wrong with it. Returns whether it is in force. */
bool own_history_is_wanted(void);
/* Makes a lane for it, which is on. On failure it says why, and gives NULL. */
struct lane_header *own_history_make(uint32_t site_count);
/* Switches on the selected sites of a module. */
void own_history_select(struct lane_header *header, const struct lane_module *module);
/* Notes the time beside the CPU's counter, so that a core dump has a recent pair. */
void own_history_anchor(struct lane_header *header);
