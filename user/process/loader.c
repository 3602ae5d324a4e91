#include "process/loader.h"

#include <link.h>

#include "elf/symbols.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "process/process.h"
#include "util/units.h"

#define MAX_LOADER_CODE_SIZE (4 * MIB)
#define X86_CALL 0xe8
#define X86_JUMP 0xe9
#define X86_CALL_SIZE 5
#define ARM64_INSTRUCTION_SIZE 4
/* B and BL differ in the top bit, and have a distance in words below these. */
#define ARM64_BRANCH_MASK 0x7c000000
#define ARM64_BRANCH 0x14000000
#define ARM64_DISTANCE_MASK 0x03ffffff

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

/* Whether these bytes call, or jump to, the place `distance` from them. */
static bool branches_by(const uint8_t *code, int64_t distance)
{
	const bool is_x86 = HOST_MACHINE == EM_X86_64;
	int32_t word;

	memcpy(&word, code + is_x86, sizeof(word));
	if (is_x86)
		return (*code == X86_CALL || *code == X86_JUMP) && word == distance - X86_CALL_SIZE;
	return distance % ARM64_INSTRUCTION_SIZE == 0 &&
	       (word & ARM64_BRANCH_MASK) == ARM64_BRANCH &&
	       ((word ^ distance / ARM64_INSTRUCTION_SIZE) & ARM64_DISTANCE_MASK) == 0;
}

/* Only glibc's loader is known to reach its hook by direct branches alone. */
void loader_find_hook_calls(const struct loader *loader, offset_vector *offsets)
{
	struct elf_file file;
	struct error unused;
	uint64_t address;

	if (elf_file_open(&file, loader->fd, "", &unused) == 0) {
		struct elf_section *text = elf_file_find_export(&file, "_rtld_global", &address)
						   ? elf_file_section(&file, ".text")
						   : NULL;
		const uint8_t *code =
			(const uint8_t *)elf_section_read(&file, text, MAX_LOADER_CODE_SIZE);

		for (uint64_t at = 0; text && code && at + X86_CALL_SIZE <= text->header.sh_size;
		     at++) {
			const uint64_t offset = text->header.sh_offset + at;

			if (branches_by(code + at, (int64_t)(loader->hook_offset - offset)))
				vector_push(offsets, offset);
		}
		elf_file_close(&file);
	}
	if (!offsets->count)
		vector_push(offsets, loader->hook_offset);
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
