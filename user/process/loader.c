#include "process/loader.h"

#include <link.h>

#include "elf/symbols.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "process/process.h"

static bool read_interface(struct loader *loader, uint64_t base)
{
	struct elf_file file;
	struct error unused;
	uint64_t address;
	bool has_hook;

	if (elf_file_open(&file, loader->fd, "", &unused))
		return false;
	has_hook = file.machine == HOST_MACHINE &&
		   elf_file_find_export(&file, "_dl_debug_state", &address) &&
		   elf_file_offset(&file, address, 1, PF_X, &loader->hook_offset);
	if (elf_file_find_export(&file, "_r_debug", &address))
		loader->state_address = base + address + offsetof(struct r_debug, r_state);
	elf_file_close(&file);
	return has_hook;
}

void loader_find(struct loader *loader, pid_t thread)
{
	const uint64_t base = process_auxiliary_value(thread, AT_BASE);
	mapping_vector mappings = { 0 };

	*loader = (struct loader){ .fd = -1 };
	if (base)
		process_read_mappings(thread, &mappings);
	/* The loader's code is the first executable mapping at or above AT_BASE. */
	vector_for_each(mapping, &mappings) {
		if (mapping->start >= base) {
			loader->fd = process_open_mapping(thread, mapping);
			break;
		}
	}
	if (loader->fd < 0 || !read_interface(loader, base))
		file_close(&loader->fd);
	mappings_free(&mappings);
}

bool loader_is_consistent(const struct loader *loader, pid_t thread)
{
	int32_t state = RT_CONSISTENT;

	if (loader->state_address)
		process_read_memory(thread, loader->state_address, &state, sizeof(state));
	return state == RT_CONSISTENT;
}

static bool exe_exports(pid_t thread, const char *name)
{
	char *path = string_format("/proc/%d/exe", thread);
	int fd = open_regular_file(path);
	struct elf_file file;
	struct error unused;
	uint64_t address;
	bool found = false;

	if (fd >= 0 && elf_file_open(&file, fd, path, &unused) == 0) {
		found = elf_file_find_export(&file, name, &address);
		elf_file_close(&file);
	}
	file_close(&fd);
	free(path);
	return found;
}

bool process_has_leak_checker(pid_t thread)
{
	mapping_vector mappings = { 0 };
	bool found = exe_exports(thread, "__lsan_do_leak_check");

	process_read_mappings(thread, &mappings);
	vector_for_each(mapping, &mappings)
		found |= strstr(mapping->path, "/libasan.so") ||
			 strstr(mapping->path, "/liblsan.so");
	mappings_free(&mappings);
	return found;
}
