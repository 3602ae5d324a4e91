#include "process/ptracer.h"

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
#define EXIT_TIMEOUT (2 * SECOND)
#define DEADLINE_POLL_MS 100
/* A wait status has the PTRACE_EVENT_* above the signal. */
#define EVENT_SHIFT 16

/* Only a thread with one of these set has an entry. */
struct thread_flags {
	pid_t tid;
	bool is_interrupted;
	bool must_detach; /* once it is neither stepping nor interrupted */
	bool is_stepping;
};

struct ptracer_state {
	const struct ptracer_options *options;
	int channel;
	bool tracer_is_stalled;           /* so threads are resumed at once until it answers */
	VECTOR(struct ptrace_stop) stops; /* oldest first */
	VECTOR(struct thread_flags) threads;
};

/* Removes the thread's entry, to be changed and put back. */
static struct thread_flags take_flags(struct ptracer_state *state, pid_t tid)
{
	for (size_t i = 0; i < state->threads.count; i++) {
		const struct thread_flags flags = state->threads.items[i];

		if (flags.tid == tid) {
			vector_remove(&state->threads, i);
			return flags;
		}
	}
	return (struct thread_flags){ tid };
}

static void put_flags(struct ptracer_state *state, struct thread_flags flags)
{
	if (flags.is_interrupted || flags.must_detach || flags.is_stepping)
		vector_push(&state->threads, flags);
}

static void resume(struct ptracer_state *state, pid_t tid, int signal_number)
{
	const struct thread_flags flags = take_flags(state, tid);
	const bool detaches = flags.must_detach && !flags.is_stepping && !flags.is_interrupted;

	ptrace(detaches            ? PTRACE_DETACH
	       : flags.is_stepping ? PTRACE_SYSCALL
				   : PTRACE_CONT,
	       tid, NULL, (void *)(long)signal_number);
	if (!detaches)
		put_flags(state, flags);
}

static void apply_answer(struct ptracer_state *state, const struct ptrace_stop *answer)
{
	struct thread_flags flags = take_flags(state, answer->tid);

	flags.must_detach |= answer->detaches;
	flags.is_stepping = answer->steps;
	put_flags(state, flags);
	resume(state, answer->tid, 0);
}

