#include "elf/debug_file.h"

#include <limits.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#include "elf/debuginfod.h"
#include "elf/reading.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "util/number.h"

#define MAX_CHECKSUMMED_SIZE GIB
#define CHECKSUM_BLOCK_SIZE (16 * KIB)
#define MAX_BUILD_ID_NOTE_SIZE 256
/* Its first byte names a folder under .build-id, and the rest a file. */
#define MIN_BUILD_ID_SIZE 2
#define MAX_SHARED_BUILD_ID_SIZE 64
#define MAX_MINI_DEBUG_SIZE (64 * MIB)
#define MAX_XZ_MEMORY (128 * MIB)

/* What shows that a debug file belongs to its program: the build id, or failing that a CRC. */
struct debug_link {
	char *build_id;
	const char *name;
	uint32_t checksum;
};

static char *build_id_text(const char *id, size_t size)
{
	struct buffer text = { 0 };

	if (size < MIN_BUILD_ID_SIZE)
		return NULL;
	for (size_t i = 0; i < size; i++)
		buffer_add_hex(&text, (uint8_t)id[i], 2);
	return buffer_string(&text);
}

/* In hexadecimal, or NULL. The caller frees it. */
static char *read_build_id(const struct elf_file *file)
{
	struct elf_section *section = elf_file_section(file, ".note.gnu.build-id");
	const char *bytes = elf_section_read(file, section, MAX_BUILD_ID_NOTE_SIZE);
	Elf64_Nhdr note;
	size_t start;

	if (!bytes || section->header.sh_size < sizeof(note))
		return NULL;
	memcpy(&note, bytes, sizeof(note));
	start = sizeof(note) + elf_note_padded(note.n_namesz);
	return start + note.n_descsz <= section->header.sh_size
		       ? build_id_text(bytes + start, note.n_descsz)
		       : NULL;
}

static bool has_checksum(int fd, uint32_t wanted)
{
	uint32_t checksum = 0;
	uint8_t block[CHECKSUM_BLOCK_SIZE];
	off_t offset = 0;

	for (ssize_t got; (uint64_t)offset < MAX_CHECKSUMMED_SIZE &&
			  (got = read_without_lock(fd, block, sizeof(block), offset)) > 0;
	     offset += got)
		checksum = crc32(checksum, block, got);
	return checksum == wanted;
}

static bool matches_link(const struct elf_file *file, const struct debug_link *link)
{
	char *build_id = read_build_id(file);
	const bool matches = link->build_id ? build_id && strcmp(build_id, link->build_id) == 0
					    : has_checksum(file->fd, link->checksum);

	free(build_id);
	return matches;
}

static struct elf_file *open_if_linked(const char *path, const struct debug_link *link,
				       struct elf_budget *budget)
{
	const int fd = path ? open_debug_file(path) : -1;
	struct elf_file file;

	if (fd < 0 || !elf_file_adopt(&file, fd, path, NULL, budget))
		return NULL;
	if (matches_link(&file, link))
		return memory_copy(&file, sizeof(file));
	elf_file_close(&file);
	return NULL;
}

static struct elf_file *open_first_match(const string_vector *paths, const struct debug_link *link,
					 struct elf_budget *budget)
{
	struct elf_file *file = NULL;
	char *fetched;

	vector_for_each(path, paths)
		file = file ?: open_if_linked(*path, link, budget);
	if (file)
		return file;
	fetched = debuginfod_fetch(link->build_id);
	file = open_if_linked(fetched, link, budget);
	free(fetched);
	return file;
}

static char *path_for_build_id(const char *root, const char *build_id)
{
	return string_format("%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, build_id,
			     build_id + 2);
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path)
{
	return (int)(basename(path) - path);
}

/* .gnu_debuglink holds a file's name, a NUL, padding and a CRC. */
static struct debug_link read_debug_link(const struct elf_file *file)
{
	struct debug_link link = { .build_id = read_build_id(file) };
	struct elf_section *section = elf_file_section(file, ".gnu_debuglink");
	const char *name = elf_section_read(file, section, PATH_MAX);

