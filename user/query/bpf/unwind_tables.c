#include "query/bpf/unwind_tables.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_PROCESS_COUNT 1024
#define ROWS_SIZE (UNWIND_MAX_ROWS * sizeof(struct unwind_row))

struct unwind_file {
	struct file_version version;
	uint32_t first_row;
	uint32_t end_row;
	UT_hash_handle hh;
};

int unwind_tables_open(struct unwind_tables *tables, bool has_many_processes)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	const int rows = bpf_map_create(BPF_MAP_TYPE_ARRAY, "tracenote_rows", sizeof(uint32_t),
					sizeof(struct unwind_row), UNWIND_MAX_ROWS, &options);
	void *memory = rows < 0
			       ? MAP_FAILED
			       : mmap(NULL, ROWS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, rows, 0);
	const int processes =
		memory == MAP_FAILED
			? errno_code()
			: bpf_map_create(BPF_MAP_TYPE_HASH, "tracenote_code", sizeof(pid_t),
					 UNWIND_MAX_MAPPINGS * sizeof(struct unwind_mapping),
					 has_many_processes ? MAX_PROCESS_COUNT : 1, NULL);

	*tables = (struct unwind_tables){ processes < 0 ? 0 : processes, rows < 0 ? 0 : rows,
					  memory == MAP_FAILED ? NULL : memory };
	return processes < 0 ? processes : 0;
}

static void warn_once(struct unwind_tables *tables, const char *what)
{
	if (!tables->has_warned)
		notice("warning: there is no room or time for the unwind tables of %s, so ustack follows frame pointers there; record stacks with `attach`, or trace fewer processes",
		       what);
	tables->has_warned = true;
}

/* Each reply ends with a row that says where the next starts. */
static bool add_segment(struct unwind_tables *tables, struct code_file *code,
			const Elf64_Phdr *segment)
{
	struct buffer reply = { 0 };
	uint64_t done = 0;

	while (done < segment->p_filesz && segment->p_offset + segment->p_filesz <= UINT32_MAX &&
	       code_file_ask(code,
			     (struct dwarf_request){ DWARF_REQUEST_UNWIND_ROWS,
						     .address = segment->p_vaddr + done,
						     .end = segment->p_vaddr + segment->p_filesz },
			     &reply)) {
		const struct unwind_row *rows = (const void *)reply.data;
		const size_t count = reply.length / sizeof(*rows);

		if (!count || !rows[count - 1].start || count > UNWIND_MAX_ROWS - tables->row_count)
			break;
		for (size_t i = 0; i < count; i++) {
			tables->row_memory[tables->row_count] = rows[i];
			tables->row_memory[tables->row_count++].start += segment->p_offset + done;
		}
		done += rows[count - 1].start;
	}
	buffer_free(&reply);
	return done >= segment->p_filesz;
}

static const struct unwind_file *find_or_add_file(struct unwind_tables *tables,
						  const struct mapped_file *mapped)
{
	struct unwind_file *file;

	HASH_FIND(hh, tables->files, &mapped->version, sizeof(mapped->version), file);
	if (file)
		return file;
	file = memory_copy(&(struct unwind_file){ mapped->version, tables->row_count },
			   sizeof(*file));
	HASH_ADD(hh, tables->files, version, sizeof(file->version), file);
	/* A search starts from the first row, so that must be for offset 0, with no rule. */
	tables->row_count += tables->row_count < UNWIND_MAX_ROWS;
	vector_for_each(segment, &mapped->code->elf.segments) {
		if ((segment->p_flags & PF_X) && !add_segment(tables, mapped->code, segment))
			warn_once(tables, mapped->code->elf.path);
	}
	for (uint32_t i = file->first_row; i < tables->row_count; i++)
		file->end_row = tables->row_memory[i].base ? tables->row_count : file->end_row;
	return file;
}

void unwind_tables_update(struct unwind_tables *tables, const struct address_spaces *address_spaces,
			  pid_t pid)
{
	struct unwind_mapping mappings[UNWIND_MAX_MAPPINGS];
	size_t count = 0, used = 0;
	const struct region *regions =
		tables->processes ? address_spaces_regions(address_spaces, pid, &count) : NULL;

	if (!regions)
		return;
	memset(mappings, UINT8_MAX, sizeof(mappings));
	for (const struct region *region = regions; region < regions + count; region++) {
		const struct mapping *mapping = &region->mapping;
		const struct unwind_file *file = region->file && used < UNWIND_MAX_MAPPINGS
							 ? find_or_add_file(tables, region->file)
							 : NULL;

		if (file)
			mappings[used++] =
				(struct unwind_mapping){ mapping->start, mapping->end,
							 mapping->start - mapping->offset,
							 file->first_row, file->end_row };
		else if (region->file)
			warn_once(tables, mapping->path);
		else if (used < UNWIND_MAX_MAPPINGS / 2)
			mappings[used++] = (struct unwind_mapping){ mapping->start, mapping->end };
	}
	if (bpf_map_update_elem(tables->processes, &pid, mappings, BPF_ANY))
		warn_once(tables, "some processes");
}

void unwind_tables_forget(const struct unwind_tables *tables, pid_t pid)
{
	if (tables->processes)
		bpf_map_delete_elem(tables->processes, &pid);
}

void unwind_tables_close(struct unwind_tables *tables)
{
	if (tables->row_memory)
		munmap(tables->row_memory, ROWS_SIZE);
	if (tables->rows)
		close(tables->rows);
	if (tables->processes)
		close(tables->processes);
	hash_release_all(tables->files, free);
}
