/*
 * Kernel records for Perfetto. Under each thread's spans is a track of its states, with its
 * samples. A wake-up is an arrow to there from the waker's own track.
 */
#pragma once

#include "export/timeline.h"

/* For struct timeline_format. They use the timeline's `data`. */
void perfetto_add_activity(struct timeline *timeline, const struct item *where,
			   const struct place *waker, const struct record *record);
void perfetto_finish_activities(struct timeline *timeline);
