/* Maps a BPF array that was made with BPF_F_MMAPABLE into our memory. */
#pragma once

struct bpf_map;

/* NULL, with errno set, on failure. */
void *mapped_array_open(const struct bpf_map *map);
/* `memory` may be NULL. */
void mapped_array_close(const struct bpf_map *map, void *memory);
