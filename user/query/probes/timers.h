/* The probes that the clock fires: interval, profile, BEGIN and END. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_interval, probe_type_profile, probe_type_begin,
	probe_type_end;
