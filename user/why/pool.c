#include "why/pool.h"

#include "util/hash.h"

struct pooled {
	UT_hash_handle hh;
	char bytes[];
};

const void *pool_keep(struct pool *pool, const void *value, size_t size)
{
	struct pooled *found;

	HASH_FIND(hh, pool->values, value, size, found);
	if (!found) {
		found = memory_zeroed(1, sizeof(*found) + size + 1);
		memcpy(found->bytes, value, size);
		HASH_ADD(hh, pool->values, bytes, size, found);
		pool->size += sizeof(*found) + size;
	}
	return found->bytes;
}

const char *pool_keep_string(struct pool *pool, const char *text)
{
	return text ? pool_keep(pool, text, strlen(text)) : NULL;
}

void pool_free(struct pool *pool)
{
	hash_release_all(pool->values, free);
}
