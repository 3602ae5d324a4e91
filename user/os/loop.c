#include "os/loop.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/clock.h"
#include "util/error.h"
#include "util/memory.h"

#define MAX_READY 64

/* The events from one wait. A watch's function may run another round inside it. */
struct round {
	struct epoll_event ready[MAX_READY];
	int ready_count;
	bool is_nested;
	struct round *outer;
};

struct loop {
	int epoll;
	struct round *round;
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
	for (struct round *round = loop->round; round; round = round->outer) {
		for (int i = 0; i < round->ready_count; i++) {
			if (round->ready[i].data.ptr == watch)
				round->ready[i].data.ptr = NULL;
		}
	}
}

static void run_round(struct loop *loop, uint64_t wait, bool is_nested)
{
	const struct timespec timeout = { (time_t)(wait / SECOND), (long)(wait % SECOND) };
	struct round round = { .is_nested = is_nested, .outer = loop->round };

	/* glibc has a function for it only from 2.35. */
	round.ready_count = (int)syscall(SYS_epoll_pwait2, loop->epoll, round.ready,
					 ARRAY_SIZE(round.ready), &timeout, NULL, 0);
	loop->round = &round;
	for (int i = 0; i < round.ready_count; i++) {
		const struct watch *watch = round.ready[i].data.ptr;

		if (watch && (watch->may_nest || !is_nested))
			watch->ready(watch->context);
	}
	loop->round = round.outer;
}

void loop_run_once(struct loop *loop, uint64_t deadline)
{
	const uint64_t now = clock_now();

	run_round(loop, deadline <= now ? 0 : deadline - now < DAY ? deadline - now : DAY, false);
}

void loop_run_nested(struct loop *loop)
{
	run_round(loop, 0, true);
}

bool loop_is_nested(const struct loop *loop)
{
	return loop->round && loop->round->is_nested;
}

int loop_add_signals(struct loop *loop, struct watch *watch, const sigset_t *signals)
{
	watch->may_nest = true;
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
