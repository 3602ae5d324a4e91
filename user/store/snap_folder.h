/*
 * What follows each snap that is written: the command of --on-snap, and the limit of --keep-snaps.
 */
#pragma once

#include "os/loop.h"
#include "store/console.h"
#include "store/retention.h"
#include "store/snap_command.h"

struct snap_policy {
	const char *directory; /* absolute */
	struct snap_limit limit;
	struct snap_command command;
};

/* Set the first five, and zero the rest. */
struct snap_folder {
	const struct snap_policy *policy;
	const struct session *session;
	struct loop *loop;
	struct console *console;
	const size_t *writing; /* how many snaps are being written */
	string_vector waiting; /* the paths that the command has yet to run on */
	char *running; /* and the one that it runs on now, "" until that is trimmed, or NULL */
	struct spared_snaps spared;
	int result;
	struct error error;
};

/* Deletes old snaps, and frees `spared`. It may be called on any thread. */
int snap_folder_trim(const struct snap_folder *folder, struct spared_snaps *spared,
		     struct error *error);
/* The newest, and those that the command has yet to finish with. */
struct spared_snaps snap_folder_spared(const struct snap_folder *folder);
/* Runs the command on a snap, after the earlier ones. */
void snap_folder_announce(struct snap_folder *folder, const char *path);

static inline bool snap_folder_is_busy(const struct snap_folder *folder)
{
	return folder->running;
}