static bool send_stop(const struct ptracer_state *state, const struct ptrace_stop *stop)
{
	return send(state->channel, stop, sizeof(*stop), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void report_stop(struct ptracer_state *state, pid_t tid, enum stop_reason reason)
{
	const struct ptrace_stop stop = {
		clock_now() + (state->tracer_is_stalled ? 0 : STOP_TIMEOUT), reason, tid
	};

	if (!send_stop(state, &stop) || state->tracer_is_stalled)
		apply_answer(state, &stop);
	else
		vector_push(&state->stops, stop);
}

/* Once it is claimed, the thread stops before it runs another instruction of its own. */
static void interrupt_spinner(struct ptracer_state *state, pid_t tid)
{
	const struct stop_requests *requests = &state->options->requests;
	struct thread_flags flags = take_flags(state, tid);

	flags.must_detach |= ptrace(PTRACE_SEIZE, tid, NULL, (void *)PTRACE_O_TRACESYSGOOD) == 0;
	flags.is_interrupted = ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
	put_flags(state, flags);
	if (requests->claim(requests->context, tid) && !flags.is_interrupted)
		send_stop(state, &(struct ptrace_stop){ clock_now(), STOP_AT_LOAD, tid });
}

static bool was_interrupted(struct ptracer_state *state, pid_t tid)
{
	struct thread_flags flags = take_flags(state, tid);
	const bool is_interrupted = flags.is_interrupted;

	flags.is_interrupted = false;
	put_flags(state, flags);
	return is_interrupted;
}

/* A new task's first stop looks the same as a task waking from a job-control stop. */
static void handle_first_stop(struct ptracer_state *state, pid_t tid)
{
	const bool is_other_process = tid != state->options->pid && tgkill(tid, tid, 0) == 0;

	if (is_other_process && state->options->follows)
		report_stop(state, tid, STOP_AT_FORK);
	else if (is_other_process)
		ptrace(PTRACE_DETACH, tid, NULL, NULL);
	else
		resume(state, tid, 0);
}

static void handle_stop(struct ptracer_state *state, pid_t tid, int status)
{
	const struct stop_requests *requests = &state->options->requests;
	const int event = status >> EVENT_SHIFT, signal_number = WSTOPSIG(status);
	const bool is_trap = event == PTRACE_EVENT_STOP && signal_number == SIGTRAP;

	if (event == PTRACE_EVENT_EXEC)
		report_stop(state, tid, STOP_AT_EXEC);
	else if (is_trap ? was_interrupted(state, tid)
			 : !event && signal_number == SIGURG &&
				   requests->claim(requests->context, tid))
		report_stop(state, tid, STOP_AT_LOAD);
	else if (is_trap)
		handle_first_stop(state, tid);
	else if (event == PTRACE_EVENT_STOP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL);
	else if (signal_number == SYSTEM_CALL_STOP)
		report_stop(state, tid, STOP_AT_SYSCALL);
	else
		resume(state, tid, event ? 0 : signal_number);
}

static void end_stop(struct ptracer_state *state, size_t index, struct ptrace_stop answer)
{
	vector_remove(&state->stops, index);
	apply_answer(state, &answer);
}

/* Returns false once the tracer is gone. */
static bool take_answers(struct ptracer_state *state)
{
	struct ptrace_stop answer;
	ssize_t got;

	while ((got = recv(state->channel, &answer, sizeof(answer), MSG_DONTWAIT)) > 0) {
		state->tracer_is_stalled = false;
		for (size_t i = state->stops.count; i-- > 0;) {
			if (state->stops.items[i].tid == answer.tid &&
			    state->stops.items[i].deadline == answer.deadline)
				end_stop(state, i, answer);
		}
	}
	return got < 0 && errno == EAGAIN;
}

static void serve(struct ptracer_state *state, int child_signals)
{
	const struct stop_requests *requests = &state->options->requests;
	struct pollfd sources[] = { { state->channel, POLLIN },
				    { child_signals, POLLIN },
				    { requests->spinners_fd, POLLIN } };

	while (take_answers(state)) {
		struct signalfd_siginfo unused;
		int status;

		while (read(child_signals, &unused, sizeof(unused)) > 0)
			continue;
		for (pid_t tid; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
			if (WIFSTOPPED(status))
				handle_stop(state, tid, status);
			else
				take_flags(state, tid);
		}
		for (pid_t tid; requests->next_spinner(requests->context, &tid);)
			interrupt_spinner(state, tid);
		while (state->stops.count && state->stops.items[0].deadline <= clock_now()) {
			state->tracer_is_stalled = true;
			end_stop(state, 0, state->stops.items[0]);
		}
		poll(sources, ARRAY_SIZE(sources), state->stops.count ? DEADLINE_POLL_MS : -1);
	}
	requests->end(requests->context);
	vector_for_each(stop, &state->stops)
		ptrace(PTRACE_DETACH, stop->tid, NULL, NULL);
}

static _Noreturn void run_ptracer(const struct ptracer_options *options, int channel)
{
	const long follow_options = options->follows ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0;
	struct ptracer_state state = { options, channel };
	int kept[] = { channel, options->requests.claims_fd, options->requests.spinners_fd };
	sigset_t signals;
	int failure, child_signals;

	child_stand_apart("tracenote-hold", kept, ARRAY_SIZE(kept));
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	child_signals = signalfd(-1, &signals, SFD_NONBLOCK);
	failure = child_signals < 0 || ptrace(PTRACE_SEIZE, options->pid, NULL,
					      (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
						       PTRACE_O_TRACESYSGOOD | follow_options))
			  ? errno
			  : 0;
	if (send(channel, &failure, sizeof(failure), MSG_NOSIGNAL) > 0 && !failure)
		serve(&state, child_signals);
	_exit(0);
}

int ptracer_start(struct ptracer *ptracer, const struct ptracer_options *options,
		  struct error *error)
{
	int channel[2], failure = ECHILD;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel))
		return error_set(error, errno_code(),
				 "cannot make a socket: %m; raise the limit with ulimit -n");
	*ptracer = (struct ptracer){ fork(), channel[0] };
	if (ptracer->pid == 0)
		run_ptracer(options, channel[1]);
	close(channel[1]);
	file_read_fully(ptracer->channel, &failure, sizeof(failure));
	if (!failure)
		return 0;
	ptracer_end(ptracer);
	return error_set(
		error, -failure,
		"cannot hold the command with ptrace: %s; start it yourself and use `tracenote attach`",
		strerror(failure));
}

int ptracer_next(const struct ptracer *ptracer, struct ptrace_stop *stop)
{
	const ssize_t got = recv(ptracer->channel, stop, sizeof(*stop), MSG_DONTWAIT);

	return got == sizeof(*stop) ? 1 : got < 0 && errno == EAGAIN ? 0 : -EPIPE;
}

void ptracer_resume(const struct ptracer *ptracer, const struct ptrace_stop *stop)
{
	send(ptracer->channel, stop, sizeof(*stop), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/*
 * The ptracer may have to be killed: PTRACE_SEIZE waits for any exec in the process, which a FUSE
 * server can delay for ever.
 */
void ptracer_end(struct ptracer *ptracer)
{
	file_close(&ptracer->channel);
	if (ptracer->pid > 0 && !child_reap(ptracer->pid, EXIT_TIMEOUT)) {
		kill(ptracer->pid, SIGKILL);
		child_reap(ptracer->pid, EXIT_TIMEOUT);
	}
	ptracer->pid = 0;
}
