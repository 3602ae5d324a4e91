#include "kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <tracenote/lane_wire.h>
#include <unistd.h>

#include "kernel/link.h"
#include "os/capability.h"
#include "os/file.h"
#include "util/memory.h"

/* x86-64's. They are newer than the headers that we build with. */
#define URETPROBE_SYSCALL 335
#define UPROBE_SYSCALL 336
#define FIRST_WITH_URETPROBE_CALL "6.11"
/* Such a child can be waited for even while SIGCHLD is ignored, and no other wait takes it. */
#define NO_EXIT_SIGNAL 0
#define PERF_EVENT_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define MAX_TYPE_FILE_SIZE 32
#define MAX_CLOCK_SOURCES_SIZE 4096

bool features_disable(const char *feature)
{
	const char *list = getenv("TRACENOTE_DISABLE");

	return list && strstr(list, feature);
}

#ifdef __x86_64__
/* Returns the wait status. A child is for a trial that a seccomp filter may answer with death. */
static int try_in_child(bool (*trial)(void))
{
	const pid_t child = (pid_t)syscall(SYS_clone, NO_EXIT_SIGNAL, 0, 0, 0, 0);
	int status = -1;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(trial() ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR)
		continue;
	return status;
}

/*
 * From ordinary code this call always fails, and the error tells the kernels apart: EPROTO if the
 * 10-byte nop is optimised, ENXIO if only the unsafe 5-byte one is.
 */
static bool try_uprobe_call(void)
{
	return syscall(UPROBE_SYSCALL) < 0 && errno == EPROTO;
}

static bool has_long_nop(void)
{
	return prctl(PR_GET_SECCOMP) ? try_in_child(try_uprobe_call) == 0 : try_uprobe_call();
}

static void exit_as_reached(int signal_number)
{
	(void)signal_number;
	_exit(EXIT_SUCCESS);
}

/* From ordinary code, a kernel that has this call and lets it through sends SIGILL. */
static bool try_uretprobe_call(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, exit_as_reached);
	syscall(URETPROBE_SYSCALL);
	return false;
}

static bool try_filtered_uretprobe_call(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_SYSCALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(code), code }) == 0 &&
	       try_uretprobe_call();
}

/* A filter of our own may hide the call, and then only the kernel's version tells. */
static bool has_uretprobe_call(void)
{
	struct utsname system = { 0 };

	uname(&system);
	return try_in_child(try_uretprobe_call) == 0 ||
	       (prctl(PR_GET_SECCOMP) &&
		strverscmp(system.release, FIRST_WITH_URETPROBE_CALL) >= 0);
}

bool features_can_replace_returns(void)
{
	return !features_disable("return-probe") &&
	       (try_in_child(try_filtered_uretprobe_call) == 0 || !has_uretprobe_call());
}
#else
static bool has_long_nop(void)
{
	return false;
}

bool features_can_replace_returns(void)
{
	return !features_disable("return-probe");
}
#endif

int empty_program_load(unsigned int attach_type, bool is_sleepable)
{
	static const struct bpf_insn return_zero[] = { { BPF_ALU64 | BPF_MOV | BPF_K },
						       { BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type,
		    .prog_flags = is_sleepable ? BPF_F_SLEEPABLE : 0);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, "tracenote_probe", "Dual MIT/GPL", return_zero,
			     ARRAY_SIZE(return_zero), &options);
}

/*
 * A directory gives EBADF where such links exist. A negative pid gives EINVAL only where their pid
 * filter covers all of a process's threads.
 */
static bool has_multi_link(int program)
{
	const struct probe_point point = { 0 };
	struct link_target target = { program, open("/", O_PATH | O_CLOEXEC) };
	bool has = link_open_multi(&target, &point, 1, 0) == -EBADF;

	target.pid = -1;
	has = has && link_open_multi(&target, &point, 1, 0) == -EINVAL;
	file_close(&target.file);
	return has;
}

uint32_t features_read_event_type(const char *path)
{
	struct buffer text = { 0 };
	uint32_t type = 0;

	if (file_read_at(AT_FDCWD, path, MAX_TYPE_FILE_SIZE, &text) == 0)
		type = strtoul(buffer_string(&text), NULL, 10);
	buffer_free(&text);
	return type;
}

