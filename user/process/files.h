/* The files that processes map, each read into the catalog once. */
#pragma once

#include "catalog/load.h"
#include "process/process.h"

/* An object in one process. */
struct mapped_object {
	const struct object *object;
	uint64_t bias; /* what to add to the object's addresses */
};

typedef VECTOR(struct mapped_object) mapped_vector;

/* A file whose read lease a writer has broken. It is not read again until the writer is done. */
struct rewritten_file {
	uint64_t inode;
	uint64_t deadline;
};

struct stale_object {
	const struct object *object;
	int lease; /* its read lease, for the caller to close; may be negative */
};

/* Fill in the fields up to `seeks_dispatch`, and zero the rest. */
struct file_set {
	struct catalog *catalog;
	const struct descriptions *descriptions;
	void (*warn)(void *context, const char *text);
	void *context;
	/*
	 * May be NULL. Called for each file as it is loaded, and may give it sites with
	 * file_set_adopt.
	 */
	void (*opened)(void *context, int fd, const char *path, const char *root);
	bool is_for_listing; /* as in struct load_request */
	bool seeks_dispatch; /* as elf/dispatch.h does */
	struct known_file *files;
	struct known_file *files_by_inode;
	VECTOR(struct known_file *) with_probes;
	size_t without_probes;
	VECTOR(struct rewritten_file) rewritten;
	uint64_t deadline;  /* past it, scans time out as a helper call would; or 0 */
	bool awaits_writer; /* the last scan skipped a file that is being written */
	bool is_unfiltered;
	bool has_found_dispatch; /* it found a file that turns on Syscall User Dispatch */
};

/*
 * Sets `*object` to NULL for a file with no probes, or one that has failed before. Gives -EAGAIN
 * while the file is being overwritten.
 */
int file_set_load(struct file_set *set, int fd, const char *path, const char *root,
		  const struct object **object, struct error *error);
/*
 * As file_set_load, but a file with no probes gets an object too. The caller must add a site to it.
 */
int file_set_adopt(struct file_set *set, int fd, const char *path, struct object **object,
		   struct error *error);
/*
 * Appends the objects in a process's mappings, other than those in `seen`, which is then brought up
 * to date. Carries on past a file that cannot be used, and returns the last such failure.
 */
int file_set_scan(struct file_set *set, pid_t thread, mapping_vector *seen, mapped_vector *found,
		  struct error *error);
/*
 * Says that probes have no pid filter. A library's are then in programs that nobody has checked for
 * Syscall User Dispatch, so they stay off the 10-byte nop.
 */
void file_set_remove_filter(struct file_set *set);
/* The object that a scan has found in that mapping, or NULL. */
const struct object *file_set_object_of(const struct file_set *set, const struct mapping *mapping);
/* Whether such a file has been read. `*object` is NULL unless it has probes. */
bool file_set_knows(const struct file_set *set, uint64_t inode, int64_t size,
		    const struct object **object);
/* A site that is on and outside `mappings`, though other code of its file is in them; or NULL. */
const struct site *file_set_find_unmapped(const struct file_set *set,
					  const mapping_vector *mappings,
					  bool (*is_on)(void *context, const struct site *site),
					  void *context);
/* Removes an object whose file is being or has been written to, which makes its offsets wrong. */
bool file_set_take_changed(struct file_set *set, struct stale_object *stale);
/* Removes the first object that `matches`. `inode` is as /proc/PID/maps has it. */
bool file_set_take_if(struct file_set *set,
		      bool (*matches)(void *context, const struct object *object, uint64_t inode),
		      void *context, struct stale_object *stale);
void file_set_free(struct file_set *set);
