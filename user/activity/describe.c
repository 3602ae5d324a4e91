#include "activity/describe.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "process/ptracer.h"

/* How many frames are searched for a function that tells a call's cause. */
#define MAX_TELLING_DEPTH 8

/* What a call's cause is decided by. */
enum call_form {
	BY_CALL,
	BY_FILE,  /* the type of its descriptor's file, if that is known */
	NAMES_ONE /* the call, though its descriptor's file is named */
};

struct call_type {
	const char *name;
	enum cause cause;
	enum call_form form;
};

#define CALL(name, cause) [SYS_##name] = { #name, CAUSE_##cause, BY_CALL }
#define ON_FILE(name, cause) [SYS_##name] = { #name, CAUSE_##cause, BY_FILE }
#define NAMING(name, cause) [SYS_##name] = { #name, CAUSE_##cause, NAMES_ONE }

/* These have one number on all machines, and the oldest headers that we build with lack them. */
#define SYS_FUTEX_WAITV 449
#define SYS_FUTEX_WAIT 455

/* clang-format off */
static const struct call_type call_types[] = {
	CALL(futex, LOCK), CALL(semop, LOCK), CALL(semtimedop, LOCK),
	NAMING(flock, LOCK), NAMING(fcntl, LOCK),
	[SYS_FUTEX_WAITV] = { "futex_waitv", CAUSE_LOCK }, [SYS_FUTEX_WAIT] = { "futex_wait", CAUSE_LOCK },

	ON_FILE(read, FILE), ON_FILE(readv, FILE), ON_FILE(pread64, FILE), ON_FILE(preadv, FILE),
	ON_FILE(preadv2, FILE), ON_FILE(write, FILE), ON_FILE(writev, FILE), ON_FILE(pwrite64, FILE),
	ON_FILE(pwritev, FILE), ON_FILE(pwritev2, FILE), ON_FILE(sendfile, FILE), ON_FILE(vmsplice, PIPE),
	ON_FILE(fsync, FILE), ON_FILE(fdatasync, FILE), ON_FILE(syncfs, FILE),
	ON_FILE(sync_file_range, FILE), ON_FILE(fallocate, FILE), ON_FILE(ftruncate, FILE),
	ON_FILE(fstat, FILE), ON_FILE(fstatfs, FILE), ON_FILE(getdents64, FILE), ON_FILE(lseek, FILE),
	ON_FILE(readahead, FILE), ON_FILE(fadvise64, FILE), ON_FILE(fchmod, FILE), ON_FILE(fchown, FILE),
	ON_FILE(ioctl, OTHER),
	/* These may be waiting for either of two descriptors. */
	CALL(splice, OTHER), CALL(tee, PIPE), CALL(copy_file_range, FILE),
	CALL(openat, FILE), CALL(openat2, FILE), CALL(close, FILE), CALL(newfstatat, FILE),
	CALL(statx, FILE), CALL(statfs, FILE), CALL(faccessat, FILE), CALL(faccessat2, FILE),
	CALL(unlinkat, FILE), CALL(renameat, FILE), CALL(renameat2, FILE), CALL(mkdirat, FILE),
	CALL(linkat, FILE), CALL(symlinkat, FILE), CALL(readlinkat, FILE), CALL(truncate, FILE),
	CALL(sync, FILE), CALL(msync, FILE), CALL(io_getevents, FILE), CALL(io_submit, FILE),

	ON_FILE(connect, NETWORK), ON_FILE(accept, NETWORK), ON_FILE(accept4, NETWORK),
	ON_FILE(recvfrom, NETWORK), ON_FILE(recvmsg, NETWORK), ON_FILE(recvmmsg, NETWORK),
	ON_FILE(sendto, NETWORK), ON_FILE(sendmsg, NETWORK), ON_FILE(sendmmsg, NETWORK),
	CALL(msgrcv, PIPE), CALL(msgsnd, PIPE), CALL(mq_timedreceive, PIPE), CALL(mq_timedsend, PIPE),

	NAMING(ppoll, POLL), CALL(pselect6, POLL), CALL(epoll_pwait, POLL), CALL(epoll_pwait2, POLL),
	CALL(io_uring_enter, POLL),
	CALL(nanosleep, SLEEP), CALL(clock_nanosleep, SLEEP), CALL(rt_sigsuspend, SLEEP),
	CALL(rt_sigtimedwait, SLEEP),
	CALL(wait4, CHILD), CALL(waitid, CHILD), CALL(clone, CHILD), CALL(clone3, CHILD),
	CALL(mmap, OTHER), CALL(munmap, OTHER), CALL(mprotect, OTHER), CALL(madvise, OTHER),
	CALL(brk, OTHER), CALL(mlock, OTHER), CALL(execve, OTHER), CALL(restart_syscall, OTHER),
#ifdef __x86_64__
	CALL(open, FILE), CALL(creat, FILE), CALL(stat, FILE), CALL(lstat, FILE), CALL(access, FILE),
	CALL(unlink, FILE), CALL(rename, FILE), CALL(mkdir, FILE), CALL(rmdir, FILE), CALL(link, FILE),
	CALL(symlink, FILE), CALL(readlink, FILE), NAMING(poll, POLL), CALL(select, POLL),
	CALL(epoll_wait, POLL), CALL(pause, SLEEP), CALL(vfork, CHILD),
#endif
};
/* clang-format on */

