/*
 * A recorder's folder, under runtime_root(). It is locked while the tracer lives, and holds its
 * socket, its history, its definitions and an empty file for each pid. The folder of a tracer that
 * died stays until it is recovered, and moves to NAME~1 and so on if the name is wanted again.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/vector.h"

#define SOCKET_FILE "control"
#define HISTORY_FILE "history"
#define KERNEL_HISTORY_FILE "history-kernel" /* only once waits or samples have been on */
#define DEFINITIONS_FILE "definitions.tn"

struct runtime_dir {
	char *name; /* the recorder's */
	char *path;
	int fd;
	bool is_alive; /* its tracer holds the lock */
};

typedef VECTOR(struct runtime_dir) runtime_dir_vector;

/* Which recorder a command is for (WHO in the usage). Give one of the two. */
struct who {
	const char *name;
	pid_t pid;
};

struct runtime_root {
	char path[PATH_MAX];
};

/*
 * $TRACENOTE_RUNTIME_DIR, or /run/tracenote, or for a user who cannot write that a folder of
 * theirs.
 */
struct runtime_root runtime_root(void);
/* For the end of a message that no recorder was found. It may be empty. */
const char *runtime_root_hint(void);
bool runtime_dir_name_is_valid(const char *name);

/* Makes and locks the folder. Sets `*moved_old` if a dead tracer's folder was moved aside. */
int runtime_dir_claim(struct runtime_dir *dir, const char *name, bool *moved_old,
		      struct error *error);
/* Creates a file that only we can read. */
int runtime_dir_create(const struct runtime_dir *dir, const char *file);
/* Adds or removes the file by which `-p PID` finds this recorder. */
void runtime_dir_list_pid(const struct runtime_dir *dir, pid_t pid, bool is_covered);
/* Deletes the folder and its files. */
void runtime_dir_remove(const struct runtime_dir *dir);
void runtime_dir_close(struct runtime_dir *dir);

/* In name order, so the oldest of a name's dead tracers comes first. */
int runtime_dirs_list(runtime_dir_vector *dirs, struct error *error);
void runtime_dirs_free(runtime_dir_vector *dirs);
/* The one living recorder, or a dead one, that `who` names. */
int runtime_dir_find(const struct who *who, bool wants_alive, struct runtime_dir *dir,
		     struct error *error);
