#include "query/engine/kernel_store.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "query/bpf/load.h"

#define BATCH_SIZE 256
#define TURN_POLL_MICROSECONDS 20

struct kernel_store {
	struct store store;
	struct query_kernel *kernel;
	int updaters[QUERY_MAX_MAPS]; /* a program for each map, or 0 until it is needed */
};

static struct kernel_store *owner_of(struct store *store)
{
	return container_of(store, struct kernel_store, store);
}

static struct query_kernel *kernel_of(struct store *store)
{
	return owner_of(store)->kernel;
}

static struct map_state *state_of(struct store *store, const struct map *map)
{
	return &kernel_of(store)->globals->maps[map->index];
}

static int current_bank(struct store *store, const struct map *map)
{
	return kernel_of(store)
		->banks[map->index]
		       [__atomic_load_n(&state_of(store, map)->state, __ATOMIC_RELAXED) & 1];
}

static void refuse(struct store *store, const struct map *map)
{
	__atomic_add_fetch(&state_of(store, map)->refusals, 1, __ATOMIC_RELAXED);
}

static bool get(struct store *store, const struct map *map, const void *key, void *value)
{
	uint64_t unused[LHIST_MAX_STEPS + 2];

	return bpf_map_lookup_elem(current_bank(store, map), key, value ? value : unused) == 0;
}

static bool set(struct store *store, const struct map *map, const void *key, const void *value)
{
	if (bpf_map_update_elem(current_bank(store, map), key, value, BPF_ANY) == 0)
		return true;
	refuse(store, map);
	return false;
}

/* The words of an updater's frame. */
enum {
	AMOUNT = FRAME_RESERVED / WORD,
	PLACE,
	KEY
};

static int load_updater(struct query_kernel *kernel, const struct map *map)
{
	struct instruction step = { map_keeps_extreme(map) ? OP_MAP_RAISE : OP_MAP_ADD,
				    AMOUNT * WORD,
				    in_slot((uint64_t)KEY * WORD),
				    in_slot((uint64_t)AMOUNT * WORD),
				    in_slot((uint64_t)PLACE * WORD),
				    .map = map };
	const struct routine routine = { { &step, 1, 1 }, .at = map->first_use };
	struct error error;
	const int program = query_load_routine(kernel, &routine, &error);

	if (program < 0)
		error_print(&error);
	return program;
}

/* No system call adds to an entry atomically, so a small program does it. */
static uint64_t update(struct store *store, const struct map *map, const void *key, uint64_t word,
		       uint64_t amount)
{
	struct query_kernel *kernel = kernel_of(store);
	uint64_t frame[FRAME_MAX_SIZE / WORD] = { [AMOUNT] = amount, [PLACE] = word };
	int *updater = &owner_of(store)->updaters[map->index];
	LIBBPF_OPTS(bpf_test_run_opts, options);
	const uint32_t only = 0;

	if (!*updater)
		*updater = load_updater(kernel, map);
	memcpy(&frame[KEY], key, map_key_size(map));
	if (!bpf_map_update_elem(kernel->tracer_frame, &only, frame, BPF_ANY) &&
	    !bpf_prog_test_run_opts(*updater, &options) &&
	    !bpf_map_lookup_elem(kernel->tracer_frame, &only, frame))
		return frame[AMOUNT];
	refuse(store, map);
	return 0;
}

static void remove_key(struct store *store, const struct map *map, const void *key)
{
	bpf_map_delete_elem(current_bank(store, map), key);
}

/* Returns once no probe is still updating the old bank. */
static void turn_banks(struct map_state *state)
{
	const unsigned int bank = __atomic_load_n(&state->state, __ATOMIC_RELAXED) & 1;
	const uint64_t begun = __atomic_exchange_n(&state->state, !bank, __ATOMIC_SEQ_CST) - bank;

	while (__atomic_load_n(&state->finished[bank], __ATOMIC_ACQUIRE) != begun)
		usleep(TURN_POLL_MICROSECONDS);
	__atomic_store_n(&state->finished[bank], 0, __ATOMIC_SEQ_CST);
}

static size_t copies_of(struct store *store, const struct map *map)
{
	return map_cpu_copies(kernel_of(store)->script, map) ?: 1;
}

/* Leaves the result in the first. */
static void combine_copies(const struct map *map, uint64_t *words, size_t copies)
{
	const size_t length = map_value_size(map) / WORD;

	for (size_t i = length; i < length * copies; i++) {
		if (!map_keeps_extreme(map) || i % length)
			words[i % length] += words[i];
		else if (words[i] > words[0])
			words[0] = words[i];
	}
}

/* By buckets, as a walk from key to key starts again whenever a probe deletes the one in hand. */
static void read_bank(int bank, const struct map *map, size_t copies, bool deletes,
		      struct buffer *entries)
{
	const size_t key_size = map_key_size(map), value_size = map_value_size(map);
	char *keys = memory_zeroed(BATCH_SIZE, key_size),
	     *values = memory_zeroed(BATCH_SIZE, copies * value_size);
	uint32_t place = 0;

	for (int result = 0; !result;) {
		uint32_t count = BATCH_SIZE;

		result = (deletes ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
			bank, &place, &place, keys, values, &count, NULL);
		for (size_t i = 0; (!result || result == -ENOENT) && i < count; i++) {
			char *value = values + i * copies * value_size;

			combine_copies(map, (uint64_t *)value, copies);
			buffer_add(entries, keys + i * key_size, key_size);
			buffer_add(entries, value, value_size);
		}
	}
	free(keys);
	free(values);
}

/* An entry that a probe has made again in the meantime is left as it is. */
static void put_zeros(int bank, const struct map *map, size_t copies, const struct buffer *entries)
{
	void *zeros = memory_zeroed(copies, map_value_size(map));

	for (size_t at = 0; at < entries->length; at += map_key_size(map) + map_value_size(map))
		bpf_map_update_elem(bank, entries->data + at, zeros, BPF_NOEXIST);
	free(zeros);
}

static void take(struct store *store, const struct map *map, enum map_reset reset,
		 struct buffer *entries)
{
	const int bank = current_bank(store, map);

	if (reset && map->is_emptied)
		turn_banks(state_of(store, map));
	read_bank(bank, map, copies_of(store, map), reset != MAP_KEEP, entries);
	if (reset == MAP_ZERO)
		put_zeros(current_bank(store, map), map, copies_of(store, map), entries);
}

static uint64_t refusals(struct store *store, const struct map *map)
{
	return state_of(store, map)->refusals;
}

static void free_store(struct store *store)
{
	for (size_t i = 0; i < QUERY_MAX_MAPS; i++) {
		if (owner_of(store)->updaters[i] > 0)
			close(owner_of(store)->updaters[i]);
	}
	free(owner_of(store));
}

struct store *kernel_store_new(struct query_kernel *kernel)
{
	const struct kernel_store store = {
		{ get, set, update, remove_key, take, refusals, free_store }, kernel
	};

	return &((struct kernel_store *)memory_copy(&store, sizeof(store)))->store;
}
