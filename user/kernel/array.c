#include "kernel/array.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>

static size_t array_size(const struct bpf_map *map)
{
	return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

void *mapped_array_open(const struct bpf_map *map)
{
	void *memory = mmap(NULL, array_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

void mapped_array_close(const struct bpf_map *map, void *memory)
{
	if (memory)
		munmap(memory, array_size(map));
}
