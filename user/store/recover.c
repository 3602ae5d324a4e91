#include "store/recover.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "os/file.h"
#include "store/image.h"
#include "trace/reader.h"

static bool add_history(const struct runtime_dir *dir, const char *file, struct snapshot *snapshot)
{
	int fd = openat(dir->fd, file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	void *memory = MAP_FAILED;
	struct stat status;
	bool is_history = false;

	if (fd >= 0 && fstat(fd, &status) == 0)
		memory = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (memory != MAP_FAILED) {
		is_history = history_image_take(&snapshot->image, memory, status.st_size);
		munmap(memory, status.st_size);
	}
	file_close(&fd);
	return is_history;
}

static int read_histories(const struct runtime_dir *dir, struct snapshot *snapshot,
			  struct error *error)
{
	add_history(dir, KERNEL_HISTORY_FILE, snapshot);
	if (!add_history(dir, HISTORY_FILE, snapshot))
		return error_set(
			error, -EINVAL,
			"%s holds no history that this version can read; delete that folder",
			dir->path);
	return 0;
}

static void copy_definitions(struct trace_reader *reader, struct snapshot *snapshot)
{
	const struct trace_facts *facts = trace_reader_facts(reader);

	for (size_t i = 0; i < trace_reader_site_end(reader); i++)
		vector_push(&snapshot->sites, trace_reader_site(reader, i));
	vector_for_each(frame, trace_reader_frames(reader))
		vector_push(&snapshot->frames, *frame);
	snapshot->facts.session = session_copy(&facts->session, "recovered after the tracer died");
	vector_for_each(process, &facts->processes)
		vector_push(&snapshot->facts.processes,
			    (struct traced_process){ process->pid, string_copy(process->command) });
	snapshot->facts.summary.recovered = true;
}

int runtime_dir_recover(const struct runtime_dir *dir, char **path, struct error *error)
{
	char *definitions = string_format("%s/%s", dir->path, DEFINITIONS_FILE);
	struct trace_reader *reader = NULL;
	struct snapshot snapshot = { 0 };
	const bool is_named = *path;
	int result = read_histories(dir, &snapshot, error);

	/* That file has no records, so opening it reads it all. */
	if (!result)
		result = trace_reader_open(definitions, &reader, error);
	if (!result) {
		copy_definitions(reader, &snapshot);
		if (!is_named) {
			char *here = file_absolute_path(".");

			*path = snapshot_choose_path(here,
						     snapshot.facts.processes.count
							     ? snapshot.facts.processes.items[0].pid
							     : 0,
						     &(unsigned int){ 0 });
			free(here);
		}
		result = snapshot_write(&snapshot, *path, !is_named, error);
	}
	if (!result)
		runtime_dir_remove(dir);
	snapshot_free(&snapshot);
	trace_reader_close(reader);
	free(definitions);
	return result;
}
