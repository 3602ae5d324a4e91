#include "process/holder.h"

#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/child.h"
#include "os/file.h"
#include "util/vector.h"

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define EXIT_PATIENCE (2 * SECOND)

/* Only a thread with one of these set has an entry. */
struct marked_thread {
	pid_t tid;
	bool is_interrupted;
	bool is_borrowed; /* it is detached as soon as may be */
	bool is_stepping;
};

struct holding {
	const struct holder_options *options;
	int channel;
	bool tracer_is_stalled;    /* so nothing is held until it answers again */
	VECTOR(struct hold) holds; /* oldest first */
	VECTOR(struct marked_thread) marks;
};

/* Removes the thread's entry, to be changed and put back. */
static struct marked_thread take_mark(struct holding *holding, pid_t tid)
{
	for (size_t i = 0; i < holding->marks.count; i++) {
		const struct marked_thread mark = holding->marks.items[i];

		if (mark.tid == tid) {
			vector_remove(&holding->marks, i);
			return mark;
		}
	}
	return (struct marked_thread){ tid };
}

static void put_mark(struct holding *holding, struct marked_thread mark)
{
	if (mark.is_interrupted || mark.is_borrowed || mark.is_stepping)
		vector_push(&holding->marks, mark);
}

static void resume(struct holding *holding, pid_t tid, int signal_number)
{
	const struct marked_thread mark = take_mark(holding, tid);
	const bool detaches = mark.is_borrowed && !mark.is_stepping && !mark.is_interrupted;

	ptrace(detaches           ? PTRACE_DETACH
	       : mark.is_stepping ? PTRACE_SYSCALL
				  : PTRACE_CONT,
	       tid, NULL, (void *)(long)signal_number);
	if (!detaches)
		put_mark(holding, mark);
}

static void release(struct holding *holding, const struct hold *answer)
{
	struct marked_thread mark = take_mark(holding, answer->tid);

	mark.is_borrowed |= answer->lets_go;
	mark.is_stepping = answer->steps;
	put_mark(holding, mark);
	resume(holding, answer->tid, 0);
}

static bool tell_tracer(const struct holding *holding, const struct hold *hold)
{
	return send(holding->channel, hold, sizeof(*hold), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void hold_thread(struct holding *holding, pid_t tid, enum hold_reason reason)
{
	const struct hold hold = { clock_now() + (holding->tracer_is_stalled ? 0 : HOLD_TIMEOUT),
				   reason, tid };

	if (!tell_tracer(holding, &hold) || holding->tracer_is_stalled)
		release(holding, &hold);
	else
		vector_push(&holding->holds, hold);
}

/* Once it is claimed, the thread stops before it runs another instruction of its own. */
static void interrupt_spinner(struct holding *holding, pid_t tid)
{
	const struct hold_requests *requests = &holding->options->requests;
	struct marked_thread mark = take_mark(holding, tid);

	mark.is_borrowed |= ptrace(PTRACE_SEIZE, tid, NULL, (void *)PTRACE_O_TRACESYSGOOD) == 0;
	mark.is_interrupted = ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
	put_mark(holding, mark);
	if (requests->claim(requests->context, tid) && !mark.is_interrupted)
		tell_tracer(holding, &(struct hold){ clock_now(), HOLD_LOADING, tid });
}

static bool was_interrupted(struct holding *holding, pid_t tid)
{
	struct marked_thread mark = take_mark(holding, tid);
	const bool is_interrupted = mark.is_interrupted;

	mark.is_interrupted = false;
	put_mark(holding, mark);
	return is_interrupted;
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
		resume(holding, tid, 0);
}

static void handle_stop(struct holding *holding, pid_t tid, int status)
{
	const struct hold_requests *requests = &holding->options->requests;
	const int event = status >> 16, signal_number = WSTOPSIG(status);
	const bool is_trap = event == PTRACE_EVENT_STOP && signal_number == SIGTRAP;

	if (event == PTRACE_EVENT_EXEC)
		hold_thread(holding, tid, HOLD_EXECUTED);
	else if (is_trap ? was_interrupted(holding, tid)
			 : !event && signal_number == SIGURG &&
				   requests->claim(requests->context, tid))
		hold_thread(holding, tid, HOLD_LOADING);
	else if (is_trap)
		handle_first_stop(holding, tid);
	else if (event == PTRACE_EVENT_STOP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL);
	else if (signal_number == SYSTEM_CALL_STOP)
		hold_thread(holding, tid, HOLD_STEPPED);
	else
		resume(holding, tid, event ? 0 : signal_number);
}

static void end_hold(struct holding *holding, size_t index, struct hold answer)
{
	vector_remove(&holding->holds, index);
	release(holding, &answer);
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
				end_hold(holding, i, answer);
		}
	}
	return got < 0 && errno == EAGAIN;
}

static void serve(struct holding *holding, int stops)
{
	const struct hold_requests *requests = &holding->options->requests;
	struct pollfd sources[] = { { holding->channel, POLLIN },
				    { stops, POLLIN },
				    { requests->spinners_fd, POLLIN } };

	while (take_answers(holding)) {
		struct signalfd_siginfo unused;
		int status;

		while (read(stops, &unused, sizeof(unused)) > 0)
			continue;
		for (pid_t tid; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
			if (WIFSTOPPED(status))
				handle_stop(holding, tid, status);
			else
				take_mark(holding, tid);
		}
		for (pid_t tid; requests->next_spinner(requests->context, &tid);)
			interrupt_spinner(holding, tid);
		while (holding->holds.count && holding->holds.items[0].deadline <= clock_now()) {
			holding->tracer_is_stalled = true;
			end_hold(holding, 0, holding->holds.items[0]);
		}
		poll(sources, ARRAY_SIZE(sources), holding->holds.count ? 100 : -1);
	}
	requests->end(requests->context);
	vector_for_each(hold, &holding->holds)
		ptrace(PTRACE_DETACH, hold->tid, NULL, NULL);
}

static _Noreturn void run_holder(const struct holder_options *options, int channel)
{
	const long follow_options = options->follows ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0;
	struct holding holding = { options, channel };
	int kept[] = { channel, options->requests.claims_fd, options->requests.spinners_fd };
	sigset_t signals;
	int failure, stops;

	child_stand_apart("tracenote-hold", kept, ARRAY_SIZE(kept));
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	stops = signalfd(-1, &signals, SFD_NONBLOCK);
	failure = stops < 0 || ptrace(PTRACE_SEIZE, options->pid, NULL,
				      (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
					       PTRACE_O_TRACESYSGOOD | follow_options))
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

/* Attaching to a thread waits for any exec of its process, which a FUSE server can draw out. */
void holder_stop(struct holder *holder)
{
	file_close(&holder->channel);
	if (holder->pid > 0 && !child_reap(holder->pid, EXIT_PATIENCE)) {
		kill(holder->pid, SIGKILL);
		child_reap(holder->pid, EXIT_PATIENCE);
	}
	holder->pid = 0;
}
