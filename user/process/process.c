#include "process/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "helper/untrusted.h"
#include "os/clock.h"
#include "os/file.h"
#include "util/number.h"
#include "util/text.h"

#define MAX_COMMAND_LENGTH 512

struct proc_path {
	char text[96];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
	struct proc_path path = { "" };

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

struct read_request {
	struct proc_path path;
	uint64_t offset;
	size_t limit;
};

static int read_in_helper(const struct helper_call *call)
{
	const struct read_request *request = call->input;

	return file_read_range(AT_FDCWD, request->path.text, request->offset, request->limit,
			       call->output);
}

static int read_part(pid_t subject, struct read_request request, struct buffer *out)
{
	return helper_call_run(
		&(struct helper_call){ read_in_helper, &request, sizeof(request), subject, out });
}

int process_read_file(pid_t thread, const char *name, size_t limit, struct buffer *out)
{
	return read_part(thread, (struct read_request){ proc_path(thread, name), 0, limit }, out);
}

/* The status file takes none of the process's locks, so it is read even for a stalled process. */
static struct buffer read_status(pid_t thread)
{
	struct buffer status = { 0 };

	read_part(SUBJECT_NONE, (struct read_request){ proc_path(thread, "status"), 0, MIB },
		  &status);
	return status;
}

/* What follows the field's name, or NULL. */
static const char *find_line(struct buffer *status, const char *name)
{
	char *label = string_format("\n%s:", name);
	const char *found = strstr(buffer_string(status), label);

	free(label);
	return found ? strchr(found, ':') + 1 : NULL;
}

static int64_t find_field(struct buffer *status, const char *name)
{
	return strtoll(find_line(status, name) ?: "-1", NULL, 10);
}

static int64_t find_last_number(struct buffer *status, const char *name)
{
	const char *line = find_line(status, name) ?: "";

	return strtoll(memrchr(line, '\t', strcspn(line, "\n")) ?: "-1", NULL, 10);
}

int64_t process_status_field(pid_t thread, const char *name)
{
	struct buffer status = read_status(thread);
	const int64_t value = find_field(&status, name);

	buffer_free(&status);
	return value;
}

static void list_numbers(const char *path, pid_vector *numbers)
{
	DIR *directory = opendir(path);
	int64_t number;

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		if (number_parse(entry->d_name, 1, INT32_MAX, &number))
			vector_push(numbers, (pid_t)number);
	}
	closedir(directory);
}

void process_list_threads(pid_t pid, pid_vector *tids)
{
	list_numbers(proc_path(pid, "task").text, tids);
}

void processes_list(pid_vector *pids)
{
	list_numbers("/proc", pids);
}

/* These files take none of the process's locks, so they need no helper call. */
void process_children(pid_t pid, pid_vector *children)
{
	pid_vector threads = { 0 };
	struct buffer text = { 0 };
	char *end;
	pid_t child;

	process_list_threads(pid, &threads);
	vector_for_each(thread, &threads) {
		char name[sizeof("task/2147483647/children")];

		snprintf(name, sizeof(name), "task/%d/children", *thread);
		file_read_at(AT_FDCWD, proc_path(pid, name).text, MIB, &text);
	}
	for (const char *next = buffer_string(&text); (child = (pid_t)strtol(next, &end, 10)) > 0;
	     next = end)
		vector_push(children, child);
	buffer_free(&text);
	vector_free(&threads);
}

/* `library_size` is the first thread's VmLib. A thread that has exited has no Vm fields. */
static struct thread_status choose_live_thread(pid_t pid, int64_t library_size)
{
	struct thread_status live = { pid, library_size };
	pid_vector threads = { 0 };

	if (live.library_size < 0)
		process_list_threads(pid, &threads);
	for (size_t i = 0; live.library_size < 0 && i < threads.count; i++)
		live = (struct thread_status){ threads.items[i],
					       process_status_field(threads.items[i], "VmLib") };
	vector_free(&threads);
	return live.library_size < 0 ? (struct thread_status){ 0 } : live;
}

struct thread_status process_find_live_thread(pid_t pid)
{
	return choose_live_thread(pid, process_status_field(pid, "VmLib"));
}

pid_t process_live_thread(pid_t pid)
{
	return process_find_live_thread(pid).tid;
}

struct process_identity process_identify(pid_t pid)
{
	struct buffer status = read_status(pid);
	const int64_t own_pid = find_last_number(&status, "NStgid");
	const struct process_identity identity = {
		choose_live_thread(pid, find_field(&status, "VmLib")).tid,
		own_pid > 0 ? (pid_t)own_pid : pid, find_last_number(&status, "Uid")
	};

	buffer_free(&status);
	return identity;
}

bool process_has_thread(pid_t pid, pid_t tid)
{
	return tgkill(pid, tid, 0) == 0 || errno == EPERM;
}

