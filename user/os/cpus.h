/* Which CPUs are online. A machine may have room for many more. */
#pragma once

#include <stdbool.h>

/* Sets one flag for each CPU below `count`. If the kernel does not say, all are taken as online. */
void cpus_read_online(bool *is_online, unsigned int count);
