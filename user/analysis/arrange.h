/* Sums and sorts the call tree, and turns it upside down into hot spots and their back traces. */
#pragma once

#include "analysis/profile.h"

/*
 * Makes the profile ready to read by that measure, leaving out what has none of it. The sink may
 * get more spans afterwards, and they show once it is arranged again.
 */
void profile_arrange(struct tn_profile *profile, enum tn_measure measure);
