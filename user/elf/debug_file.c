#include "elf/debug_file.h"

#include <unistd.h>
#include <zlib.h>

#include "elf/reading.h"
#include "helper/untrusted.h"
#include "util/number.h"

#define MAX_CHECKSUMMED_SIZE GIB

static bool has_checksum(int fd, uint32_t wanted)
{
	uint32_t checksum = 0;
	uint8_t block[16384];
	off_t offset = 0;

	for (ssize_t got; (uint64_t)offset < MAX_CHECKSUMMED_SIZE &&
			  (got = read_without_lock(fd, block, sizeof(block), offset)) > 0;
	     offset += got)
		checksum = crc32(checksum, block, got);
	return checksum == wanted;
}

/* What tells that a debug file belongs to its program: the build id, or failing that a CRC. */
struct debug_link {
	char *build_id;
	const char *name;
	uint32_t checksum;
};

void debug_file_close(struct elf_file *debug)
{
	if (!debug)
		return;
	close(debug->fd);
	free((char *)debug->path);
	elf_file_close(debug);
	free(debug);
}

static struct elf_file *open_linked(const struct debug_link *link, const char *path)
{
	const int fd = open_debug_file(path);
	struct elf_file file, *debug;
	struct error ignored;
	char *build_id;

	if (fd < 0)
		return NULL;
	if (elf_file_open(&file, fd, path, &ignored)) {
		close(fd);
		return NULL;
	}
	file.path = string_copy(path);
	debug = memory_copy(&file, sizeof(file));
	build_id = elf_file_build_id(debug);
	if (link->build_id ? !build_id || strcmp(build_id, link->build_id) != 0
			   : !has_checksum(fd, link->checksum)) {
		debug_file_close(debug);
		debug = NULL;
	}
	free(build_id);
	return debug;
}

struct elf_file *debug_file_open(const char *path, const char *build_id)
{
	return open_linked(&(struct debug_link){ .build_id = (char *)build_id }, path);
}

static struct debug_link read_debug_link(const struct elf_file *file)
{
	struct debug_link link = { .build_id = elf_file_build_id(file) };
	GElf_Shdr header;
	const Elf_Data *data =
		elf_section_data(elf_file_section(file, ".gnu_debuglink", NULL, &header), 4096);

	if (data && data->d_size > 4 && memchr(data->d_buf, '\0', data->d_size - 4) &&
	    !strchr(data->d_buf, '/')) {
		link.name = data->d_buf;
		memcpy(&link.checksum, link.name + data->d_size - 4, 4);
	}
	return link;
}

/* The places where gdb looks. */
static struct elf_file *find_under(const struct elf_file *file, const char *root)
{
	const struct debug_link link = read_debug_link(file);
	const char *slash = strrchr(file->path, '/');
	const int directory = slash ? (int)(slash + 1 - file->path) : 0;
	string_vector paths = { 0 };
	struct elf_file *debug = NULL;

	if (link.build_id)
		vector_push(&paths, string_format("%s/usr/lib/debug/.build-id/%.2s/%s.debug", root,
						  link.build_id, link.build_id + 2));
	if (link.name) {
		vector_push(&paths,
			    string_format("%s%.*s%s", root, directory, file->path, link.name));
		vector_push(&paths, string_format("%s%.*s.debug/%s", root, directory, file->path,
						  link.name));
		vector_push(&paths, string_format("%s/usr/lib/debug%.*s%s", root, directory,
						  file->path, link.name));
	}
	vector_for_each(path, &paths)
		debug = debug ? debug : open_linked(&link, *path);
	string_vector_free(&paths);
	free(link.build_id);
	return debug;
}

struct elf_file *elf_file_debug_file(struct elf_file *file)
{
	if (!file->has_sought_debug_file && file->root)
		file->debug_file = find_under(file, file->root);
	if (!file->has_sought_debug_file && !file->debug_file)
		file->debug_file = find_under(file, "");
	file->has_sought_debug_file = true;
	return file->debug_file;
}
