#include "symbolize/mapped_files.h"

#include <search.h>

#include <sys/stat.h>

#include "dwarf/unwind.h"
#include "util/units.h"

#define MAX_OPEN_FILES 4096
/* Kept though nobody maps them, since the same programs tend to be run again. */
#define MAX_IDLE_FILES 64
/* But not for long, as an open file keeps its space after it is deleted, and its mount busy. */
#define MAX_IDLE_TIME SECOND

struct file_version file_version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_version){ status.st_dev,
				      status.st_ino,
				      status.st_size,
				      { status.st_mtim.tv_sec, status.st_mtim.tv_nsec } };
}

struct mapped_file *mapped_files_add(struct mapped_file **files, struct code_files *code_files,
				     int fd, const char *path, const char *root)
{
	const struct file_version version = file_version_of(fd);
	struct mapped_file *file;
	struct code_file *code;

	HASH_FIND(hh, *files, &version, sizeof(version), file);
	if (file || HASH_COUNT(*files) >= MAX_OPEN_FILES)
		return file;
	code = code_file_open(code_files, fd, path, root);
	if (!code)
		return NULL;
	file = memory_copy(&(struct mapped_file){ version, code }, sizeof(*file));
	HASH_ADD(hh, *files, version, sizeof(version), file);
	return file;
}

static void free_place(struct known_place *place)
{
	vector_free(&place->frames);
	free(place);
}

static void forget_places(struct mapped_file *file)
{
	hash_release_all(file->places, free_place);
	tdestroy(file->call_frames, free);
	file->call_frames = NULL;
}

void mapped_files_forget_places(struct mapped_file *files)
{
	for (struct mapped_file *file = files; file; file = file->hh.next)
		forget_places(file);
}

/* Two that overlap are equal. */
static int compare_call_frames(const void *left, const void *right)
{
	const struct call_frame *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

const struct call_frame *mapped_file_call_frame(struct mapped_file *file, uint64_t address)
{
	struct call_frame **known = tfind(&(struct call_frame){ address, address + 1 },
					  &file->call_frames, compare_call_frames);
	struct call_frame *asked = known ? NULL : code_file_frame(file->code, address);

	if (!asked)
		return known ? *known : NULL;
	known = tsearch(asked, &file->call_frames, compare_call_frames);
	if (!known || *known != asked)
		free(asked);
	if (!known)
		return NULL;
	(*known)->start = address;
	return *known;
}

static void free_file(struct mapped_file *file)
{
	forget_places(file);
	vector_free(&file->unsized);
	code_file_close(file->code);
	free(file);
}

void mapped_files_close_idle(struct mapped_file **files, uint64_t now)
{
	struct mapped_file *file, *next;
	size_t idle = 0;

	HASH_ITER(hh, *files, file, next)
		idle += !file->users;
	HASH_ITER(hh, *files, file, next) {
		file->idle_since = file->users ? 0 : file->idle_since ?: now;
		if (file->users ||
		    (idle <= MAX_IDLE_FILES && file->idle_since + MAX_IDLE_TIME > now))
			continue;
		idle--;
		HASH_DEL(*files, file); // NOLINT(clang-analyzer-unix.Malloc)
		free_file(file);
	}
}

void mapped_files_free(struct mapped_file **files)
{
	hash_release_all(*files, free_file);
}
