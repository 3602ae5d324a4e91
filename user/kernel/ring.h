/* The reading side of a BPF ring buffer. libbpf's cannot peek at a message without consuming it. */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#include "util/hints.h"

/* The kernel reads the consumer position at every hit, so it is written only this often a lap. */
#define RING_RELEASES_PER_LAP 32
/* Another CPU wrote the messages, so each cache line is a miss unless it is prefetched. */
#define RING_PREFETCH_DISTANCE 512
#define RING_ALIGNMENT 8

struct ring {
	int fd; /* borrowed */
	size_t size;
	size_t mapped_size;
	uint64_t *consumer; /* shared with the kernel, as is `producer` */
	const uint64_t *producer;
	const char *data;      /* mapped twice over, so a message never wraps */
	uint64_t position;     /* of the next message */
	uint64_t known_end;    /* the producer's position, when it was last read */
	uint64_t next_release; /* the position at which to call ring_release */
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

/* How many bytes of the ring a message of `size` takes. */
static inline uint64_t ring_space_for(uint64_t size)
{
	return (BPF_RINGBUF_HDR_SZ + size + RING_ALIGNMENT - 1) & -(uint64_t)RING_ALIGNMENT;
}

/* Lets the kernel reuse the space of the messages that were skipped. */
static inline void ring_release(struct ring *ring)
{
	ring->next_release = ring->position + ring->size / RING_RELEASES_PER_LAP;
	__atomic_store_n(ring->consumer, ring->position, __ATOMIC_RELEASE);
}

/* It does not test the discard bit, since our programs never discard a message. */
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
	__builtin_prefetch(header + RING_PREFETCH_DISTANCE);
	return RING_READY;
}

/* Moves past the message that ring_peek found. */
static inline void ring_skip(struct ring *ring)
{
	ring->position += ring_space_for(ring->message_size);
	if (UNLIKELY(ring->position >= ring->next_release))
		ring_release(ring);
}
