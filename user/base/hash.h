/* uthash, for structures whose handle is named hh. */
#pragma once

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