/* lockdown=confidentiality takes this helper away, so a load fails as if the program were wrong. */
static bool is_locked_down(void)
{
	static const struct bpf_insn read_nothing[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_1, .imm = -(int)sizeof(uint64_t) },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ BPF_JMP | BPF_EXIT },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "tracenote_probe", "Dual MIT/GPL",
				    read_nothing, ARRAY_SIZE(read_nothing), NULL);
	const bool is_refused = program == -EINVAL;

	file_close(&program);
	return is_refused;
}

const char *features_describe_error(int number)
{
	const int not_supported = 524; /* the kernel's ENOTSUPP, which libc does not know */

	return number == not_supported ? "the kernel lacks that on this architecture"
				       : strerror(number);
}

int features_explain(int code, const char *what, struct error *error)
{
	if (code == -EINVAL && is_locked_down())
		return error_set(
			error, code,
			"cannot %s: the kernel is in lockdown=confidentiality, which forbids BPF to read its memory; boot with lockdown=integrity",
			what);
	/* EACCES means that the verifier refused the program, and not a lack of permission. */
	if (code != -EPERM)
		return error_set(
			error, code,
			"cannot %s: %s; run `tracenote doctor`, or set TRACENOTE_DEBUG=1 for the kernel's reasons",
			what, features_describe_error(-code));
	if (has_capability(CAP_SYS_ADMIN))
		return error_set(
			error, code,
			"no permission to %s, even with CAP_SYS_ADMIN; run outside this container or seccomp filter",
			what);
	if (has_capability(CAP_BPF) && has_capability(CAP_PERFMON))
		return error_set(
			error, code,
			"no permission to %s: this kernel wants more than CAP_BPF and CAP_PERFMON; run as root (sudo)",
			what);
	return error_set(error, code,
			 "no permission to %s; run as root (sudo), or with CAP_BPF and CAP_PERFMON",
			 what);
}

static int print_libbpf_message(enum libbpf_print_level level, const char *format,
				va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static bool has_steady_counter(void)
{
	struct buffer sources = { 0 };
	bool is_listed;

	file_read_at(AT_FDCWD, LANE_CLOCK_SOURCES, MAX_CLOCK_SOURCES_SIZE, &sources);
	is_listed = lane_counter_is_listed(buffer_string(&sources));
	buffer_free(&sources);
	return is_listed && !features_disable("counter");
}

/* Returns the descriptor of an empty program. */
static int try_bpf(struct error *error)
{
	int program;

	libbpf_set_print(getenv("TRACENOTE_DEBUG") ? print_libbpf_message : NULL);
	program = empty_program_load(ATTACH_TYPE_UPROBE_MULTI, true);
	if (program == -EINVAL || program == -ENOSYS)
		return error_set(
			error, program,
			"this kernel cannot run sleepable BPF uprobes; use Linux 6.1 or later, with BPF and uprobes");
	if (program < 0)
		return features_explain(program, "load BPF programs", error);
	if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
		return program;
	close(program);
	return error_set(
		error, -ENOENT,
		"the kernel's BTF is not at /sys/kernel/btf/vmlinux; mount sysfs, or use a kernel with CONFIG_DEBUG_INFO_BTF");
}

bool features_have_only_lanes(void)
{
	struct error unused;
	int program = try_bpf(&unused);
	const bool has_bpf = program >= 0;

	file_close(&program);
	return !has_bpf && !features_disable("lane");
}

int features_detect(struct features *features, struct error *error)
{
	int program;

	/* A link for each site, or a file for each library, soon passes the usual soft limit. */
	file_raise_limit();
	features->lane = !features_disable("lane");
	features->steady_counter = has_steady_counter();
	program = try_bpf(error);
	if (program < 0)
		return program;
	features->has_bpf = true;
	features->multi_link = !features_disable("multi-link") && has_multi_link(program);
	features->perf_event_type =
		features->multi_link ? 0 : features_read_event_type(PERF_EVENT_TYPE_PATH);
	features->long_nop = !features_disable("long-nop") && has_long_nop();
	features->mapping_notices = !features_disable("mapping-notices");
	close(program);
	return 0;
}

void features_prepare_uprobe(const struct features *features, struct bpf_program *program)
{
	bpf_program__set_expected_attach_type(program, features_attach_type(features));
	bpf_program__set_autoattach(program, false);
}

unsigned int features_attach_type(const struct features *features)
{
	return features->multi_link ? ATTACH_TYPE_UPROBE_MULTI : 0;
}
