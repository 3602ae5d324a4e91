/* Keeps one copy of each value, so that equal ones have the same address and take room once. */
#pragma once

#include <stddef.h>

/* Zeroed, it is empty. */
struct pool {
	struct pooled *values;
	size_t size; /* in bytes */
};

/* The copy lasts as long as the pool, and is followed by a NUL. */
const void *pool_keep(struct pool *pool, const void *value, size_t size);
/* Gives NULL for NULL. */
const char *pool_keep_string(struct pool *pool, const char *text);
void pool_free(struct pool *pool);
