/*
 * Keeps one program attached to a changing list of points in each of many files.
 *
 * A change attaches the new link before the old one is closed, so no hit is dropped. In between,
 * the program runs twice for a hit: first with a higher generation in the top of its cookie, then
 * with a lower one. It must skip the second (see is_repeat in bpf/capture.bpf.c).
 */
#pragma once

#include "kernel/points.h"
#include "os/loop.h"

struct attach_request {
	uint64_t key;     /* identifies the list from one change to the next */
	int fd;           /* the file */
	const char *path; /* for errors */
	pid_t pid;        /* 0 for every process */
	point_vector points;
};

struct attach_set;

/* Borrows `program`, which was loaded with features_attach_type. */
struct attach_set *attach_set_new(struct loop *loop, const struct features *features, int program,
				  bool on_return);
/* Runs the loop until every link is closed, or closing is stuck. */
void attach_set_free(struct attach_set *set);

/* Returns 1 if anything is newly attached, and 0 if not. A failure changes nothing. */
int attach_set_update(struct attach_set *set, struct attach_request *request, struct error *error);
void attach_set_remove(struct attach_set *set, uint64_t key);
void attach_set_remove_all(struct attach_set *set);
/* Links close in the background. Calls `done`, maybe at once, when all removed so far have. */
void attach_set_when_closed(struct attach_set *set, void (*done)(void *context), void *context);
/* The same, but also if closing is stuck, as it is while a hit waits for a page. */
void attach_set_when_settled(struct attach_set *set, void (*done)(void *context), void *context);
