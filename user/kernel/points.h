/* Where in a file a site is probed, and which semaphores that raises. */
#pragma once

#include "catalog/catalog.h"
#include "kernel/features.h"
#include "kernel/link.h"

/* The cookie of a point that is there only to raise a semaphore. */
#define COOKIE_NONE UINT32_MAX

typedef VECTOR(struct probe_point) point_vector;

/* Adds the site, and a point for the semaphore of any probe that it needs. */
void points_add_site(point_vector *points, const struct features *features, const struct site *site,
		     uint32_t cookie);
