/* Recognises files that another user's FUSE server provides. It can block a read for ever. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The variable that turns this check off. */
#define FUSE_TRUST "TRACENOTE_TRUST_FUSE"

/*
 * Whether the file is on a FUSE file system that neither root nor our own user mounted, or on an
 * overlay that could have one as a layer. `handle` may be an O_PATH descriptor. `viewer` is a
 * thread whose mounts may include the file's, or 0. It can block on an overlay, so run it in a
 * helper call.
 */
bool fuse_may_be_foreign(int handle, pid_t viewer);
