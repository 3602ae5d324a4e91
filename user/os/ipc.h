/* Bytes and descriptors, sent over a Unix socket to another process of ours. */
#pragma once

#include <stddef.h>

#define IPC_MAX_FDS 3

struct ipc_fds {
	size_t count;
	int items[IPC_MAX_FDS];
};

/* Both wait until all `size` bytes have passed, and give -EPIPE if the other end has gone. */
int ipc_send(int socket, const void *bytes, size_t size, const struct ipc_fds *fds);
/* `fds` may be NULL if none is expected. Those past the limit on open files are lost. */
int ipc_receive(int socket, void *bytes, size_t size, struct ipc_fds *fds);
void ipc_close_fds(struct ipc_fds *fds);
