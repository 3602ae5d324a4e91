/* The files that a script's probes are in, and the sites that they have there. */
#pragma once

#include "query/probes/plan.h"

struct probed_file {
	dev_t device;
	ino_t inode;
	char *path;
	int fd;
	int guard;                   /* for a file that a probe names; otherwise negative */
	const struct object *object; /* NULL if it has no USDT probes, or they have not been read */
	bool *is_named;              /* for each probe: whether it is one of this file's */
	bool is_bound;               /* what its probes match has been added to the plan */
	bool is_loaded;              /* and its programs have been made */
	bool is_retired;
	probe_site_vector sites;
};

/* Fill in the first five, and zero the rest. */
struct probed_files {
	struct plan *plan;
	const struct query_options *options;
	struct catalog *catalog;
	struct follower *follower; /* may be NULL */
	bool is_for_listing;       /* as in struct load_request */
	VECTOR(struct probed_file *) items;
};

/* Adds a file that a traced process maps, where probes with no path apply. */
void probed_files_add_mapped(struct probed_files *files, const struct object *object);
/* Adds the files that probes name. `pid` is a traced process to look in, or 0. */
int probed_files_add_named(struct probed_files *files, pid_t pid, struct error *error);
/* Adds the sites of the files that are new to the plan. */
int probed_files_bind(struct probed_files *files, struct error *error);
int probed_file_bind_functions(struct plan *plan, struct probed_file *file, bool is_for_listing,
			       struct error *error);
void probed_files_free(struct probed_files *files);
