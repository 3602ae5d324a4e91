#include "activity/cpu_events.h"

#include <unistd.h>

#include "kernel/perf_event.h"
#include "os/cpus.h"
#include "util/error.h"

static int open_event(const struct cpu_events *events, unsigned int cpu)
{
	const struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
						    .size = sizeof(attributes),
						    .config = events->event,
						    .sample_period = events->period,
						    .exclude_idle = 1 };

	return perf_event_open_with(&attributes, (int)cpu, events->program);
}

static void close_event(int *fd)
{
	if (*fd)
		close(*fd);
	*fd = 0;
}

int cpu_events_update(struct cpu_events *events, unsigned int cpu_count)
{
	bool *is_online = memory_zeroed(cpu_count, sizeof(bool));
	int result = 0;

	cpus_read_online(is_online, cpu_count);
	vector_reach(&events->fds, cpu_count);
	for (unsigned int cpu = 0; cpu < cpu_count && result >= 0; cpu++) {
		int *fd = &events->fds.items[cpu];

		if (!is_online[cpu])
			close_event(fd);
		else if (!*fd && (result = open_event(events, cpu)) >= 0)
			*fd = result;
		/* The CPU is offline after all. */
		result = result == -ENODEV ? 0 : result;
	}
	free(is_online);
	return result < 0 ? result : 0;
}

void cpu_events_close(struct cpu_events *events)
{
	vector_for_each(fd, &events->fds)
		close_event(fd);
	vector_free(&events->fds);
}
