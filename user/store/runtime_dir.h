/*
 * A recorder's folder in the runtime directory. It is locked while the tracer lives, and holds its
 * socket, its history, its definitions and an empty file for each pid. The folder of a tracer that
 * died stays until it is recovered, and moves to NAME~1 and so on if the name is wanted again.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/vector.h"

#define HOME_SOCKET "control"
#define HOME_HISTORY "history"
#define HOME_DEFINITIONS "definitions.tn"

struct runtime_dir {
	char *name; /* the recorder's */
	char *path;
	int fd;
	bool is_alive;
};

typedef VECTOR(struct runtime_dir) runtime_dir_vector;

/* Whom a command is for: give one of the two. */
struct who {
	const char *name;
	pid_t pid;
};

const char *runtime_directory(void);
bool runtime_dir_name_is_valid(const char *name);

/* Sets `*moved_old` if a dead tracer's history was put aside. */
int runtime_dir_claim(struct runtime_dir *home, const char *name, bool *moved_old,
		      struct error *error);
/* Creates a file that only we can read. */
int runtime_dir_create(const struct runtime_dir *home, const char *file);
void runtime_dir_list_pid(const struct runtime_dir *home, pid_t pid, bool is_covered);
/* Deletes it and all in it. */
void runtime_dir_remove(const struct runtime_dir *home);
void runtime_dir_close(struct runtime_dir *home);

/* In name order, so the oldest of a name's dead tracers comes first. */
int homes_list(runtime_dir_vector *homes, struct error *error);
void homes_free(runtime_dir_vector *homes);
/* The one living recorder, or a dead one, that `who` names. */
int runtime_dir_find(const struct who *who, bool wants_alive, struct runtime_dir *home,
		     struct error *error);
