/*
 * A request is a message left on a fresh socketpair. The control probe names the far end, which
 * the tracer takes with pidfd_getfd, reads and answers on.
 */
#include "request.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <tracenote/runtime.h>
#include <unistd.h>

#include "control.h"

#define MICROS_TO_ACKNOWLEDGE 3000000
#define MICROS_TO_FINISH 30000000
/* How often to check whether the tracer has died. */
#define POLL_MILLISECONDS 20
/* A nonce is the time, shifted to leave room for a serial number. */
#define NONCE_SERIAL_BITS 24

/*
 * Fires the control probe, and fails if no tracer ran it: a forked child inherits raised semaphores
 * though nobody traces it. The BPF program cannot write to this process, but it reads a fresh page,
 * and mincore shows at once whether it did.
 */
static int announce(int far_end, uint64_t nonce)
{
	const size_t size = getpagesize();
	void *page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char was_read = 1;

	if (page == MAP_FAILED)
		return -errno;
	tracer_call(CALL_REQUEST, far_end, nonce, (uintptr_t)page);
	mincore(page, size, &was_read);
	munmap(page, size);
	return was_read & 1 ? 0 : -ENOTCONN;
}

static int await_answer(int socket)
{
	uint64_t deadline = tn_micros() + MICROS_TO_ACKNOWLEDGE;

	for (;;) {
		/*
		 * Read before the socket is, so that the last answer of a tracer that has gone
		 * still counts.
		 */
		const bool is_attached = tracer_state() == 0, is_late = tn_micros() > deadline;
		int32_t answer;

		if (recv(socket, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer)) {
			if (answer != ANSWER_WORKING)
				return answer;
			deadline = tn_micros() + MICROS_TO_FINISH;
		} else if (!is_attached || is_late) {
			return is_attached ? -ETIMEDOUT : -ENOTCONN;
		} else {
			poll(&(struct pollfd){ socket, POLLIN }, 1, POLL_MILLISECONDS);
		}
	}
}

static int exchange(enum request_kind kind, const char *text, size_t length)
{
	static uint32_t serial;
	struct runtime_request head = { tn_micros() << NONCE_SERIAL_BITS ^
						__atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED),
					kind };
	struct iovec parts[] = { { &head, sizeof(head) }, { (char *)text, length } };
	int ends[2], result;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	if (sendmsg(ends[0], &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
		    MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		result = -errno;
	else
		result = announce(ends[1], head.nonce);
	if (!result)
		result = await_answer(ends[0]);
	/* Takes the request back, so that a tracer that wakes later does not act on it. */
	recv(ends[1], &head, sizeof(head), MSG_DONTWAIT);
	close(ends[0]);
	close(ends[1]);
	return result;
}

int request_make(enum request_kind kind, const char *text, size_t length)
{
	const int saved_errno = errno;
	int result = tracer_state(), cancel_state;

	if (result)
		return result;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	result = exchange(kind, text, length);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return result;
}

int tn_set(const char *options)
{
	const size_t length = options ? strnlen(options, REQUEST_MAX_TEXT + 1) : 0;

	if (!options)
		return -EINVAL;
	return length > REQUEST_MAX_TEXT ? -E2BIG : request_make(REQUEST_SET, options, length);
}

int tn_snap(void)
{
	return request_make(REQUEST_SNAP, "", 0);
}
