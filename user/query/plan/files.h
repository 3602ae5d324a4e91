/* The files that a script's probes are in, and the sites that they have there. */
#pragma once

#include "dwarf/code.h"
#include "query/plan/options.h"
#include "query/plan/plan.h"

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
	bool is_unmapped; /* a probe names it, and no traced process has been seen to map it */
	probe_site_vector sites;
};

/* Fill in the fields up to `is_for_listing`, and zero the rest. */
struct probed_files {
	struct plan *plan;
	const struct query_options *options;
	struct catalog *catalog;
	struct follower *follower; /* may be NULL */
	bool is_for_listing;       /* as in struct load_request */
	VECTOR(struct probed_file *) items;
	pid_t pid; /* as probed_files_add_named was given it */
};

/* Adds a file that a traced process maps, where probes with no path apply. */
void probed_files_add_mapped(struct probed_files *files, const struct object *object);
/* The same for a file with no tracepoints, where a function's probe with a wildcard may. */
void probed_files_add_opened(struct probed_files *files, int fd, const char *path);
/* Adds the files that probes name. `pid` is a traced process to look in, or 0. */
int probed_files_add_named(struct probed_files *files, pid_t pid, struct error *error);
/* Adds the sites of the files that are new to the plan. */
int probed_files_bind(struct probed_files *files, struct error *error);
/* Warns of each file that a probe names and that no traced process has mapped. */
void probed_files_remark_on_unmapped(struct probed_files *files);

void probed_files_free(struct probed_files *files);

/* What the `bind_file` hooks of a file's probes share, so that the file is read once. */
struct file_binding {
	struct plan *plan;
	struct probed_file *file;
	const struct probed_files *files;
	pid_t thread; /* of the traced process, or 0 */
	struct elf_file *elf;
	struct code_file
		*code; /* the same file; NULL for another machine's, which is only listed */
	struct elf_file foreign;
	struct code_files code_files;
	struct keyed_site *sites;
};

/* Where the file's site with this key is kept, for plan_bind. The probe types choose the keys. */
struct probe_site **file_binding_site(struct file_binding *binding, uint64_t key);
