/* A live query's programs, and what they are attached to. */
#pragma once

#include "kernel/attach.h"
#include "query/bpf/kernel.h"
#include "query/plan/files.h"

struct attached_program {
	int fd;
	struct probed_file *file; /* NULL if its site is in none */
	struct attach_set *set;
	probe_site_vector sites;
	uint32_t first_cookie;
	uint64_t offset_sum; /* of its points as last attached, to see if they have moved */
	bool awaits_hook;    /* its sites are in no file, and their type has not attached it yet */
};

/* Fill in `kernel` and `loop`, and zero the rest. */
struct query_programs {
	struct query_kernel *kernel;
	struct loop *loop;
	VECTOR(struct attached_program) items;
	VECTOR(int) events; /* the descriptors that `attach` hooks have made; closed at the end */
	uint32_t next_cookie;
};

/* Loads the programs for compiled sites of one file, or with no file for those in none. */
int programs_load(struct query_programs *programs, struct probed_file *file,
		  const probe_site_vector *sites, struct error *error);
/* Brings every link up to date. Returns 1 if anything is newly attached. */
int programs_attach(struct query_programs *programs, pid_t pid_filter, struct error *error);
/* Detaches from the file for good, and keeps `guard` up until that is done. */
void programs_retire(struct query_programs *programs, struct probed_file *file, int guard);
/* How many hits the kernel has skipped, as far as it tells. */
uint64_t programs_count_skipped(const struct query_programs *programs);
/* Returns once each run that has begun is over, of a program that does not sleep. */
void programs_wait_for_runs(void);
/* Returns once no program is running, provided that the globals say to stop. */
void programs_stop(struct query_programs *programs);
/* This can take the kernel a tenth of a second for each of its own sites. */
void programs_free(struct query_programs *programs);
