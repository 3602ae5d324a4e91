/*
 * Which file is at each address of each traced process. Records are read late, so what a process
 * has unmapped is remembered, with its file open, until the records from before that have been
 * read.
 */
#pragma once

#include "dwarf/code.h"
#include "process/process.h"
#include "trace/frames.h"
#include "util/hash.h"

/* Changes when the file is written to. */
struct file_version {
	uint64_t device;
	uint64_t inode;
	int64_t size;
	int64_t modified[2];
};

/* What has been worked out for one address in a file. */
struct known_place {
	uint64_t offset;
	uint64_t address;
	frame_vector frames; /* innermost first; more than one where functions are inlined */
	Dwarf_Frame *unwinding;
	bool has_sought_unwinding;
	UT_hash_handle hh;
};

struct mapped_file {
	struct file_version version;
	struct code_file *code;
	size_t users; /* mappings, and those who keep it */
	struct known_place *places;
	UT_hash_handle hh;
};

/* Zeroed, it is empty. */
struct address_spaces {
	struct space *processes;
	struct mapped_file *files;
	size_t place_count;
};

struct file_version file_version_of(int fd);
/* Borrows `fd`. NULL for a file that is not code, or if too many are open. */
struct mapped_file *address_spaces_add_file(struct address_spaces *spaces, int fd, const char *path,
					    const char *root);

/* `mappings` are the process's as of now. */
void address_spaces_update(struct address_spaces *spaces, pid_t pid, pid_t thread,
			   const mapping_vector *mappings);
/* The same, but it reads them. */
void address_spaces_read(struct address_spaces *spaces, pid_t pid);
/* At `time` the process began as a copy of `parent`. With 0, it executed a program, or ended. */
void address_spaces_replace(struct address_spaces *spaces, pid_t pid, pid_t parent, uint64_t time);
/* The file that was at `address` at `time`, and the offset in it. NULL if none is known. */
struct mapped_file *address_spaces_find(struct address_spaces *spaces, pid_t pid, uint64_t time,
					uint64_t address, uint64_t *offset);
/* No record from before `time` is still to come. */
void address_spaces_forget(struct address_spaces *spaces, uint64_t time);
void address_spaces_forget_places(struct address_spaces *spaces);
void address_spaces_free(struct address_spaces *spaces);