int process_check(pid_t pid, struct error *error)
{
	struct buffer status = read_status(pid);
	const int64_t leader = find_field(&status, "Tgid");
	const pid_t thread = choose_live_thread(pid, find_field(&status, "VmLib")).tid;
	char self[16] = "";
	struct buffer unused = { 0 };
	int result;

	buffer_free(&status);
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return error_set(
			error, -ENOENT,
			"/proc belongs to another pid namespace; mount this one's, as unshare --mount-proc does");
	if (leader < 0)
		return error_set(error, -ESRCH,
				 "no process has pid %d; find the right one with ps or pgrep", pid);
	if (leader != pid)
		return error_set(error, -EINVAL, "%d is a thread of process %d; use -p %d", pid,
				 (int)leader, (int)leader);
	if (pid == getpid())
		return error_set(error, -EINVAL, "pid %d is this tracer; name another process",
				 pid);
	if (!thread)
		return error_set(
			error, -ESRCH,
			"process %d has exited, or is part of the kernel; name a running program",
			pid);
	result = process_read_file(thread, "maps", 0, &unused);
	if (result == -ETIMEDOUT)
		return process_explain_wait(pid, error);
	if (result)
		return error_set(
			error, result,
			"cannot look into process %d: %s; run as root, or with CAP_SYS_PTRACE", pid,
			strerror(-result));
	return 0;
}

int process_explain_wait(pid_t pid, struct error *error)
{
	return error_set(
		error, -ETIMEDOUT,
		"process %d cannot be examined without a long wait, as when a FUSE server does not answer it; try again once it runs",
		pid);
}

char *process_command(pid_t pid)
{
	struct buffer words = { 0 };
	char *command;

	/* It is empty for a first thread that has exited. */
	if (process_read_file(pid, "cmdline", MAX_COMMAND_LENGTH, &words) == 0 && !words.length)
		process_read_file(process_live_thread(pid), "cmdline", MAX_COMMAND_LENGTH, &words);
	for (size_t i = 0; i < words.length; i++) {
		if (!words.data[i])
			words.data[i] = ' ';
	}
	command = string_copy(text_trim(buffer_string(&words)));
	buffer_free(&words);
	return command;
}

uint64_t process_cpu_time(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return 0;
	return used.tv_sec * SECOND + used.tv_nsec;
}

/* Cached attributes are enough, so that another user's stalled file system is not asked. */
static bool identify_exe(pid_t thread, struct stat *status)
{
	return untrusted_stat(proc_path(thread, "exe").text, true, status) == 0;
}

static bool is_same_file(int fd, const struct stat *found)
{
	struct stat wanted;

	return fstat(fd, &wanted) == 0 && wanted.st_dev == found->st_dev &&
	       wanted.st_ino == found->st_ino;
}

bool process_runs_file(pid_t pid, int fd)
{
	struct stat running;

	return (identify_exe(pid, &running) || identify_exe(process_live_thread(pid), &running)) &&
	       is_same_file(fd, &running);
}

uint64_t process_auxiliary_value(pid_t thread, uint64_t type)
{
	struct buffer vector = { 0 };
	uint64_t pair[2], value = 0;

	process_read_file(thread, "auxv", MIB, &vector);
	for (size_t offset = 0; offset + sizeof(pair) <= vector.length; offset += sizeof(pair)) {
		memcpy(pair, vector.data + offset, sizeof(pair));
		if (pair[0] == type)
			value = pair[1];
	}
	buffer_free(&vector);
	return value;
}

/* Through /proc, because process_vm_readv would wait for a page that the process serves itself. */
int process_read_memory_up_to(pid_t thread, uint64_t address, size_t size, struct buffer *out)
{
	return read_part(thread, (struct read_request){ proc_path(thread, "mem"), address, size },
			 out);
}

bool process_read_memory(pid_t thread, uint64_t address, void *bytes, size_t size)
{
	struct buffer found = { 0 };
	bool is_read;

	process_read_memory_up_to(thread, address, size, &found);
	is_read = found.data && found.length == size;
	if (is_read)
		memcpy(bytes, found.data, size);
	buffer_free(&found);
	return is_read;
}