	if (name && strlen(name) + sizeof(link.checksum) < section->header.sh_size &&
	    !strchr(name, '/')) {
		link.name = name;
		memcpy(&link.checksum, name + section->header.sh_size - sizeof(link.checksum),
		       sizeof(link.checksum));
	}
	return link;
}

/* The places where gdb looks. */
static void add_debug_paths(string_vector *paths, const char *root, const char *program,
			    const struct debug_link *link)
{
	const int folder = folder_length(program);

	if (link->build_id)
		vector_push(paths, path_for_build_id(root, link->build_id));
	if (!link->name)
		return;
	vector_push(paths, string_format("%s%.*s%s", root, folder, program, link->name));
	vector_push(paths, string_format("%s%.*s.debug/%s", root, folder, program, link->name));
	vector_push(paths,
		    string_format("%s/usr/lib/debug%.*s%s", root, folder, program, link->name));
}

struct elf_file *elf_file_debug_file(struct elf_file *file)
{
	string_vector paths = { 0 };
	struct debug_link link;

	if (file->has_sought_debug_file)
		return file->debug_file;
	file->has_sought_debug_file = true;
	link = read_debug_link(file);
	if (file->root)
		add_debug_paths(&paths, file->root, file->path, &link);
	add_debug_paths(&paths, "", file->path, &link);
	file->debug_file = open_first_match(&paths, &link, file->budget);
	string_vector_free(&paths);
	free(link.build_id);
	return file->debug_file;
}

static void add_shared_paths(string_vector *paths, const char *root, const struct debug_link *link)
{
	vector_push(paths, path_for_build_id(root, link->build_id));
	if (*link->name == '/')
		vector_push(paths, string_format("%s%s", root, link->name));
}

/* The link holds a path, a NUL and a build id. */
struct elf_file *elf_file_open_shared_debug_file(const struct elf_file *file, const char *root)
{
	struct elf_section *section = elf_file_section(file, ".gnu_debugaltlink");
	struct debug_link link = { .name = elf_section_read(file, section,
							    PATH_MAX + MAX_SHARED_BUILD_ID_SIZE) };
	const size_t id_start = link.name ? strlen(link.name) + 1 : 0;
	string_vector paths = { 0 };
	struct elf_file *shared;

	if (link.name && id_start < section->header.sh_size)
		link.build_id =
			build_id_text(link.name + id_start, section->header.sh_size - id_start);
	if (!link.build_id)
		return NULL;
	if (*link.name != '/')
		vector_push(&paths, string_format("%.*s%s", folder_length(file->path), file->path,
						  link.name));
	if (root)
		add_shared_paths(&paths, root, &link);
	add_shared_paths(&paths, "", &link);
	shared = open_first_match(&paths, &link, file->budget);
	string_vector_free(&paths);
	free(link.build_id);
	return shared;
}

struct elf_file *elf_file_open_mini_debug_file(const struct elf_file *file)
{
	struct elf_section *section = elf_file_section(file, ".gnu_debugdata");
	const uint8_t *packed = (const void *)elf_section_read(file, section, MAX_MINI_DEBUG_SIZE);
	int fd = packed ? memfd_create(".gnu_debugdata", MFD_CLOEXEC) : -1;
	uint64_t memory_limit = MAX_XZ_MEMORY;
	size_t taken = 0, size = 0;
	struct elf_file mini;
	uint8_t *bytes;

	if (fd < 0)
		return NULL;
	/* Only the pages that are written take memory. */
	bytes = memory_zeroed(MAX_MINI_DEBUG_SIZE, 1);
	if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &taken,
				      section->header.sh_size, bytes, &size,
				      MAX_MINI_DEBUG_SIZE) == LZMA_OK)
		file_write_all(fd, bytes, size);
	free(bytes);
	if (!elf_file_adopt(&mini, fd, file->path, NULL, file->budget))
		return NULL;
	elf_file_charge(&mini, size);
	return memory_copy(&mini, sizeof(mini));
}
