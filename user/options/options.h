/*
 * Parses the option language of -X, `tracenote set` and tn_set (docs/reference/options.md) into
 * settings.
 */
#pragma once

#include "options/check.h"
#include "options/request.h"
#include "options/settings.h"

/* On failure, `settings` is fit only to be freed. Gives -EPERM for what the origin may not ask. */
int settings_apply(struct settings *settings, const struct option_request *request,
		   struct option_effects *effects, struct error *error);
/* As output=PATH, but commas and braces are part of the name. */
int settings_set_output(struct settings *settings, const char *path, struct error *error);

/* The text of -X help. */
extern const char settings_help[];
