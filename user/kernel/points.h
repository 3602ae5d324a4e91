/* Where in a file a site is probed, and which semaphores that raises. */
#pragma once

#include "catalog/catalog.h"
#include "kernel/features.h"
#include "kernel/link.h"

/* The cookie of a point that is there only to raise a semaphore. */
#define COOKIE_NONE UINT32_MAX

typedef VECTOR(struct probe_point) point_vector;

/*
 * How many bytes past the address in its note a site is probed: 1 on the 10-byte nop, else 0. An
 * operand that is relative to the program counter must allow for this.
 */
unsigned int site_probe_skew(const struct features *features, const struct site *site);
/* Adds the site, and a point for the semaphore of any probe that it needs. */
void points_add_site(point_vector *points, const struct features *features, const struct site *site,
		     uint32_t cookie);
