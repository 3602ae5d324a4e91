#include "cli/progress.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"

#define QUIET_START (300 * MILLISECOND)
#define INTERVAL (100 * MILLISECOND)
#define RECORDS_PER_CLOCK_READ 4096
#define LINE_WIDTH 60

static uint64_t total_size(const struct tn_reader *reader)
{
	uint64_t size = 0;
	struct stat status;

	vector_for_each(file, &reader->sources) {
		if (strcmp(file->source.path, "-") == 0 || stat(file->source.path, &status) ||
		    !S_ISREG(status.st_mode))
			return 0;
		size += status.st_size;
	}
	return size;
}

struct progress progress_start(const struct tn_reader *reader)
{
	return (struct progress){ reader, total_size(reader),
				  .show_at = isatty(STDERR_FILENO) ? clock_now() + QUIET_START
								   : UINT64_MAX };
}

void progress_count(struct progress *progress)
{
	uint64_t bytes = 0;

	if (++progress->records % RECORDS_PER_CLOCK_READ || clock_now() < progress->show_at)
		return;
	vector_for_each(file, &progress->reader->sources)
		bytes += trace_reader_bytes(file->reader);
	fprintf(stderr, "\rtracenote: read %llu records", (unsigned long long)progress->records);
	if (bytes <= progress->size && progress->size)
		fprintf(stderr, ", %llu%%", (unsigned long long)(100 * bytes / progress->size));
	progress->is_shown = true;
	progress->show_at = clock_now() + INTERVAL;
}

void progress_end(struct progress *progress)
{
	if (progress->is_shown)
		fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
}
