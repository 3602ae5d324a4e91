/* `tracenote doctor`: loads and attaches every BPF program, to see what works on this host. */
#include <sys/utsname.h>
#include <unistd.h>

#include "capture/capture.h"
#include "cli/commands.h"
#include "elf/file.h"
#include "helper/untrusted.h"
#include "kernel/attach.h"
#include "os/capability.h"
#include "os/file.h"
#include "util/text.h"

/* Never called, so a probe on it is harmless. */
__attribute__((noinline)) static void probed_function(void)
{
	__asm__ __volatile__("nop");
}

static int find_own_offset(int fd, uint64_t *offset, struct error *error)
{
	const uint64_t address = (uintptr_t)probed_function;
	mapping_vector mappings = { 0 };

	*offset = 0;
	process_read_mappings(getpid(), &mappings);
	vector_for_each(mapping, &mappings) {
		if (address >= mapping->start && address < mapping->end)
			*offset = address - mapping->start + mapping->offset;
	}
	mappings_free(&mappings);
	return fd >= 0 && *offset
		       ? 0
		       : error_set(error, -ENOENT,
				   "cannot find this program in /proc; mount procfs on /proc");
}

/* Attaching can need more privilege than loading does. */
static int try_attaching(struct loop *loop, const struct features *features, int program,
			 struct error *error)
{
	struct attach_request request = { .fd = open_regular_file("/proc/self/exe"),
					  .path = "a process",
					  .pid = getpid() };
	struct attach_set *set = attach_set_new(loop, features, program, false);
	struct probe_point point = { 0 };
	int result = find_own_offset(request.fd, &point.offset, error);

	request.points = (point_vector){ &point, 1, 1 };
	if (!result)
		result = attach_set_update(set, &request, error);
	attach_set_free(set);
	file_close(&request.fd);
	return result < 0 ? result : 0;
}

static int try_everything(struct features *features, struct error *error)
{
	struct loop *loop = loop_new();
	struct follower *follower = NULL;
	struct capture *capture = NULL;
	int result = features_detect(features, error);

	if (!result)
		result = follower_new(&(struct follower_options){ loop, features }, &follower,
				      error);
	if (!result)
		result = try_attaching(loop, features, follower_lifecycle(follower)->hold_program,
				       error);
	if (!result)
		result = capture_new(&(struct capture_options){ loop, features, follower },
				     &capture, error);
	capture_free(capture);
	follower_free(follower);
	loop_free(loop);
	return result;
}

static void describe_privileges(struct buffer *out)
{
	static const struct {
		unsigned int capability;
		const char *name;
		const char *without;
	} needs[] = {
		{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "only your own processes can be traced" },
		{ CAP_SYS_ADMIN, "CAP_SYS_ADMIN", "deleted libraries cannot be opened" },
		{ CAP_SYS_NICE, "CAP_SYS_NICE",
		  "busy threads may starve the tracer, so that records are lost" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (!has_capability(needs[i].capability))
			text_add_field(out, "privileges", "without %s, %s; run as root, or add it",
				       needs[i].name, needs[i].without);
	}
}

static void describe_lane(const struct features *features, struct buffer *out)
{
	extern const unsigned int __rseq_size __attribute__((weak)); // NOLINT: glibc's, from 2.35
	const bool has_rseq = &__rseq_size && __rseq_size;

	if (!features->lane) {
		text_add_field(out, "lane", "is turned off by TRACENOTE_DISABLE");
		return;
	}
	if (has_rseq && features->steady_counter)
		text_add_field(out, "lane", "programs built with -DTN_FAST record in the process%s",
			       features->has_bpf ? "" : ", and can be traced without BPF");
	if (!has_rseq)
		text_add_field(out, "lane",
			       "there is no rseq, which needs glibc 2.35, so -DTN_FAST's hits %s",
			       features->has_bpf ? "go to the kernel"
						 : "lock a ring, and are lost if all are locked");
	if (!features->steady_counter)
		text_add_field(out, "lane",
			       "the CPU's counter is not steady, so -DTN_FAST's hits %s",
			       features->has_bpf ? "go to the kernel"
						 : "call clock_gettime, which is slower");
}

static void describe_runtime_directory(struct buffer *out)
{
	char *parent = string_copy(runtime_root().path), *slash = strrchr(parent, '/');
	bool is_usable;

	if (slash)
		slash[1] = '\0';
	is_usable = eaccess(runtime_root().path, W_OK) == 0 ||
		    (errno == ENOENT && eaccess(slash ? parent : ".", W_OK) == 0);
	text_add_field(
		out, "runtime", "%s%s", runtime_root().path,
		is_usable ? ""
			  : " is not writable; set TRACENOTE_RUNTIME_DIR to a folder of yours");
	free(parent);
}

int command_doctor(const struct command_kind *kind, int count, char **arguments)
{
	const struct operands operands = arguments_parse(kind, NULL, 0, count, arguments);
	struct features features = { 0 };
	struct utsname system = { 0 };
	struct buffer out = { 0 };
	struct error error;
	int result;

	if (operands.count)
		return usage_error(kind, "unexpected argument %s", operands.items[0]);
	result = try_everything(&features, &error);
	uname(&system);
	text_add_field(&out, "kernel", "Linux %s on %s", system.release, system.machine);
	text_add_field(&out, "tracing", "%s", result ? "does not work" : "works");
	if (!result) {
		text_add_field(
			&out, "links", "%s",
			features.multi_link
				? "one uprobe_multi link for each file"
				: "a perf event for each site, which is slower to detach; Linux 6.10 has uprobe_multi links");
		text_add_field(&out, "hits", "%s",
			       features.long_nop ? "a call from the 10-byte nop, with no trap"
			       : HOST_MACHINE == EM_X86_64
				       ? "a trap on the 1-byte nop; Linux 7.3 makes them cheaper"
				       : "a trap on the nop");
		describe_privileges(&out);
	}
	describe_lane(&features, &out);
	describe_runtime_directory(&out);
	return output_finish_with(&out) || (result && failure(&error));
}
