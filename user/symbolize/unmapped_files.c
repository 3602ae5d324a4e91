#include "symbolize/unmapped_files.h"

#define MAX_UNMAPPED_FILES 64

/* mprotect splits a mapping, but leaves each byte of the file at its address. */
static bool gives_same_names(const struct mapping *a, const struct mapping *b)
{
	return a->inode == b->inode && a->start - a->offset == b->start - b->offset;
}

static bool is_replaced(const struct mapping *gone, const mapping_vector *mappings)
{
	vector_for_each(mapping, mappings) {
		if (mapping->start < gone->end && gone->start < mapping->end &&
		    !gives_same_names(gone, mapping))
			return true;
	}
	return false;
}

bool unmapped_files_add(unmapped_files *files, const struct mapping *gone, uint64_t last_seen,
			const mapping_vector *mappings, uint64_t now)
{
	struct unmapped_file file = { *gone, last_seen, is_replaced(gone, mappings) ? now : 0 };

	if (files->count == MAX_UNMAPPED_FILES) {
		free(files->items[0].mapping.path);
		vector_remove(files, 0);
	}
	file.mapping.path = string_copy(gone->path);
	vector_push(files, file);
	return file.replaced_by;
}

const char *unmapped_files_find_conflict(const unmapped_files *files, const struct mapping *found,
					 uint64_t time, uint64_t address)
{
	vector_for_each(file, files) {
		if (address < file->mapping.start || address >= file->mapping.end)
			continue;
		if (time == LATEST_MAPPINGS ? !gives_same_names(&file->mapping, found)
					    : file->last_seen < time && time < file->replaced_by)
			return file->mapping.path;
	}
	return NULL;
}

void unmapped_files_free(unmapped_files *files)
{
	vector_for_each(file, files)
		free(file->mapping.path);
	vector_free(files);
}
