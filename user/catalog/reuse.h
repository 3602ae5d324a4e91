/*
 * Workers that come and go each load the same probes from a new file. Reusing the object of one
 * that has gone keeps the catalog from growing.
 */
#pragma once

#include "catalog/catalog.h"

/* An object whose file has been closed, with that path and exactly those sites; or NULL. */
struct object *catalog_find_reusable(const struct catalog *catalog, const char *path,
				     const site_draft_vector *drafts);
