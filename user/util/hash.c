#include "util/hash.h"

#include <stdint.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * GOLDEN_RATIO;
	return hash ^ hash >> 32;
}

/* A word at a time, as reports hash several keys for each record. uthash's own takes bytes. */
unsigned int hash_bytes(const void *bytes, size_t length)
{
	const uint8_t *next = bytes;
	uint64_t hash = length, word = 0;

	for (; length >= sizeof(word); length -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; length; length--)
		word = word << 8 | *next++;
	return mix(mix(hash, word), 0);
}
