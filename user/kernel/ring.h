/* The reading side of a BPF ring buffer. libbpf's cannot look at a message without taking it. */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#include "util/hints.h"

struct ring {
	int fd; /* borrowed */
	size_t size;
	size_t mapped_size;
	uint64_t *consumer; /* shared with the kernel, as is `producer` */
	const uint64_t *producer;
	const char *data; /* mapped twice over, so a message never wraps */
	uint64_t position;
	uint64_t known_end;
	uint64_t next_release; /* the position at which it is due */
	const void *message;   /* after RING_READY */
	size_t message_size;
};

enum ring_state {
	RING_EMPTY,
	RING_BUSY, /* the next message is still being written */
	RING_READY,
};

int ring_open(struct ring *ring, int fd, size_t size);
/* Maps only as much of the second copy as the longest message needs. */
int ring_open_for_short(struct ring *ring, int fd, size_t size, size_t longest);
void ring_close(struct ring *ring);

/* Gives back to the kernel the room of the messages that were skipped. */
static inline void ring_release(struct ring *ring)
{
	ring->next_release = ring->position + ring->size / 32;
	__atomic_store_n(ring->consumer, ring->position, __ATOMIC_RELEASE);
}

/* Our programs never discard a message, so there are none of those to pass over. */
static inline enum ring_state ring_peek(struct ring *ring)
{
	const char *header = ring->data + (ring->position & (ring->size - 1));
	uint32_t length;

	if (UNLIKELY(ring->position == ring->known_end)) {
		ring->known_end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
		if (ring->position == ring->known_end)
			return RING_EMPTY;
	}
	length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
	if (UNLIKELY(length & BPF_RINGBUF_BUSY_BIT))
		return RING_BUSY;
	ring->message = header + BPF_RINGBUF_HDR_SZ;
	ring->message_size = length;
	/* The other CPU wrote it, so each line is a cache miss unless it is asked for early. */
	__builtin_prefetch(header + 512);
	return RING_READY;
}

static inline void ring_skip(struct ring *ring)
{
	ring->position += (ring->message_size + BPF_RINGBUF_HDR_SZ + 7) & ~UINT64_C(7);
	/* The kernel reads this word at every hit, so it is written only now and then. */
	if (UNLIKELY(ring->position >= ring->next_release))
		ring_release(ring);
}
