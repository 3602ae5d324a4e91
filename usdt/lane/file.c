/*
 * The lane is made as the program starts and at each fork, whether or not it will be traced. So
 * attaching never causes a system call, which a seccomp filter could answer with death.
 */
#include "file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

/* Address space only, until a tracer extends the file. */
#define RESERVED_SIZE (1 << 30)
#define ADDRESS_LIMIT_DIVISOR 16
/* Out of the way of a program that expects the lowest descriptors. */
#define FIRST_DESCRIPTOR 100
#define STATUS_SIZE 8192
#define FILTERS_FIELD "\nSeccomp_filters:"

/* glibc has these from 2.35, and has then registered each thread. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned int __rseq_size __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct lane_header *const no_header;
struct lane_process lane_process = { &no_header };
__thread struct lane_thread lane_thread;

static struct {
	struct lane_header **wiped;
	void *memory;
	uint64_t size;
	int fd; /* through which a tracer with no privileges opens it */
	struct stat identity;
	long first_filters; /* the seccomp filters that the program started with */
	bool has_counted;
} current;

void lane_file_read_text(const char *path, char *text, size_t size)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		close(fd);
}

bool lane_file_has_rseq(void)
{
	return &__rseq_size && __rseq_size;
}

/* -1 if it cannot be told. */
static long count_filters(void)
{
	static char status[STATUS_SIZE];
	const char *line;

	lane_file_read_text("/proc/self/status", status, sizeof(status));
	line = strstr(status, FILTERS_FIELD);
	return line ? strtol(line + strlen(FILTERS_FIELD), NULL, 10) : *status ? 0 : -1;
}

bool lane_file_is_safe_to_make(void)
{
	const long filters = count_filters();

	if (!current.has_counted)
		current.first_filters = filters;
	current.has_counted = true;
	return filters == current.first_filters;
}

/* A process's own history leaves most of LANE_FOLDER to the process. */
static bool has_room_for(int fd, uint64_t size)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 &&
	       (!system.f_blocks ||
		size <= system.f_bavail * system.f_bsize / LANE_FREE_ROOM_DIVISOR);
}

static uint64_t limit_of(int resource)
{
	struct rlimit limit = { 0 };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* The program may have closed the descriptor, and be using its number. */
static void drop_inherited(void)
{
	struct stat status;

	if (!current.memory)
		return;
	munmap(current.memory, current.size);
	current.memory = NULL;
	if (fstat(current.fd, &status) == 0 && status.st_ino == current.identity.st_ino &&
	    status.st_dev == current.identity.st_dev)
		close(current.fd);
}

static bool make_wiped_page(void)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return false;
	if (madvise(page, 1, MADV_WIPEONFORK)) {
		munmap(page, 1);
		return false;
	}
	current.wiped = page;
	return true;
}

/* LANE_FOLDER can fill up, and a page that is touched then is a SIGBUS. So they are allocated. */
static int open_file(uint64_t own_size)
{
	static char zeros[LANE_HEADER_SIZE];
	/* Filters often forbid memfd_create, but any that let the program load allow open. */
	const bool is_filtered = current.first_filters != 0;
	const int fd = is_filtered ? open(LANE_FOLDER, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
				   : memfd_create(LANE_FILE_NAME, MFD_CLOEXEC);
	bool is_sized;

	if (fd < 0)
		return fd;
	if (!is_filtered)
		is_sized = ftruncate(fd, (off_t)(own_size ? own_size : sizeof(zeros))) == 0;
	else if (own_size)
		is_sized = has_room_for(fd, own_size) && fallocate(fd, 0, 0, (off_t)own_size) == 0;
	else
		is_sized = write(fd, zeros, sizeof(zeros)) == sizeof(zeros);
	if (!is_sized)
		close(fd);
	return is_sized ? fd : -1;
}

struct lane_header *lane_file_make(uint64_t own_size)
{
	const uint64_t share = limit_of(RLIMIT_AS) / ADDRESS_LIMIT_DIVISOR;
	const uint64_t size = own_size ? own_size : share < RESERVED_SIZE ? share : RESERVED_SIZE;
	struct lane_header *header;
	int fd;

	drop_inherited();
	/* Going past that limit would be a SIGXFSZ. */
	if (limit_of(RLIMIT_FSIZE) < own_size + LANE_HEADER_SIZE || size < LANE_HEADER_SIZE ||
	    (!current.wiped && !make_wiped_page()) || (fd = open_file(own_size)) < 0)
		return NULL;
	header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	fstat(fd, &current.identity);
	current.fd = header == MAP_FAILED ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
	/* `ulimit -n` may be lower than that. */
	if (header != MAP_FAILED && current.fd < 0)
		current.fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	if (header == MAP_FAILED)
		return NULL;
	if (!own_size)
		madvise(header, size, MADV_DONTDUMP);
	current.memory = header;
	current.size = header->mapped_size = size;
	header->pid = getpid();
	header->next_anchor = UINT64_MAX;
	header->gate.calls = lane_process.calls;
	header->has_rseq = lane_file_has_rseq();
	lane_process.rseq_offset = header->has_rseq ? __rseq_offset : 0;
	return header;
}

void lane_file_use(struct lane_header *header)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(header->magic, LANE_MAGIC, sizeof(header->magic));
	*current.wiped = header;
	__atomic_store_n(&lane_process.header, current.wiped, __ATOMIC_RELEASE);
}
