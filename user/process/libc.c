#include "process/libc.h"

#include "elf/symbols.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "process/process.h"
#include "util/text.h"

/* The others, such as execvp, system and popen, call one of these. */
static const struct {
	const char *name;
	bool forks;
} calls[] = {
	{ "execve" },
	{ "execveat" },
	{ "fexecve" },
	{ "fork", true },
	{ "_Fork", true },
	{ "vfork", true },
	{ "posix_spawn", true },
	{ "posix_spawnp", true },
	{ "pidfd_spawn", true },
	{ "pidfd_spawnp", true },
};

static int open_libc(pid_t thread)
{
	mapping_vector mappings = { 0 };
	char *exe = string_format("/proc/%d/exe", thread);
	int fd = -ENOENT;

	process_read_mappings(thread, &mappings);
	vector_for_each(mapping, &mappings) {
		const char *name = basename(mapping->path);

		if (fd < 0 &&
		    (text_starts_with(name, "libc.so") || text_starts_with(name, "libc-2.") ||
		     text_starts_with(name, "ld-musl-")))
			fd = process_open_mapping(thread, mapping);
	}
	fd = fd < 0 ? open_regular_file(exe) : fd;
	mappings_free(&mappings);
	free(exe);
	return fd;
}

static bool is_call(const char *name, bool includes_forks)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		if (strcmp(name, calls[i].name) == 0)
			return includes_forks || !calls[i].forks;
	}
	return false;
}

int libc_find_process_calls(pid_t thread, bool includes_forks, offset_vector *offsets)
{
	const int fd = open_libc(thread);
	struct elf_file file;
	struct error unused;
	uint64_t offset;

	if (fd < 0 || elf_file_open(&file, fd, "", &unused))
		return fd;
	/* Its own symbols are enough, and a debug file would be slow to read. */
	file.has_sought_debug_file = true;
	vector_for_each(symbol, &elf_file_symbols(&file)->symbols) {
		if (file.machine == HOST_MACHINE && symbol->is_function &&
		    is_call(symbol->name, includes_forks) &&
		    elf_file_offset(&file, symbol->address, 1, PF_X, &offset))
			vector_push(offsets, offset);
	}
	elf_file_close(&file);
	return fd;
}
