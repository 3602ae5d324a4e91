/* The files that traced processes have mapped as code. Each is opened once, whoever maps it. */
#pragma once

#include "dwarf/code.h"
#include "elf/symbols.h"
#include "records/frames.h"
#include "util/hash.h"

/* Changes when the file is written to. */
struct file_version {
	uint64_t device;
	uint64_t inode;
	int64_t size;
	int64_t modified[2];
};

/* What has been worked out for one address in a file. It is cached, as DWARF is slow to search. */
struct known_place {
	uint64_t offset;
	uint64_t address;
	frame_vector frames; /* innermost first; more than one where functions are inlined */
	const struct call_frame *unwinding;
	bool has_sought_unwinding;
	UT_hash_handle hh;
};

/* A table of these is a pointer to its first, or NULL. */
struct mapped_file {
	struct file_version version;
	struct code_file *code;
	size_t users;               /* one that has none may be closed */
	uint64_t idle_since;        /* when it was first found to have none, or 0 */
	struct known_place *places; /* by offset */
	void *call_frames;          /* a tree for tsearch, as one serves many places */
	function_vector unsized;    /* functions whose symbols have no size, as in assembly */
	bool has_sought_unsized;
	UT_hash_handle hh;
};

struct file_version file_version_of(int fd);
/* Borrows `fd`. NULL for a file that is not code, or if too many are open. */
struct mapped_file *mapped_files_add(struct mapped_file **files, struct code_files *code_files,
				     int fd, const char *path, const char *root);
/* Closes those that have had no users for a while, and the oldest if there are many. */
void mapped_files_close_idle(struct mapped_file **files, uint64_t now);
void mapped_files_forget_places(struct mapped_file *files);
/* As code_file_frame, but it lasts as long as the file's places. */
const struct call_frame *mapped_file_call_frame(struct mapped_file *file, uint64_t address);
void mapped_files_free(struct mapped_file **files);
