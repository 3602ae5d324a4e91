/* Which file a probe's path means. Failures are a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * As the thread sees it, or else as we do. With no path it is the thread's program. `thread` may be
 * 0.
 */
int path_open(const char *path, pid_t thread);
bool thread_maps_file(pid_t thread, int fd);
/* Opens the file that the path led to when the thread mapped it, if it has been replaced since. */
int path_open_replaced(const char *path, pid_t thread);
/*
 * Whether a path with wildcards matches a file that a process maps. One with no slash is for its
 * name.
 */
bool path_matches_mapped(const char *pattern, const char *path);
