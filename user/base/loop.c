#include "base/loop.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"

struct loop {
	int epoll;
	struct epoll_event ready[64];
	int ready_count;
};

struct loop *loop_new(void)
{
	struct loop *loop = memory_zeroed(1, sizeof(*loop));

	/* A failure shows at the first loop_add. */
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	return loop;
}

void loop_free(struct loop *loop)
{
	if (loop)
		close(loop->epoll);
	free(loop);
}

static int control(struct loop *loop, int operation, struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(loop->epoll, operation, watch->fd, &event) ? errno_code() : 0;
}

int loop_add(struct loop *loop, struct watch *watch, uint32_t events)
{
	return control(loop, EPOLL_CTL_ADD, watch, events);
}

void loop_remove(struct loop *loop, struct watch *watch)
{
	control(loop, EPOLL_CTL_DEL, watch, 0);
	for (int i = 0; i < loop->ready_count; i++) {
		if (loop->ready[i].data.ptr == watch)
			loop->ready[i].data.ptr = NULL;
	}
}

void loop_run_once(struct loop *loop, uint64_t deadline)
{
	const uint64_t now = clock_now();
	const uint64_t wait = deadline <= now ? 0 : deadline - now < DAY ? deadline - now : DAY;
	const struct timespec timeout = { (time_t)(wait / SECOND), (long)(wait % SECOND) };

	loop->ready_count =
		epoll_pwait2(loop->epoll, loop->ready, ARRAY_SIZE(loop->ready), &timeout, NULL);
	for (int i = 0; i < loop->ready_count; i++) {
		const struct watch *watch = loop->ready[i].data.ptr;

		if (watch)
			watch->ready(watch->context);
	}
	loop->ready_count = 0;
}

int loop_add_signals(struct loop *loop, struct watch *watch, const sigset_t *signals)
{
	sigprocmask(SIG_BLOCK, signals, NULL);
	watch->fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return watch->fd < 0 ? errno_code() : loop_add(loop, watch, EPOLLIN);
}

int loop_take_signal(const struct watch *watch, bool *from_terminal)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	*from_terminal = info.ssi_code == SI_KERNEL;
	return (int)info.ssi_signo;
}
