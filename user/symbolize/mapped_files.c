#include "symbolize/mapped_files.h"

#include <sys/stat.h>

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
	free(place->unwinding);
	free(place);
}

void mapped_files_forget_places(struct mapped_file *files)
{
	for (struct mapped_file *file = files; file; file = file->hh.next)
		hash_release_all(file->places, free_place);
}

static void free_file(struct mapped_file *file)
{
	hash_release_all(file->places, free_place);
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
