/*
 * A recorder's folder in the runtime directory. It is locked while the tracer lives, and holds its
 * socket, its history, its definitions and an empty file for each pid. The folder of a tracer that
 * died stays until it is recovered, and moves to NAME~1 and so on if the name is wanted again.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

#define HOME_SOCKET "control"
#define HOME_HISTORY "history"
#define HOME_DEFINITIONS "definitions.tn"

struct home {
	char *name; /* the recorder's */
	char *path;
	int fd;
	bool is_alive;
};

typedef VECTOR(struct home) home_vector;

/* Whom a command is for: give one of the two. */
struct who {
	const char *name;
	pid_t pid;
};

const char *runtime_directory(void);
bool home_name_is_valid(const char *name);

/* Sets `*moved_old` if a dead tracer's history was put aside. */
int home_claim(struct home *home, const char *name, bool *moved_old, struct error *error);
/* Creates a file that only we can read. */
int home_create(const struct home *home, const char *file);
void home_list_pid(const struct home *home, pid_t pid, bool is_covered);
/* Deletes it and all in it. */
void home_remove(const struct home *home);
void home_close(struct home *home);

/* In name order, so the oldest of a name's dead tracers comes first. */
int homes_list(home_vector *homes, struct error *error);
void homes_free(home_vector *homes);
/* The one living recorder, or a dead one, that `who` names. */
int home_find(const struct who *who, bool wants_alive, struct home *home, struct error *error);
