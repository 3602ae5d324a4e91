#include "query/engine/local_store.h"

#include "util/hash.h"

/* A trace does not say when a thread ends, so what it left open is kept. */
#define SPANS_OF_ENDED_THREADS 65536

struct local_entry {
	UT_hash_handle hh;
	uint64_t words[]; /* the key, then the value */
};

struct local_store {
	struct store store;
	const struct script *script;
	struct local_entry *maps[QUERY_MAX_MAPS];
	uint64_t refusals[QUERY_MAX_MAPS];
};

static struct local_store *local(struct store *store)
{
	return container_of(store, struct local_store, store);
}

static struct local_entry *find(struct store *store, const struct map *map, const void *key)
{
	struct local_entry *entry;

	HASH_FIND(hh, local(store)->maps[map->index], key, map_key_size(map), entry);
	/* The table keeps the order of adding, so its first entry is the one to evict. */
	if (entry && map->evicts) {
		HASH_DEL(local(store)->maps[map->index], entry);
		HASH_ADD(hh, local(store)->maps[map->index], words, map_key_size(map), entry);
	}
	return entry;
}

static uint64_t *value_of(const struct map *map, struct local_entry *entry)
{
	return entry->words + map_key_size(map) / WORD;
}

static bool remove_key(struct store *store, const struct map *map, const void *key)
{
	struct local_entry *entry = find(store, map, key);

	if (!entry)
		return false;
	HASH_DEL(local(store)->maps[map->index], entry);
	free(entry);
	return true;
}

static uint64_t *find_or_add(struct store *store, const struct map *map, const void *key)
{
	struct local_entry **table = &local(store)->maps[map->index],
			   *entry = find(store, map, key);

	if (entry)
		return value_of(map, entry);
	if (HASH_COUNT(*table) >= script_map_capacity(local(store)->script, map) +
					  (map->is_hidden ? SPANS_OF_ENDED_THREADS : 0) &&
	    !(map->evicts && *table && remove_key(store, map, (*table)->words))) {
		local(store)->refusals[map->index]++;
		return NULL;
	}
	entry = memory_zeroed(1, sizeof(*entry) + map_key_size(map) + map_value_size(map));
	memcpy(entry->words, key, map_key_size(map));
	HASH_ADD(hh, *table, words, map_key_size(map), entry);
	return value_of(map, entry);
}

static bool get(struct store *store, const struct map *map, const void *key, void *value)
{
	struct local_entry *entry = find(store, map, key);

	if (entry && value)
		memcpy(value, value_of(map, entry), map_value_size(map));
	return entry != NULL;
}

static bool set(struct store *store, const struct map *map, const void *key, const void *value)
{
	uint64_t *stored = find_or_add(store, map, key);

	if (stored)
		memcpy(stored, value, map_value_size(map));
	return stored != NULL;
}

static uint64_t update(struct store *store, const struct instruction *step, const void *key,
		       uint64_t word, uint64_t amount)
{
	uint64_t *stored = find_or_add(store, step->map, key), old;

	if (!stored)
		return 0;
	old = stored[word];
	stored[word] = step->opcode == OP_MAP_ADD ? old + amount : amount > old ? amount : old;
	if (map_counts_updates(step->map))
		stored[1]++;
	return old;
}

static void take(struct store *store, const struct map *map, enum map_reset reset,
		 struct buffer *entries)
{
	struct local_entry **table = &local(store)->maps[map->index];

	for (struct local_entry *entry = *table; entry; entry = entry->hh.next) {
		buffer_add(entries, entry->words, map_key_size(map) + map_value_size(map));
		if (reset == MAP_ZERO)
			memset(value_of(map, entry), 0, map_value_size(map));
	}
	if (reset == MAP_CLEAR)
		hash_release_all(*table, free);
}

static uint64_t refusals(struct store *store, const struct map *map)
{
	return local(store)->refusals[map->index];
}

static void free_store(struct store *store)
{
	for (size_t i = 0; i < QUERY_MAX_MAPS; i++)
		hash_release_all(local(store)->maps[i], free);
	free(local(store));
}

struct store *local_store_new(const struct script *script)
{
	struct local_store *made = memory_zeroed(1, sizeof(*made));

	made->store = (struct store){ get, set, update, remove_key, take, refusals, free_store };
	made->script = script;
	return &made->store;
}
