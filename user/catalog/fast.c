#include "catalog/fast.h"

#include <tracenote/lane_wire.h>

#include "util/number.h"

#define MAX_SECTION_SIZE (64 * MIB)

void fast_use_recorder_nops(struct notes *notes)
{
	vector_for_each(probe, &notes->probes) {
		if (!probe->is_ours || !probe->site.nop_distance)
			continue;
		probe->address -= probe->site.nop_distance;
		probe->semaphore += offsetof(struct lane_semaphore, recorder);
	}
}

static int compare_addresses(const void *left, const void *right)
{
	return compare_numbers((*(const struct site *const *)left)->address,
			       (*(const struct site *const *)right)->address);
}

static uint64_t add_section(uint64_t hash, const struct elf_file *file, struct elf_section *section)
{
	const char *bytes = elf_section_read(file, section, MAX_SECTION_SIZE);

	return bytes ? lane_hash(hash, bytes, section->header.sh_size) : hash;
}

void fast_describe(struct object *object, const struct elf_file *file, const struct notes *notes)
{
	struct elf_section *section = elf_file_section(file, LANE_SITES_SECTION);
	const size_t count = section ? section->header.sh_size / sizeof(struct lane_site) : 0;
	struct object_lane *lane = &object->lane;
	const struct site **sorted;

	vector_free(&lane->sites);
	if (!count || count >= LANE_MAX_SITES)
		return;
	lane->address = section->header.sh_addr;
	lane->hash = add_section(add_section(LANE_HASH_START, file, section), file,
				 elf_file_section(file, "tn_names"));
	vector_reach(&lane->sites, count - 1);
	sorted = memory_copy(object->sites.items, object->sites.count * sizeof(struct site *));
	qsort(sorted, object->sites.count, sizeof(struct site *), compare_addresses);
	vector_for_each(note, &notes->lane) {
		const uint64_t index = (note->address - lane->address) / sizeof(struct lane_site);
		const struct site *key =
			&(struct site){ .address = notes->probes.items[note->probe].address };
		const struct site **found = bsearch(&key, sorted, object->sites.count,
						    sizeof(struct site *), compare_addresses);

		if (index < count && found && (*found)->is_fast)
			lane->sites.items[index] = *found;
	}
	free(sorted);
}