bool activity_is_futex_wait(const struct activity_message *message)
{
	return message->state == STATE_BLOCKED && message->call == SYS_futex;
}

/* The names come innermost first. */
static void add_path(const struct waited_file *file, struct buffer *out)
{
	const char *end = file->names + (file->length < sizeof(file->names) ? file->length : 0);

	buffer_add_string(out, file->naming == NAMED_PART_OF_WAY ? "..." : "");
	while (end > file->names) {
		const char *before = memrchr(file->names, '\0', end - 1 - file->names);
		const char *name = before ? before + 1 : file->names;

		buffer_add_char(out, '/');
		buffer_add(out, name, end - 1 - name);
		end = name;
	}
}

static void add_peer(const struct waited_file *file, struct buffer *out)
{
	const struct in6_addr *long_form = (const struct in6_addr *)file->peer;
	const bool is_mapped = file->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(long_form);
	const bool is_short = is_mapped || file->family == AF_INET;
	char text[INET6_ADDRSTRLEN] = "";

	if (!file->peer_port) {
		buffer_printf(out, "port %u", file->own_port);
		return;
	}
	inet_ntop(is_short ? AF_INET : AF_INET6,
		  is_mapped ? (const void *)&long_form->s6_addr32[3] : long_form, text,
		  sizeof(text));
	buffer_printf(out, is_short ? "%s:%u" : "[%s]:%u", text, ntohs(file->peer_port));
}

/* A pipe has an empty name, and a file with no type, such as an eventfd, one in brackets. */
static const char *name_file(const struct waited_file *file, struct buffer *out)
{
	if (file->naming == NAMED_BY_PATH ||
	    (file->naming == NAMED_UP_TO_ROOT && !(file->mode & S_IFMT)))
		buffer_add(out, file->names, strnlen(file->names, sizeof(file->names)));
	else if (file->naming == NAMED_BY_ADDRESS)
		add_peer(file, out);
	else if (file->naming != NAMED_NOT_AT_ALL && file->length > 1)
		add_path(file, out);
	return out->length ? buffer_string(out) : NULL;
}

static enum cause cause_by_file(const struct waited_file *file, enum cause otherwise)
{
	if (file->naming == NAMED_NOT_AT_ALL && !file->mode)
		return otherwise;
	if (S_ISSOCK(file->mode))
		return CAUSE_NETWORK;
	if (S_ISFIFO(file->mode))
		return CAUSE_PIPE;
	return file->mode & S_IFMT && file->names[0] != '[' ? CAUSE_FILE : CAUSE_OTHER;
}

/* Whether `by` ended the wait without providing what it was for. */
static bool is_bystander(const struct activity_message *message, enum cause cause)
{
	const int32_t child = message->call == SYS_wait4 ? (int32_t)message->argument : 0;

	/* A parent hears of a child's exit from the child's ptracer, if it has one. */
	if (cause == CAUSE_CHILD && !strcmp(message->by.name, PTRACER_NAME))
		return true;
	if (!(message->message.flags & WAIT_WAS_INTERRUPTED))
		return false;
	if (cause == CAUSE_CHILD)
		return child > 0 && (uint32_t)child != message->by.pid;
	return cause != CAUSE_SLEEP && cause != CAUSE_POLL;
}

static void describe_call(struct kernel_record *made, const struct activity_message *message)
{
	const struct waited_file *file = &message->file;
	const bool is_lookup = file->naming == NAMED_BY_PATH && !file->mode;
	struct activity *activity = &made->activity;
	struct call_type type = { made->call, is_lookup ? CAUSE_FILE : CAUSE_OTHER };

	if ((size_t)message->call < ARRAY_SIZE(call_types) && call_types[message->call].name)
		type = call_types[message->call];
	else
		snprintf(made->call, sizeof(made->call), "system call %d", message->call);
	activity->call = type.name;
	activity->cause = type.form == BY_FILE ? cause_by_file(file, type.cause) : type.cause;
	/* The first argument of a poll that only sleeps is NULL, which is no descriptor. */
	if (is_lookup || (type.form != BY_CALL && (type.cause != CAUSE_POLL || message->argument)))
		activity->detail = name_file(file, &made->detail);
	activity->has_address = activity_is_futex_wait(message);
	if (is_bystander(message, activity->cause))
		activity->by = (struct thread){ 0 };
}

