#include "process/ptracer.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/child.h"
#include "os/file.h"
#include "process/process.h"
#include "util/vector.h"

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define EXIT_TIMEOUT (2 * SECOND)
#define DEADLINE_POLL_MS 50
/* Most processes end sooner, and never need the uprobes, which take milliseconds to attach. */
#define RELEASE_DELAY (250 * MILLISECOND)
/* A wait status has the PTRACE_EVENT_* above the signal. */
#define EVENT_SHIFT 16
#define LINKS_OF_ONE_THREAD 3 /* to a task folder: its name, its ".", and the thread's ".." */

/* Only a thread with one of these set has an entry. */
struct thread_flags {
	pid_t tid;
	bool is_interrupted;
	bool must_detach; /* once it is neither stepping nor interrupted */
	bool is_stepping;
	bool detaches_at_fork;
};

struct ptracer_state {
	const struct ptracer_options *options;
	int channel;
	bool tracer_is_stalled;           /* so threads are resumed at once until it answers */
	VECTOR(struct ptrace_stop) stops; /* oldest first */
	VECTOR(struct thread_flags) threads;
	int child_signals;
	bool has_started;
	uint64_t release_at; /* when to ask the tracer to get ready for a release; 0 if nothing is
				attached */
	bool has_asked;
	bool may_release;     /* it has answered */
	bool has_new_process; /* or new program, since it was asked */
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
	if (flags.is_interrupted || flags.must_detach || flags.is_stepping ||
	    flags.detaches_at_fork)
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

static bool seize(struct ptracer_state *state, pid_t tid)
{
	const long follow_options =
		state->options->follows ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0;

	if (ptrace(PTRACE_SEIZE, tid, NULL,
		   (void *)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD |
			    follow_options)))
		return false;
	state->release_at = state->release_at ? state->release_at : clock_now() + RELEASE_DELAY;
	return true;
}

/*
 * A thread that is interrupted stops before it runs another instruction of its own. That fails if a
 * debugger has it, and the tracer is then told of a stop that is over already.
 */
static void take_spinner(struct ptracer_state *state, struct spinner spinner)
{
	const struct stop_requests *requests = &state->options->requests;
	const pid_t tid = (pid_t)spinner.tid;
	const bool must_stop = spinner.hook == HOOK_LOADER;
	struct thread_flags flags = take_flags(state, tid);

	flags.detaches_at_fork |= seize(state, tid) && !must_stop;
	flags.is_interrupted = must_stop && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
	put_flags(state, flags);
	if (requests->claim(requests->context, tid) && must_stop && !flags.is_interrupted)
		send_stop(state, &(struct ptrace_stop){ clock_now(), STOP_AT_LOAD, tid });
}

static void resume_parent(struct ptracer_state *state, pid_t tid)
{
	struct thread_flags flags = take_flags(state, tid);

	flags.must_detach |= flags.detaches_at_fork;
	put_flags(state, flags);
	resume(state, tid, 0);
}

/* The stop at an mmap is made with SIGURG. */
static bool will_stop_at_mmap(const struct ptracer_state *state, pid_t tid)
{
	uint64_t blocked;

	return state->options->stops_at_mmap &&
	       ptrace(PTRACE_GETSIGMASK, tid, (void *)sizeof(blocked), &blocked) == 0 &&
	       !(blocked & UINT64_C(1) << (SIGURG - 1));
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

	if (is_other_process && !state->options->follows)
		ptrace(PTRACE_DETACH, tid, NULL, NULL);
	else if (is_other_process && !will_stop_at_mmap(state, tid))
		report_stop(state, tid, STOP_AT_FORK);
	else
		resume(state, tid, 0);
}

static void handle_stop(struct ptracer_state *state, pid_t tid, int status)
{
	const struct stop_requests *requests = &state->options->requests;
	const int event = status >> EVENT_SHIFT, signal_number = WSTOPSIG(status);
	const bool is_trap = event == PTRACE_EVENT_STOP && signal_number == SIGTRAP;
	const bool is_fork = event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK;

	state->has_new_process |= is_fork || event == PTRACE_EVENT_EXEC;
	if (event == PTRACE_EVENT_EXEC) {
		take_flags(state, tid);
		report_stop(state, tid, STOP_AT_EXEC);
	} else if (is_fork) {
		resume_parent(state, tid);
	} else if (is_trap ? was_interrupted(state, tid)
			   : !event && signal_number == SIGURG &&
				     requests->claim(requests->context, tid)) {
		report_stop(state, tid, STOP_AT_LOAD);
	} else if (is_trap) {
		handle_first_stop(state, tid);
	} else if (event == PTRACE_EVENT_STOP) {
		ptrace(PTRACE_LISTEN, tid, NULL, NULL);
	} else if (signal_number == SYSTEM_CALL_STOP) {
		report_stop(state, tid, STOP_AT_SYSCALL);
	} else {
		resume(state, tid, event ? 0 : signal_number);
	}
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
		state->may_release |= answer.reason == STOP_TO_RELEASE;
		for (size_t i = state->stops.count; i-- > 0;) {
			if (state->stops.items[i].tid == answer.tid &&
			    state->stops.items[i].deadline == answer.deadline)
				end_stop(state, i, answer);
		}
	}
	return got < 0 && errno == EAGAIN;
}

