/* Finds the rules that name something that is not in the catalog, or that would have no effect. */
#pragma once

#include "options/settings.h"

/* Checks the rules after serial `since`. An unknown component is only a warning. */
int settings_check(const struct settings *settings, uint64_t since, const struct catalog *catalog,
		   struct buffer *warnings, struct error *error);
