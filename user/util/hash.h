/* uthash, for structures whose handle is named hh. */
#pragma once

#include <stddef.h>

#include "util/memory.h"

/* Out of line: uthash would expand it at every use, where the analyzer misreads it. */
unsigned int hash_bytes(const void *bytes, size_t length);
#define HASH_FUNCTION(key, length, hash) ((hash) = hash_bytes(key, length))
/* uthash's own would exit with no message when the memory runs out. */
#define uthash_malloc(size) memory_resize(NULL, size, 1)

#include <uthash.h>

/* Empties the table, and calls `release` on each item, which may free it. */
#define hash_release_all(table, release)                   \
	do {                                               \
		typeof(*(table)) *item_ = (table), *next_; \
		HASH_CLEAR(hh, table);                     \
		for (; item_; item_ = next_) {             \
			next_ = item_->hh.next;            \
			release(item_);                    \
		}                                          \
	} while (0)
