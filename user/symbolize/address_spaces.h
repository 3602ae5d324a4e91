/*
 * Which file is at each address of each traced process, now and in the recent past. Records are
 * read some time after their hits, so a process's earlier mappings are kept, with their files open,
 * until address_spaces_forget says that no record needs them.
 */
#pragma once

#include "process/process.h"
#include "symbolize/mapped_files.h"
#include "symbolize/name_table.h"
#include "symbolize/unmapped_files.h"

/* What stands for the file of code that a perf map names. */
#define GENERATED_CODE "[jit]"

/* Zeroed, it is empty. */
struct address_spaces {
	struct address_space *processes; /* in the order of their last update */
	struct mapped_file *files;
	struct code_files code_files;
	struct mapped_file *vdso; /* opened at the first address that is in no file */
	size_t vdso_size;
	struct name_table kernel_symbols; /* read at the first address in the kernel */
	size_t perf_maps_size;            /* of their text */
	size_t size;                      /* in bytes, of the processes and their mappings */
	/*
	 * For a user that keeps processes after they have ended: past this size, those that were
	 * updated longest ago are dropped. 0 is no limit.
	 */
	size_t size_limit;
	/*
	 * A child's records can be read before its fork is, and after it has gone. If such a fork
	 * gave it the memory that it had at `*time`, this returns the parent and sets `*time` to
	 * the fork's. Otherwise it returns 0. It may be NULL.
	 */
	pid_t (*find_unread_fork)(const void *context, pid_t pid, uint64_t *time);
	const void *context;
	/* Called at most once, if an address may have been given the wrong file. It may be NULL. */
	void (*warn)(void *context, const char *text);
	void *warn_context;
};

struct file_location {
	const char *path;         /* NULL if no file is known there; it lasts until the next call */
	struct mapped_file *file; /* also NULL if it cannot be read as code */
	uint64_t offset;
	/*
	 * For code that a perf map names. `offset` is then from its start. It lasts as `path` does.
	 */
	const char *generated;
};

struct region {
	struct mapping mapping;
	struct mapped_file *file; /* may be NULL */
	uint64_t last_found;      /* the latest time that a search gave it for */
};

/* As mapped_files_add. */
struct mapped_file *address_spaces_add_file(struct address_spaces *address_spaces, int fd,
					    const char *path, const char *root);
/* `mappings` are the process's, as read between `read_at` and now. */
void address_spaces_update(struct address_spaces *address_spaces, pid_t pid, pid_t thread,
			   const mapping_vector *mappings, uint64_t read_at);
/* The same, but it reads them. A process that is gone keeps those that it had. */
void address_spaces_read(struct address_spaces *address_spaces, pid_t pid);
/* At `time` the process was forked from `parent`. With 0, it executed a program, or ended. */
void address_spaces_replace(struct address_spaces *address_spaces, pid_t pid, pid_t parent,
			    uint64_t time);
/* What was at `address` at `time`. An unknown address makes it read the mappings again. */
struct file_location address_spaces_find(struct address_spaces *address_spaces, pid_t pid,
					 uint64_t time, uint64_t address);
/* Its mappings as they were last read, by address. They last until the next call. */
const struct region *address_spaces_regions(const struct address_spaces *address_spaces, pid_t pid,
					    size_t *count);
/* No search will be for a time before `time`. */
void address_spaces_forget(struct address_spaces *address_spaces, uint64_t time);
void address_spaces_free(struct address_spaces *address_spaces);
