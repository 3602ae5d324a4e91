/* Finds the lanes in a core dump. */
#pragma once

#include "lane/file.h"

struct core_dump {
	lane_file_vector lanes;      /* each has a descriptor of its own */
	char name[THREAD_NAME_SIZE]; /* of its first thread */
	char *command;
};

/* Fails if it has no whole lane. */
int core_dump_read(const char *path, struct core_dump *core, struct error *error);
