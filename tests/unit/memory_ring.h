/* A BPF ring buffer in plain memory, for messages that the kernel does not send at will. */
#pragma once

#include <string.h>

#include "kernel/ring.h"

#define MEMORY_RING_SIZE 4096

struct memory_ring {
	uint64_t data[MEMORY_RING_SIZE / sizeof(uint64_t)];
	uint64_t producer;
	uint64_t consumer;
};

static inline struct ring memory_ring_reader(struct memory_ring *memory)
{
	return (struct ring){ .size = MEMORY_RING_SIZE,
			      .consumer = &memory->consumer,
			      .producer = &memory->producer,
			      .data = (const char *)memory->data };
}

/* Returns the word that has the message's length, and the ring's busy bit. */
static inline uint64_t *memory_ring_send(struct memory_ring *memory, const void *message,
					 size_t size)
{
	uint64_t *length = &memory->data[memory->producer / sizeof(uint64_t)];

	*length = size;
	memcpy(length + 1, message, size);
	memory->producer += ring_space_for(size);
	return length;
}
