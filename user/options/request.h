/* An option string with its origin, and what applying it asks for besides new settings. */
#pragma once

#include "catalog/catalog.h"

enum option_origin {
	FROM_COMMAND_LINE,
	FROM_SET_COMMAND,
	FROM_APPLICATION,
};

struct option_request {
	const char *text;
	enum option_origin origin;
	bool allow_unsafe;
	const struct catalog *catalog; /* NULL to leave the names for settings_check */
};

struct option_effects {
	enum {
		KEEP_SUSPENSION,
		SUSPEND_ALL,
		RESUME_ALL
	} suspension;
	bool resets_caller; /* its suspend count becomes initial_count */
	bool show_what;
	bool show_help;
	struct buffer warnings; /* rendered */
};
