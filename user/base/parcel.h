/* Bytes and descriptors, sent over a Unix socket to another process of ours. */
#pragma once

#include <stddef.h>

#define PARCEL_MAX_FDS 2

struct parcel_fds {
	size_t count;
	int items[PARCEL_MAX_FDS];
};

/* Both wait until all `size` bytes have passed, and give -EPIPE if the other end has gone. */
int parcel_send(int socket, const void *bytes, size_t size, const struct parcel_fds *fds);
/* `fds` may be NULL if none is expected. Those that we have no room for are left out. */
int parcel_receive(int socket, void *bytes, size_t size, struct parcel_fds *fds);
void parcel_close_fds(struct parcel_fds *fds);
