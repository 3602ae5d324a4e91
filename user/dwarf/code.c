#include "dwarf/code.h"

#include <fcntl.h>
#include <stdio.h>

#include "elf/debug_file.h"

void code_files_free(struct code_files *files)
{
	dwarf_reader_stop(&files->reader);
}

bool code_files_hit_limit(const struct code_files *files)
{
	return !elf_budget_has_room(&files->tables) || files->reader.has_given_up_a_file;
}

static void charge_frame_table(struct elf_file *file, const char *name)
{
	const struct elf_section *section = elf_file_section(file, name);

	if (section && section->header.sh_size <= MAX_FRAME_TABLE_SIZE)
		elf_file_charge(file, section->header.sh_size);
}

struct code_file *code_file_open(struct code_files *files, int fd, const char *path,
				 const char *root)
{
	struct elf_file elf;

	fd = elf_budget_has_room(&files->tables) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (fd < 0 || !elf_file_adopt(&elf, fd, path, root, &files->tables))
		return NULL;
	if (elf.machine != HOST_MACHINE) {
		elf_file_close(&elf);
		return NULL;
	}
	charge_frame_table(&elf, ".eh_frame");
	charge_frame_table(&elf, ".eh_frame_hdr");
	/* The debug file is opened at once, because `root` goes away with its process. */
	if (!elf_file_has_section(&elf, ".debug_info") || !elf_file_has_section(&elf, ".symtab"))
		elf_file_debug_file(&elf);
	return memory_copy(&(struct code_file){ elf, files }, sizeof(struct code_file));
}

void code_file_close(struct code_file *code)
{
	if (!code)
		return;
	dwarf_reader_forget(&code->files->reader, &code->source);
	elf_file_free(code->shared_file);
	buffer_free(&code->inlined);
	elf_file_close(&code->elf);
	free(code);
}

static bool has_dwarf(const struct elf_file *file)
{
	return elf_file_has_section(file, ".debug_info") ||
	       elf_file_has_section(file, ".zdebug_info");
}

bool code_file_has_dwarf(const struct code_file *code)
{
	return has_dwarf(&code->elf) || (code->elf.debug_file && has_dwarf(code->elf.debug_file));
}

static void gather_descriptors(struct code_file *code)
{
	const struct elf_file *debug =
		code->elf.debug_file && !elf_file_has_section(&code->elf, ".debug_info")
			? code->elf.debug_file
			: &code->elf;
	struct ipc_fds *fds = &code->source.fds;

	code->shared_file = elf_file_open_shared_debug_file(debug, code->elf.root);
	fds->items[DWARF_FD_CODE] = code->elf.fd;
	fds->items[DWARF_FD_DEBUG] = debug->fd;
	fds->items[DWARF_FD_SHARED] = code->shared_file ? code->shared_file->fd : -1;
	fds->count = 1 + (code->shared_file ? DWARF_FD_SHARED : DWARF_FD_DEBUG);
}

bool code_file_ask(struct code_file *code, struct dwarf_request request, struct buffer *reply)
{
	if (!code->source.fds.count)
		gather_descriptors(code);
	snprintf(request.root, sizeof(request.root), "%s", code->elf.root ?: "");
	return dwarf_reader_ask(&code->files->reader, &code->source, request, reply);
}
