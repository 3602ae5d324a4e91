#include "query/engine/kernel_store.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "os/file.h"
#include "query/bpf/load.h"

#define BATCH_SIZE 256
#define TURN_POLL_MICROSECONDS 20

struct step_program {
	const struct instruction *step;
	int fd;
};

struct kernel_store {
	struct store store;
	struct query_kernel *kernel;
	VECTOR(struct step_program) programs;
	struct instruction updaters[QUERY_MAX_MAPS][2]; /* one to add, and one to raise */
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
	uint64_t unused[MAP_MAX_VALUE_WORDS];

	return bpf_map_lookup_elem(current_bank(store, map), key, value ? value : unused) == 0;
}

static bool set(struct store *store, const struct map *map, const void *key, const void *value)
{
	if (bpf_map_update_elem(current_bank(store, map), key, value, BPF_ANY) == 0)
		return true;
	refuse(store, map);
	return false;
}

static int find_program(struct store *store, const struct instruction *step)
{
	const struct routine routine = { { (struct instruction *)step, 1, 1 }, FRAME_MAX_SIZE };
	struct step_program made = { step };
	struct error error;

	vector_for_each(known, &owner_of(store)->programs) {
		if (known->step == step)
			return known->fd;
	}
	made.fd = query_load_routine(kernel_of(store), &routine, &error);
	if (made.fd < 0)
		error_print(&error);
	vector_push(&owner_of(store)->programs, made);
	return made.fd;
}

static bool try_step(struct store *store, const struct instruction *step, void *frame)
{
	const int map = kernel_of(store)->tracer_frame, program = find_program(store, step);
	LIBBPF_OPTS(bpf_test_run_opts, options);
	const uint32_t only = 0;

	return !bpf_map_update_elem(map, &only, frame, BPF_ANY) &&
	       !bpf_prog_test_run_opts(program, &options) &&
	       !bpf_map_lookup_elem(map, &only, frame);
}

static void run(struct store *store, const struct instruction *step, void *frame)
{
	if (try_step(store, step, frame))
		return;
	memset((char *)frame + step->to, 0, round_to_words(step->size));
	__atomic_add_fetch(&kernel_of(store)->globals->faults[FAULT_READ], 1, __ATOMIC_RELAXED);
}

/* The words of an updater's frame. */
enum {
	AMOUNT = FRAME_RESERVED / WORD,
	PLACE,
	KEY
};

/* No system call adds to an entry atomically, so a small program does it. */
static uint64_t update(struct store *store, const struct instruction *step, const void *key,
		       uint64_t word, uint64_t amount)
{
	uint64_t frame[FRAME_MAX_SIZE / WORD] = { [AMOUNT] = amount, [PLACE] = word };
	struct instruction *updater =
		&owner_of(store)->updaters[step->map->index][step->opcode == OP_MAP_RAISE];

	*updater = (struct instruction){ step->opcode,
					 AMOUNT * WORD,
					 in_slot((uint64_t)KEY * WORD),
					 in_slot((uint64_t)AMOUNT * WORD),
					 in_slot((uint64_t)PLACE * WORD),
					 .map = step->map };
	memcpy(&frame[KEY], key, map_key_size(step->map));
	if (try_step(store, updater, frame))
		return frame[AMOUNT];
	refuse(store, step->map);
	return 0;
}

static bool remove_key(struct store *store, const struct map *map, const void *key)
{
	return bpf_map_delete_elem(current_bank(store, map), key) == 0;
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

			for (size_t copy = 1; copy < copies; copy++)
				map_combine(map, (uint64_t *)value,
					    (const uint64_t *)(value + copy * value_size));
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
	vector_for_each(program, &owner_of(store)->programs)
		file_close(&program->fd);
	vector_free(&owner_of(store)->programs);
	free(owner_of(store));
}

struct store *kernel_store_new(struct query_kernel *kernel)
{
	struct kernel_store *made = memory_zeroed(1, sizeof(*made));

	made->store =
		(struct store){ get, set, update, remove_key, take, refusals, free_store, run };
	made->kernel = kernel;
	return &made->store;
}
