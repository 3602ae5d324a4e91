#include "os/cpus.h"

#include <fcntl.h>
#include <stdlib.h>

#include "os/file.h"
#include "util/units.h"

/* The file is a list such as 0-3,8. */
void cpus_read_online(bool *is_online, unsigned int count)
{
	struct buffer list = { 0 };
	const bool is_unknown =
		file_read_at(AT_FDCWD, "/sys/devices/system/cpu/online", MIB, &list);
	char *rest = buffer_string(&list);

	memset(is_online, is_unknown, count);
	for (char *range; !is_unknown && (range = strsep(&rest, ","));) {
		const unsigned long first = strtoul(range, &range, 10);
		const unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < count; cpu++)
			is_online[cpu] = true;
	}
	buffer_free(&list);
}
