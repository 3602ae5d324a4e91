/* The files that processes map, each read into the catalog once. */
#pragma once

#include "catalog/load.h"
#include "target/process.h"

/* An object in one process. */
struct mapped_object {
	const struct object *object;
	uint64_t bias; /* what to add to the object's addresses */
};

typedef VECTOR(struct mapped_object) mapped_vector;

/* Fill in the first four, and zero the rest. */
struct file_set {
	struct catalog *catalog;
	const struct descriptions *descriptions;
	void (*warn)(void *context, const char *text);
	void *context;
	struct known_file *files;
	VECTOR(struct known_file *) with_probes;
	size_t without_probes;
};

/* Sets `*object` to NULL for a file with no probes, or one that has failed before. */
int file_set_load(struct file_set *set, int fd, const char *path, const char *root,
		  const struct object **object, struct error *error);
/*
 * Appends the objects in a process's mappings, other than those in `seen`, which is then brought up
 * to date. Carries on past a file that cannot be used, and returns the last such failure.
 */
int file_set_scan(struct file_set *set, pid_t thread, mapping_vector *seen, mapped_vector *found,
		  struct error *error);
/* An object whose file has been written to since, so that its offsets are now wrong. Or NULL. */
const struct object *file_set_take_changed(struct file_set *set);
/* An object from tn_register that no process has mapped any more. Or NULL. */
const struct object *file_set_take_unused(struct file_set *set,
					  bool (*is_mapped)(void *context, uint64_t inode),
					  void *context);
void file_set_free(struct file_set *set);