static void handle_events(struct ptracer_state *state)
{
	const struct stop_requests *requests = &state->options->requests;
	struct signalfd_siginfo unused;
	struct spinner spinner;
	int status;

	while (read(state->child_signals, &unused, sizeof(unused)) > 0)
		continue;
	for (pid_t tid; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
		if (WIFSTOPPED(status)) {
			handle_stop(state, tid, status);
		} else {
			take_flags(state, tid);
			requests->claim(requests->context, tid);
		}
	}
	while (requests->next_spinner(requests->context, &spinner))
		take_spinner(state, spinner);
	while (state->stops.count && state->stops.items[0].deadline <= clock_now()) {
		state->tracer_is_stalled = true;
		end_stop(state, 0, state->stops.items[0]);
	}
}

static bool has_stop_under_way(const struct ptracer_state *state)
{
	vector_for_each(flags, &state->threads) {
		if (flags->is_interrupted || flags->is_stepping)
			return true;
	}
	return state->stops.count;
}

/* Returns whether every process has its uprobes, and no thread depends on ptrace just now. */
static bool prepare_release(struct ptracer_state *state)
{
	const struct stop_requests *requests = &state->options->requests;

	if (!state->has_asked && state->release_at && clock_now() >= state->release_at) {
		state->has_asked =
			send_stop(state, &(struct ptrace_stop){ UINT64_MAX, STOP_TO_RELEASE });
		state->has_new_process = false;
	}
	if (!state->may_release)
		return false;
	if (!state->has_new_process && !has_stop_under_way(state) &&
	    requests->set_leaving(requests->context, true))
		return true;
	requests->set_leaving(requests->context, false);
	state->has_asked = state->may_release = false;
	state->release_at = clock_now() + DEADLINE_POLL_MS * MILLISECOND;
	return false;
}

static bool start(struct ptracer_state *state)
{
	const int failure =
		state->child_signals < 0 || !seize(state, state->options->pid) ? errno : 0;

	state->has_started = true;
	return send(state->channel, &failure, sizeof(failure), MSG_NOSIGNAL) > 0 && !failure;
}

/*
 * Runs on a thread, whose end releases all that it has attached to. PTRACE_DETACH would need each
 * of them stopped, which makes calls such as epoll_wait fail. Returns NULL once the tracer is gone.
 */
static void *serve(void *context)
{
	struct ptracer_state *state = context;
	struct pollfd sources[] = { { state->channel, POLLIN },
				    { state->child_signals, POLLIN },
				    { state->options->requests.spinners_fd, POLLIN } };

	if (!state->has_started && !start(state))
		return NULL;
	while (take_answers(state)) {
		handle_events(state);
		if (prepare_release(state))
			return state;
		poll(sources, ARRAY_SIZE(sources), state->release_at ? DEADLINE_POLL_MS : -1);
	}
	state->options->requests.end(state->options->requests.context);
	vector_for_each(stop, &state->stops)
		ptrace(PTRACE_DETACH, stop->tid, NULL, NULL);
	return NULL;
}

/* A thread is joined a moment before the kernel releases what it had attached to. */
static void wait_until_alone(void)
{
	struct stat tasks;

	while (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > LINKS_OF_ONE_THREAD)
		sched_yield();
}

static _Noreturn void run_ptracer(const struct ptracer_options *options, int channel)
{
	struct ptracer_state state = { options, channel };
	int kept[] = { channel, options->requests.claims_fd, options->requests.spinners_fd };
	void *goes_on = &state;
	sigset_t signals;

	child_stand_apart(PTRACER_NAME, kept, ARRAY_SIZE(kept));
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	state.child_signals = signalfd(-1, &signals, SFD_NONBLOCK);
	for (pthread_t thread; goes_on && pthread_create(&thread, NULL, serve, &state) == 0;) {
		pthread_join(thread, &goes_on);
		wait_until_alone();
		state.threads.count = state.release_at = 0;
		state.has_asked = state.may_release = false;
		options->requests.set_leaving(options->requests.context, false);
	}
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

bool ptracer_has(const struct ptracer *ptracer, pid_t pid)
{
	const int64_t thread = ptracer->pid ? process_status_field(pid, "TracerPid") : 0;

	return thread > 0 && process_has_thread(ptracer->pid, (pid_t)thread);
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
