/*
 * Makes the site for one of a function's probes, with its arguments or its result if they are
 * wanted.
 */
#pragma once

#include "catalog/catalog.h"
#include "disasm/function.h"
#include "dwarf/prototype.h"

/* `type` is NULL for a site that records only the call. Its offset is left for the caller. */
struct site_draft function_site_draft(const char *name, const struct function_probe *probe,
				      const struct function_type *type);
