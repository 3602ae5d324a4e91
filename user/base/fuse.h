/* Tells the files that another user serves, and so can make us wait on for ever. */
#pragma once

#include <stdbool.h>

/* Follows the name of such a file in a message. */
#define FUSE_REFUSAL \
	"is on another user's FUSE mount, which could stall the tracer; copy it to a local disk"

/*
 * Whether the file is on a FUSE file system that neither root nor our own user mounted. `handle`
 * may be an O_PATH descriptor. The file system is never asked anything.
 */
bool fuse_is_foreign(int handle);
