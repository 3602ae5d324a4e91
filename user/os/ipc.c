#include "os/ipc.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/error.h"

union control_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(IPC_MAX_FDS * sizeof(int))];
};

int ipc_send(int socket, const void *bytes, size_t size, const struct ipc_fds *fds)
{
	struct iovec rest = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };
	union control_space control = { .bytes = { 0 } };

	if (fds && fds->count) {
		control.header.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.bytes + CMSG_LEN(0), fds->items, fds->count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
	}
	while (rest.iov_len) {
		const ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return errno_code();
		if (sent > 0) {
			rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - sent };
			message.msg_controllen = 0;
		}
	}
	return 0;
}

int ipc_receive(int socket, void *bytes, size_t size, struct ipc_fds *fds)
{
	struct iovec rest = { bytes, size };

	if (fds)
		fds->count = 0;
	while (rest.iov_len) {
		union control_space control;
		struct msghdr message = { .msg_iov = &rest,
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = fds ? sizeof(control) : 0 };
		const ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

		if (got == 0 || (got < 0 && errno != EINTR))
			return -EPIPE;
		if (got < 0)
			continue;
		rest = (struct iovec){ (char *)rest.iov_base + got, rest.iov_len - got };
		if (fds && message.msg_controllen) {
			fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
			memcpy(fds->items, control.bytes + CMSG_LEN(0), fds->count * sizeof(int));
		}
	}
	return 0;
}

void ipc_close_fds(struct ipc_fds *fds)
{
	while (fds->count)
		close(fds->items[--fds->count]);
}
