#include "symbolize/exporter.h"

#include <unistd.h>

#include "elf/symbols.h"
#include "process/process.h"

char *function_find_exporter(pid_t thread, const char *function)
{
	mapping_vector mappings = { 0 };
	char *found = NULL;

	thread = thread ?: getpid();
	process_read_mappings(thread, &mappings);
	vector_for_each(mapping, &mappings) {
		const int fd = found ? -1 : process_open_mapping(thread, mapping);
		struct elf_file file;
		uint64_t address, offset;

		if (fd < 0 || !elf_file_adopt(&file, fd, "", NULL, NULL))
			continue;
		if (elf_file_find_export(&file, function, &address) &&
		    elf_file_offset(&file, address, 1, PF_X, &offset))
			found = string_copy(basename(mapping->path));
		elf_file_close(&file);
	}
	mappings_free(&mappings);
	return found;
}
