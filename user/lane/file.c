#include "lane/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "helper/call.h"
#include "os/file.h"
#include "process/facts.h"
#include "util/text.h"

/* A process has one for each copy of libtracenote. */
#define MAX_CANDIDATES 16

bool lane_file_read(const struct lane_file *file, uint64_t offset, void *bytes, size_t size)
{
	return pread(file->fd, bytes, size, (off_t)(file->base + offset)) == (ssize_t)size;
}

bool lane_file_has_magic(const struct lane_file *file)
{
	char magic[sizeof(LANE_MAGIC) - 1];

	return lane_file_read(file, 0, magic, sizeof(magic)) &&
	       memcmp(magic, LANE_MAGIC, sizeof(magic)) == 0;
}

bool lane_file_read_header(const struct lane_file *file, struct lane_header *header)
{
	struct lane_notices after;

	return lane_file_read(file, 0, header, sizeof(*header)) &&
	       memcmp(header->magic, LANE_MAGIC, sizeof(header->magic)) == 0 &&
	       lane_file_read(file, offsetof(struct lane_header, notices), &after, sizeof(after)) &&
	       after.module_changes == header->notices.module_changes &&
	       after.module_changes % 2 == 0 && header->modules.count <= LANE_MAX_MODULES;
}

/* Only a nameless file in memory, which the process itself can write, is opened for writing. */
static int reopen_if_lane(int fd, const struct mapping *mapping)
{
	struct statfs system;
	struct stat status;

	if (fstatfs(fd, &system) || system.f_type != TMPFS_MAGIC || fstat(fd, &status) ||
	    status.st_nlink || status.st_ino != mapping->inode ||
	    !lane_file_has_magic(&(struct lane_file){ fd }))
		return -1;
	return open(file_descriptor_path(fd).text, O_RDWR | O_CLOEXEC);
}

/* A child maps its parent's lane until it has made its own, and for good after a bare clone. */
static bool is_made_by(const struct lane_file *file)
{
	uint32_t maker;

	return lane_file_read(file, offsetof(struct lane_header, pid), &maker, sizeof(maker)) &&
	       maker == process_own_tid(file->pid);
}

int lane_files_find(pid_t pid, lane_file_vector *files)
{
	const pid_t thread = process_live_thread(pid);
	mapping_vector mappings = { 0 };
	int result = thread ? process_read_shared_mappings(thread, &mappings) : -ESRCH;
	size_t candidates = 0;

	vector_for_each(mapping, &mappings) {
		struct lane_file file = { -1, 0, mapping->inode, pid };
		int fd;

		if (result < 0 || mapping->offset ||
		    (!text_starts_with(mapping->path, "/memfd:" LANE_FILE_NAME " ") &&
		     !strstr(mapping->path, LANE_FOLDER "/#")) ||
		    candidates++ >= MAX_CANDIDATES)
			continue;
		fd = process_open_mapping(thread, mapping);
		file.fd = fd < 0 ? -1 : reopen_if_lane(fd, mapping);
		if (file.fd >= 0 && is_made_by(&file))
			vector_push(files, file);
		else
			file_close(&file.fd);
		result += fd < 0;
		file_close(&fd);
	}
	mappings_free(&mappings);
	return result;
}

static int call_on_file(const struct lane_file *file, int (*work)(const struct helper_call *call),
			const void *input, size_t size)
{
	return helper_call_run(
		&(struct helper_call){ work, input, size, file->pid, .fds = { 1, { file->fd } } });
}

/* The input is an offset, and then the bytes. */
static int write_in_helper(const struct helper_call *call)
{
	const uint64_t *offset = call->input;
	const size_t size = call->input_size - sizeof(*offset);

	return pwrite(call->fds.items[0], offset + 1, size, (off_t)*offset) == (ssize_t)size
		       ? 0
		       : errno_code();
}

int lane_file_write(const struct lane_file *file, uint64_t offset, const void *bytes, size_t size)
{
	struct buffer input = { 0 };
	int result;

	buffer_add(&input, &offset, sizeof(offset));
	buffer_add(&input, bytes, size);
	result = call_on_file(file, write_in_helper, input.data, input.length);
	buffer_free(&input);
	return result;
}

static int allocate_in_helper(const struct helper_call *call)
{
	const int64_t *input = call->input;

	return fallocate(call->fds.items[0], (int)input[0], input[1], input[2]) ? errno_code() : 0;
}

int lane_file_allocate(const struct lane_file *file, int mode, uint64_t offset, uint64_t size)
{
	const uint64_t input[] = { mode, offset, size };

	return call_on_file(file, allocate_in_helper, input, sizeof(input));
}
