#include "util/hash.h"

unsigned int hash_bytes(const void *bytes, size_t length)
{
	unsigned int hash;

	HASH_JEN(bytes, length, hash);
	return hash;
}