static int open_for_writing(const struct helper_call *call)
{
	const int fd = open(call->input, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? errno_code() : fd;
}

int process_open_memory(pid_t thread)
{
	const struct proc_path path = proc_path(thread, "mem");

	return helper_call_run(&(struct helper_call){ open_for_writing, &path, sizeof(path), thread,
						      .gives_descriptor = true });
}

static int write_count(const struct helper_call *call)
{
	const uint64_t *address_and_count = call->input;
	const uint16_t count = address_and_count[1];

	return pwrite(call->fds.items[0], &count, sizeof(count), (off_t)address_and_count[0]) > 0;
}

bool process_write_count(pid_t thread, int memory, uint64_t address, uint16_t count)
{
	const uint64_t input[] = { address, count };

	return helper_call_run(&(struct helper_call){ write_count, input, sizeof(input), thread,
						      .fds = { 1, { memory } } }) > 0;
}

bool process_maps_file(pid_t thread, const struct mapping *mapping, int fd)
{
	int mapped = process_open_mapping(thread, mapping);
	struct stat found;
	const bool is_same = mapped >= 0 && fstat(mapped, &found) == 0 && is_same_file(fd, &found);

	file_close(&mapped);
	return is_same;
}

/* start-end permissions offset device inode path */
static bool parse_mapping(char *line, char permission, struct mapping *mapping)
{
	char *fields[5];

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&line, " ");
	/* Uprobes do not go into shared mappings. */
	if (!line ||
	    (permission == 's' ? strcmp(fields[1], "rw-s") != 0
			       : !strchr(fields[1], permission) || !text_ends_with(fields[1], "p")))
		return false;
	mapping->start = strtoull(fields[0], &fields[0], 16);
	mapping->end = strtoull(fields[0] + (*fields[0] == '-'), NULL, 16);
	mapping->offset = strtoull(fields[2], NULL, 16);
	mapping->inode = strtoull(fields[4], NULL, 10);
	mapping->path = mapping->inode ? string_copy(line + strspn(line, " ")) : NULL;
	return mapping->inode;
}

int process_read_mappings_with(pid_t thread, char permission, mapping_vector *mappings)
{
	struct buffer maps = { 0 };
	const int result = process_read_file(thread, "maps", MAX_MAPS_SIZE + 1, &maps);
	const bool is_cut = maps.length > MAX_MAPS_SIZE;
	char *rest = buffer_string(&maps);
	struct mapping mapping;

	/* What follows the last newline is no whole line. */
	for (char *line; !result && (line = strsep(&rest, "\n")) && rest;) {
		if (parse_mapping(line, permission, &mapping))
			vector_push(mappings, mapping);
	}
	buffer_free(&maps);
	return is_cut && !result ? -EFBIG : result;
}

int process_read_mappings(pid_t thread, mapping_vector *mappings)
{
	return process_read_mappings_with(thread, 'x', mappings);
}

int process_read_shared_mappings(pid_t thread, mapping_vector *mappings)
{
	return process_read_mappings_with(thread, 's', mappings);
}

bool mappings_have_inode(const mapping_vector *mappings, uint64_t inode)
{
	vector_for_each(mapping, mappings) {
		if (mapping->inode == inode)
			return true;
	}
	return false;
}

void mappings_free(mapping_vector *mappings)
{
	vector_for_each(mapping, mappings)
		free(mapping->path);
	vector_free(mappings);
}

/* Frees `path`. It may name another file by now, so the inode has to match. */
static int open_if_same(char *path, const struct mapping *mapping)
{
	struct stat status;
	int fd = -ENOENT;

	if (untrusted_stat(path, false, &status) == 0 && status.st_ino == mapping->inode)
		fd = open_regular_file(path);
	free(path);
	return fd;
}

/* Files of different file systems, and above all of small tmpfs ones, have the same inodes. */
static int open_descriptor_if_same(pid_t thread, int number, const struct mapping *mapping)
{
	char *link = string_format("/proc/%d/fd/%d", thread, number), target[PATH_MAX] = "";

	if (readlink(link, target, sizeof(target) - 1) > 0 && strcmp(target, mapping->path) == 0)
		return open_if_same(link, mapping);
	free(link);
	return -ENOENT;
}

/* map_files needs CAP_SYS_ADMIN. Without it, try each other way to reach the file. */
static int open_by_other_names(pid_t thread, const struct mapping *mapping)
{
	int fd = open_if_same(string_format("/proc/%d/root%s", thread, mapping->path), mapping);
	pid_vector descriptors = { 0 };

	if (fd < 0)
		fd = open_if_same(string_copy(mapping->path), mapping);
	if (fd < 0)
		fd = open_if_same(string_format("/proc/%d/exe", thread), mapping);
	if (fd < 0)
		list_numbers(proc_path(thread, "fd").text, &descriptors);
	for (size_t i = 0; fd < 0 && i < descriptors.count; i++)
		fd = open_descriptor_if_same(thread, descriptors.items[i], mapping);
	vector_free(&descriptors);
	return fd < 0 ? -EPERM : fd;
}

int process_open_mapping(pid_t thread, const struct mapping *mapping)
{
	char name[64];
	int fd;

	snprintf(name, sizeof(name), "map_files/%llx-%llx", (unsigned long long)mapping->start,
		 (unsigned long long)mapping->end);
	fd = open_regular_file(proc_path(thread, name).text);
	return fd == -EPERM || fd == -EACCES ? open_by_other_names(thread, mapping) : fd;
}
