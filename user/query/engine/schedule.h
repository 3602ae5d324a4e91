/* Runs BEGIN, the intervals and END, which run in the tracer. */
#pragma once

#include "query/engine/engine.h"

void engine_begin(struct engine *engine, uint64_t time);
/* Starts each interval again, so that the first is not cut short by the time that attaching took.
 */
void engine_start_intervals(struct engine *engine, uint64_t time);
/* When the next interval is due, or UINT64_MAX. */
uint64_t engine_next_interval(const struct engine *engine);
/* Runs those that are due by `time`. Live, one that has fallen behind skips the turns it missed. */
void engine_run_intervals(struct engine *engine, uint64_t time);
/* For SIGUSR1: runs the blocks of self:signal, or with none prints every map. */
void engine_take_signal(struct engine *engine, uint64_t time);
/* Runs END, prints the maps and reports what was lost. Returns the exit status. */
int engine_end(struct engine *engine, uint64_t time);
