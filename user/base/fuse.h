/* Tells the files that another user serves, and so can make us wait on for ever. */
#pragma once

#include <stdbool.h>

/*
 * Whether the file is on a FUSE file system that neither root nor our own user mounted. `handle`
 * may be an O_PATH descriptor. The file system is never asked anything.
 */
bool fuse_is_foreign(int handle);