static struct thread thread_of(uint32_t pid, uint32_t tid, const char name[THREAD_NAME_SIZE])
{
	struct thread thread = { pid, tid };

	memcpy(thread.name, name, strnlen(name, THREAD_NAME_SIZE - 1));
	return thread;
}

void describe_activity(struct kernel_record *made, enum record_kind kind,
		       const struct activity_message *message)
{
	static const enum cause causes[] = {
		[STATE_RUNNING] = CAUSE_CPU,         [STATE_RUNNABLE] = CAUSE_RUNQUEUE,
		[STATE_BLOCKED] = CAUSE_FAULT,       [STATE_STOPPED] = CAUSE_STOPPED,
		[STATE_THROTTLED] = CAUSE_THROTTLED,
	};
	const struct task_identity *by = &message->by, *holder = &message->holder;
	struct activity *activity = &made->activity;

	made->thread = thread_of(message->message.pid, message->message.tid, message->name);
	made->record = (struct record){ message->message.time, .kind = kind,
					.thread = &made->thread, .activity = activity };
	made->detail.length = 0;
	*activity = (struct activity){
		.cause = message->state < ARRAY_SIZE(causes) ? causes[message->state] : CAUSE_OTHER,
		.duration = message->duration,
		.between = message->count ? message->ended - message->began - message->duration : 0,
		.count = message->count,
		.ran = message->ran,
		.by = thread_of(by->pid, by->tid, by->name),
		.holder = thread_of(holder->pid, holder->tid, holder->name),
		.by_others = message->by_others,
	};
	/* Outside a system call, only a page fault blocks a thread. */
	if (message->state == STATE_BLOCKED && message->call >= 0) {
		describe_call(made, message);
	} else if (message->state == STATE_BLOCKED) {
		activity->detail = name_file(&message->file, &made->detail);
		activity->has_address = message->argument;
	}
	activity->address = activity->has_address ? message->argument : 0;
}

/* Whether the function of one of the innermost `depth` frames matches the pattern. */
static bool is_within(const struct record *record, const char *pattern, size_t depth)
{
	for (size_t i = 0; i < record->stack_depth && i < depth; i++) {
		if (record->stack[i]->function && !fnmatch(pattern, record->stack[i]->function, 0))
			return true;
	}
	return false;
}

void describe_stack(struct kernel_record *made, const struct frame *const *frames, size_t depth)
{
	static const struct {
		const char *call;
		const char *function;
		enum cause cause;
	} callers[] = {
		/* A call with a timeout goes on under this name after the process was stopped. */
		{ "restart_syscall", "*nanosleep", CAUSE_SLEEP },
		{ "restart_syscall", "*poll", CAUSE_POLL },
		{ "restart_syscall", "*pthread_*", CAUSE_LOCK },
		{ "restart_syscall", "*sem_*wait*", CAUSE_LOCK },
		/* PostgreSQL has one poll for all its waits. */
		{ "epoll_*", "ProcSleep", CAUSE_LOCK },
		{ "epoll_*", "pg_sleep", CAUSE_SLEEP },
		{ "epoll_*", "secure_read", CAUSE_NETWORK },
		{ "epoll_*", "secure_write", CAUSE_NETWORK },
	};

	made->record.stack = frames;
	made->record.stack_depth = depth;
	/*
	 * Other locks, as Rust's, call this for their futex. They have no holder, but may seem to.
	 */
	if (is_within(&made->record, "syscall", 1))
		made->activity.holder = (struct thread){ 0 };
	for (size_t i = 0; made->activity.call && i < ARRAY_SIZE(callers); i++) {
		if (!fnmatch(callers[i].call, made->activity.call, 0) &&
		    is_within(&made->record, callers[i].function, MAX_TELLING_DEPTH)) {
			made->activity.cause = callers[i].cause;
			return;
		}
	}
}

void describe_abandoned_mutex(struct kernel_record *made)
{
	if (is_within(&made->record, "*pthread_mutex_*", MAX_TELLING_DEPTH))
		made->activity.detail = "its holder has exited, or was left behind by a fork";
}
