/* Decides whether the calling thread may record a hit in the lane. */
#pragma once

#include "lane.h"

enum verdict {
	VERDICT_RECORD,
	VERDICT_SUSPENDED,
	VERDICT_KERNEL, /* the lane does not take it */
};

/* If the thread's next hits need no such check, it sets lane_thread.gate. `header` may be NULL. */
enum verdict admit(struct lane_header *header, const struct lane_site *site);
/* For tn_suspend and tn_resume. */
void admit_note_call(bool suspends);
/* For tn_suspend_this and tn_resume_this. */
void admit_set_count(int32_t count);
