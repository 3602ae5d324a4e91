/* 64-bit hashes, for ids that must be the same in every run. They are not cryptographic. */
#pragma once

#include <stdint.h>

static inline uint64_t mix_number(uint64_t hash, uint64_t number)
{
	hash = (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + number +
	       UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0x94d049bb133111eb);
	return hash ^ hash >> 31;
}

/* NULL counts as empty. */
static inline uint64_t mix_string(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = mix_number(hash, (unsigned char)*text);
	return mix_number(hash, 0);
}
