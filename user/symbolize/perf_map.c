#include "symbolize/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "helper/fuse.h"
#include "helper/untrusted.h"
#include "os/clock.h"
#include "os/file.h"
#include "process/process.h"
#include "util/number.h"

#define MAX_MAP_SIZE (64 * MIB)
/* For an address with no time, a read waits this many times as long as the last one took. */
#define READ_PAUSE_FACTOR 10

/* Gives -EEXIST for a /tmp that is ours, which needs no descriptor. */
static int open_folder(const struct helper_call *call)
{
	char path[sizeof("/proc/2147483647/root/tmp")];
	struct stat ours, theirs;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/root/tmp", *(const pid_t *)call->input);
	fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno_code();
	if (fstatat(fd, "", &theirs, AT_EMPTY_PATH | AT_STATX_DONT_SYNC) || lstat("/tmp", &ours) ||
	    ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)
		return fd;
	close(fd);
	return -EEXIST;
}

void perf_map_note_process(struct perf_map *map, pid_t pid)
{
	const struct process_identity identity = process_identify(pid);
	const int folder = identity.thread
				   ? helper_call_run(&(struct helper_call){
					     open_folder, &identity.thread, sizeof(pid_t),
					     SUBJECT_DEBUG_FILES, .gives_descriptor = true })
				   : -ESRCH;

	if (folder < 0 && folder != -EEXIST)
		return;
	if (map->folder)
		close(map->folder);
	map->folder = MAX(folder, 0);
	map->own_pid = identity.own_pid;
	map->user = identity.user;
}

void perf_map_inherit(struct perf_map *child, pid_t pid, const struct perf_map *parent,
		      pid_t parent_pid)
{
	perf_map_free(child);
	if (!parent->folder && parent->own_pid == parent_pid)
		*child = (struct perf_map){ pid, parent->user };
}

struct map_request {
	pid_t pid;
	pid_t own_pid;
	uid_t user;
	uint64_t offset;
};

static int read_map(const struct helper_call *call)
{
	const struct map_request *request = call->input;
	char path[sizeof("/tmp/perf-2147483647.map")];
	struct stat status;
	int fd, result = -EPERM;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", request->own_pid);
	fd = openat(call->fds.count ? call->fds.items[0] : AT_FDCWD,
		    call->fds.count ? basename(path) : path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno_code();
	if (!fuse_may_be_foreign(fd, request->pid) && fstat(fd, &status) == 0 &&
	    S_ISREG(status.st_mode) && status.st_uid == request->user)
		result = file_read_range(AT_FDCWD, file_descriptor_path(fd).text, request->offset,
					 MAX_MAP_SIZE - request->offset, call->output);
	close(fd);
	return result;
}

static bool read_from(const struct perf_map *map, pid_t pid, uint64_t offset, struct buffer *text)
{
	const struct map_request request = { pid, map->own_pid, map->user, offset };

	text->length = 0;
	return map->own_pid && helper_call_run(&(struct helper_call){
				       read_map, &request, sizeof(request), SUBJECT_DEBUG_FILES,
				       text, .fds = { map->folder != 0, { map->folder } } }) == 0;
}

/* A line is a start and a size in hexadecimal, and a name. */
static void add_line(struct perf_map *map, char *line)
{
	const uint64_t start = strtoull(line, &line, 16), size = strtoull(line, &line, 16);

	line[strcspn(line, "\r")] = '\0';
	if (*line == ' ' && line[1] && size && size <= UINT32_MAX)
		name_table_add(&map->names, start, size, line + 1);
}

/* Takes the whole lines of a text that starts with `known` bytes that have been taken before. */
static void add_lines(struct perf_map *map, struct buffer *text, size_t known)
{
	char *end = memrchr(buffer_string(text), '\n', text->length), *line = text->data + known;
	const size_t length = end ? end + 1 - text->data : 0;

	if (length <= known)
		return;
	map->length += length - known;
	memcpy(map->tail, text->data + length - MIN(length, sizeof(map->tail)),
	       MIN(length, sizeof(map->tail)));
	for (; line < text->data + length; line = end + 1) {
		end = rawmemchr(line, '\n');
		*end = '\0';
		add_line(map, line);
	}
}

static void read_new_lines(struct perf_map *map, pid_t pid)
{
	size_t known = MIN(map->length, sizeof(map->tail));
	struct buffer text = { 0 };
	bool is_read;

	perf_map_note_process(map, pid);
	is_read = read_from(map, pid, map->length - known, &text);
	if (is_read && known && (text.length < known || memcmp(text.data, map->tail, known) != 0)) {
		name_table_free(&map->names);
		map->length = known = 0;
		is_read = read_from(map, pid, 0, &text);
	}
	if (is_read)
		add_lines(map, &text, known);
	buffer_free(&text);
}

const char *perf_map_find(struct perf_map *map, pid_t pid, uint64_t time, uint64_t address,
			  uint64_t *offset)
{
	const uint64_t now = clock_now();
	const bool has_time = time <= now; /* LATEST_MAPPINGS is not one */

	if (!has_time ? now > map->read_at + map->read_cost * READ_PAUSE_FACTOR
		      : time > map->read_at) {
		read_new_lines(map, pid);
		map->read_at = now;
		map->read_cost = MIN(clock_now() - now, MILLISECOND);
	}
	return name_table_find(&map->names, address, offset);
}

void perf_map_free(struct perf_map *map)
{
	if (map->folder)
		close(map->folder);
	name_table_free(&map->names);
	*map = (struct perf_map){ 0 };
}
