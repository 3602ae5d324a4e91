#include "lane/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "util/text.h"

static void read_names(Elf *elf, const GElf_Phdr *segment, struct core_dump *core)
{
	Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz,
					       ELF_T_NHDR);
	size_t name, body;
	GElf_Nhdr note;

	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &body));) {
		prpsinfo_t process;

		if (note.n_type != NT_PRPSINFO || note.n_descsz != sizeof(process))
			continue;
		memcpy(&process, (const char *)notes->d_buf + body, sizeof(process));
		process.pr_psargs[sizeof(process.pr_psargs) - 1] = '\0';
		memcpy(core->name, process.pr_fname, THREAD_NAME_SIZE - 1);
		string_replace(&core->command, string_copy(text_trim(process.pr_psargs)));
	}
}

/* Returns whether the file ends before its segments do. */
static bool find_lanes(Elf *elf, int fd, uint64_t size, struct core_dump *core)
{
	size_t count = 0;
	bool is_cut = false;

	elf_getphdrnum(elf, &count);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (!gelf_getphdr(elf, (int)i, &segment) || segment.p_offset > size ||
		    segment.p_filesz > size - segment.p_offset)
			is_cut = true;
		else if (segment.p_type == PT_NOTE)
			read_names(elf, &segment, core);
		else if (segment.p_type == PT_LOAD && segment.p_filesz > LANE_HEADER_SIZE &&
			 lane_file_has_magic(&(struct lane_file){ fd, segment.p_offset }))
			vector_push(&core->lanes, (struct lane_file){ dup(fd), segment.p_offset });
	}
	return is_cut;
}

int core_dump_read(const char *path, struct core_dump *core, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), result = 0;
	struct stat status;
	GElf_Ehdr header;
	Elf *elf;

	if (fd < 0 || fstat(fd, &status))
		return error_set(error, errno_code(), "cannot open %s: %m; check the path", path);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!elf || !gelf_getehdr(elf, &header) || header.e_type != ET_CORE)
		result = error_set(
			error, -ENOEXEC,
			"%s is not a core dump; if it is compressed, unpack it, as `coredumpctl dump -o FILE` does",
			path);
	else if (find_lanes(elf, fd, status.st_size, core) && !core->lanes.count)
		result = error_set(
			error, -ENOENT,
			"%s is cut short, and has no history; raise the limit with ulimit -c",
			path);
	else if (!core->lanes.count)
		result = error_set(
			error, -ENOENT,
			"%s has no history; build with -DTN_FAST, set TRACENOTE_OPTIONS, and keep bit 1 of /proc/PID/coredump_filter set",
			path);
	elf_end(elf);
	file_close(&fd);
	return result;
}
