#include "target/holder.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/vector.h"

struct holding {
	const struct holder_options *options;
	int channel;
	bool tracer_is_stalled;    /* so nothing is held until it answers again */
	VECTOR(struct hold) holds; /* oldest first */
};

static void resume(pid_t tid, int signal_number)
{
	ptrace(PTRACE_CONT, tid, NULL, (void *)(long)signal_number);
}

static void hold_thread(struct holding *holding, pid_t tid, enum hold_reason reason)
{
	const struct hold hold = { clock_now() + (holding->tracer_is_stalled ? 0 : HOLD_TIMEOUT),
				   reason, tid };

	if (send(holding->channel, &hold, sizeof(hold), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ||
	    holding->tracer_is_stalled)
		resume(tid, 0);
	else
		vector_push(&holding->holds, hold);
}

/* A new task's first stop looks the same as a task waking from a job-control stop. */
static void handle_first_stop(struct holding *holding, pid_t tid)
{
	const bool is_other_process = tid != holding->options->pid && tgkill(tid, tid, 0) == 0;

	if (is_other_process && holding->options->follows)
		hold_thread(holding, tid, HOLD_FORKED);
	else if (is_other_process)
		ptrace(PTRACE_DETACH, tid, NULL, NULL);
	else
		resume(tid, 0);
}

static void handle_stop(struct holding *holding, pid_t tid, int status)
{
	const int event = status >> 16, signal_number = WSTOPSIG(status);

	if (event == PTRACE_EVENT_EXEC)
		hold_thread(holding, tid, HOLD_EXECUTED);
	else if (event == PTRACE_EVENT_STOP && signal_number == SIGTRAP)
		handle_first_stop(holding, tid);
	else if (event == PTRACE_EVENT_STOP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL);
	else if (event)
		resume(tid, 0);
	else if (signal_number == SIGURG &&
		 holding->options->claims_signal(holding->options->claims_fd, tid))
		hold_thread(holding, tid, HOLD_LOADING);
	else
		resume(tid, signal_number);
}

static void end_hold(struct holding *holding, size_t index, bool lets_go)
{
	ptrace(lets_go ? PTRACE_DETACH : PTRACE_CONT, holding->holds.items[index].tid, NULL, NULL);
	vector_remove(&holding->holds, index);
}

/* Returns false once the tracer is gone. */
static bool take_answers(struct holding *holding)
{
	struct hold answer;
	ssize_t got;

	while ((got = recv(holding->channel, &answer, sizeof(answer), MSG_DONTWAIT)) > 0) {
		holding->tracer_is_stalled = false;
		for (size_t i = holding->holds.count; i-- > 0;) {
			if (holding->holds.items[i].tid == answer.tid &&
			    holding->holds.items[i].deadline == answer.deadline)
				end_hold(holding, i, answer.lets_go);
		}
	}
	return got < 0 && errno == EAGAIN;
}

static void serve(struct holding *holding, int stops)
{
	struct pollfd sources[] = { { holding->channel, POLLIN }, { stops, POLLIN } };

	while (take_answers(holding)) {
		struct signalfd_siginfo unused;
		int status;

		while (read(stops, &unused, sizeof(unused)) > 0)
			continue;
		for (pid_t tid; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
			if (WIFSTOPPED(status))
				handle_stop(holding, tid, status);
		}
		while (holding->holds.count && holding->holds.items[0].deadline <= clock_now()) {
			holding->tracer_is_stalled = true;
			end_hold(holding, 0, false);
		}
		poll(sources, ARRAY_SIZE(sources), holding->holds.count ? 100 : -1);
	}
	while (holding->holds.count)
		end_hold(holding, 0, true);
}

/* The holder must not keep the tracer's links, or its terminal, open. */
static void close_all_but(unsigned int first, unsigned int second)
{
	const unsigned int low = first < second ? first : second, high = first ^ second ^ low;

	if (low)
		close_range(0, low - 1, 0);
	close_range(low + 1, high - 1, 0);
	close_range(high + 1, ~0U, 0);
}

static _Noreturn void run_holder(const struct holder_options *options, int channel)
{
	const long follow_options = options->follows ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0;
	struct holding holding = { options, channel };
	sigset_t signals;
	int failure, stops;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	setsid();
	prctl(PR_SET_NAME, "tracenote-hold");
	close_all_but(channel, options->claims_fd);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	stops = signalfd(-1, &signals, SFD_NONBLOCK);
	failure = stops < 0 || ptrace(PTRACE_SEIZE, options->pid, NULL,
				      (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
					       follow_options))
			  ? errno
			  : 0;
	if (send(channel, &failure, sizeof(failure), MSG_NOSIGNAL) > 0 && !failure)
		serve(&holding, stops);
	_exit(0);
}

int holder_start(struct holder *holder, const struct holder_options *options, struct error *error)
{
	int channel[2], failure = ECHILD;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel))
		return error_set(error, errno_code(),
				 "cannot make a socket: %m; raise the limit with ulimit -n");
	*holder = (struct holder){ fork(), channel[0] };
	if (holder->pid == 0)
		run_holder(options, channel[1]);
	close(channel[1]);
	file_read_fully(holder->channel, &failure, sizeof(failure));
	if (!failure)
		return 0;
	holder_stop(holder);
	return error_set(
		error, -failure,
		"cannot hold the command with ptrace: %s; start it yourself and use `tracenote attach`",
		strerror(failure));
}

int holder_next(const struct holder *holder, struct hold *hold)
{
	const ssize_t got = recv(holder->channel, hold, sizeof(*hold), MSG_DONTWAIT);

	return got == sizeof(*hold) ? 1 : got < 0 && errno == EAGAIN ? 0 : -EPIPE;
}

void holder_release(const struct holder *holder, const struct hold *hold)
{
	send(holder->channel, hold, sizeof(*hold), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void holder_stop(struct holder *holder)
{
	file_close(&holder->channel);
	if (holder->pid > 0)
		waitpid(holder->pid, NULL, 0);
	holder->pid = 0;
}
