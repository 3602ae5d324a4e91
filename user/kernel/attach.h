/*
 * Keeps one program attached to a changing list of points in each of many files.
 *
 * A change attaches the new link before the old one is closed, so no hit is dropped. In between,
 * the program runs twice for a hit: first with a higher generation in the top of its cookie, then
 * with a lower one. It must skip the second (see is_repeat in bpf/capture.bpf.c).
 */
#pragma once

#include "catalog/catalog.h"
#include "kernel/features.h"
#include "kernel/link.h"
#include "os/loop.h"

/* The cookie of a point that is there only to raise a semaphore. */
#define COOKIE_NONE UINT32_MAX

typedef VECTOR(struct probe_point) point_vector;

struct attach_request {
	uint64_t key;     /* names the list from one change to the next */
	int fd;           /* the file */
	const char *path; /* for errors */
	pid_t pid;        /* 0 for every process */
	point_vector points;
};

struct attach_set;

/* Borrows `program`, which was loaded with features_attach_type. */
struct attach_set *attach_set_new(struct loop *loop, const struct features *features, int program,
				  bool on_return);
/* Runs the loop until every link is closed, or the kernel has stopped closing them. */
void attach_set_free(struct attach_set *set);

/* Returns 1 if anything is newly attached, and 0 if not. A failure changes nothing. */
int attach_set_update(struct attach_set *set, struct attach_request *request, struct error *error);
void attach_set_remove(struct attach_set *set, uint64_t key);
void attach_set_remove_all(struct attach_set *set);
/*
 * Links are closed in the background. Calls `done`, maybe at once, when those given up so far are.
 */
void attach_set_when_closed(struct attach_set *set, void (*done)(void *context), void *context);
/* The same, but also once the kernel has stopped closing them, as for a hit that is stuck. */
void attach_set_when_settled(struct attach_set *set, void (*done)(void *context), void *context);

/*
 * How far past the address in its note a site is probed. Operands relative to it must allow for
 * this.
 */
unsigned int site_probe_skew(const struct features *features, const struct site *site);
/* Adds the site, and a point for the semaphore of any probe that it needs. */
void points_add_site(point_vector *points, const struct features *features, const struct site *site,
		     uint32_t cookie);
