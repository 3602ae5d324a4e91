/* The puppet, for tests of faults: it keeps working, and reports anything that disturbs it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <math.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "puppet.h"

#define BURST 20
#define PAUSE_MICROS 2000

static atomic_long disturbances, ticks, handled;

static void note_signal(int signal_number)
{
	(void)signal_number;
	disturbances++;
}

static void *work_steadily(void *unused)
{
	for (;;) {
		for (int i = 0; i < BURST; i++) {
			const long serial = ticks;

			errno = EDOM;
			TN_EVENT(load, tick, "%d %ld %ld", 0, serial, serial * 3);
			disturbances += errno != EDOM;
			ticks++;
		}
		disturbances += usleep(PAUSE_MICROS) != 0;
	}
	return unused;
}

/* A stop would show as the SIGCONT that ends it. */
static long start_steady_work(void)
{
	pthread_t thread;

	for (int number = 1; number < SIGRTMIN; number++) {
		if (number != SIGSEGV && number != SIGILL && number != SIGBUS && number != SIGTERM)
			signal(number, note_signal);
	}
	return pthread_create(&thread, NULL, work_steadily, NULL);
}

static void hit_from_handler(int signal_number)
{
	TN_EVENT(load, handler, "%s %ld", signal_number == SIGALRM ? "alarm" : "nested", handled++);
	if (signal_number == SIGALRM)
		raise(SIGUSR2);
}

/* Ticks while a fast timer interrupts, until the handlers have run that often. Gives the ticks. */
static long tick_under_signals(long count)
{
	static const struct itimerval off;
	long serial = 0;

	signal(SIGALRM, hit_from_handler);
	signal(SIGUSR2, hit_from_handler);
	for (; handled < count; serial++) {
		/* Armed afresh each time, or a slow machine would do nothing but handle it. */
		if (serial % BURST == 0)
			setitimer(ITIMER_REAL,
				  &(struct itimerval){ .it_value = { 0, 1 + serial % 47 } }, NULL);
		TN_EVENT(load, tick, "%d %ld %ld", 0, serial, serial * 3);
	}
	setitimer(ITIMER_REAL, &off, NULL);
	return serial;
}

static int page_server = -1;

static void *hit_with(void *text)
{
	TN_EVENT(text, one, "%s", (const char *)text);
	return NULL;
}

/* Passes a string on a page that never comes. Returns once the hit has ended, or is stuck. */
static long hit_with_missing_page(bool serves_kernel)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)page, getpagesize() },
					 UFFDIO_REGISTER_MODE_MISSING };
	struct uffd_msg fault;
	pthread_t thread;

	page_server = (int)syscall(SYS_userfaultfd, serves_kernel ? 0 : UFFD_USER_MODE_ONLY);
	if (ioctl(page_server, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) ||
	    ioctl(page_server, UFFDIO_REGISTER, &range) ||
	    pthread_create(&thread, NULL, hit_with, page))
		return -errno;
	if (serves_kernel)
		return read(page_server, &fault, sizeof(fault)) != sizeof(fault);
	return pthread_join(thread, NULL);
}

static long map_as_code(const char *path)
{
	const int fd = open(path, O_RDONLY);

	return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED ? -errno
											 : 0;
}

static char *kept_page;

static long keep_open(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	kept_page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
	return kept_page == MAP_FAILED ? -errno : 0;
}

static atomic_bool has_read_kept_page;

/* Read this way, the page is waited for with the lock on our mappings held. */
static void *read_kept_page(void *unused)
{
	const int memory = open("/proc/self/mem", O_RDONLY);

	has_read_kept_page = pread(memory, &(char){ 0 }, 1, (off_t)(uintptr_t)kept_page) != 0;
	return unused;
}

/* Once we wait to change the mappings, nobody else can read them either. */
static long lock_memory(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, read_kept_page, NULL))
		return -1;
	while (!has_read_kept_page)
		munmap(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       PAGE);
	return pthread_join(thread, NULL);
}

static long run_own_command(const char *name, char *rest)
{
	if (!strcmp(name, "steady"))
		return start_steady_work();
	if (!strcmp(name, "ticks"))
		return ticks;
	if (!strcmp(name, "disturbances"))
		return disturbances;
	if (!strcmp(name, "under-signals"))
		return tick_under_signals(number_from(&rest));
	if (!strcmp(name, "handled"))
		return handled;
	if (!strcmp(name, "missing-page"))
		return hit_with_missing_page(!strcmp(rest, "even-for-the-kernel"));
	if (!strcmp(name, "give-page"))
		return close(page_server);
	if (!strcmp(name, "map"))
		return map_as_code(rest);
	if (!strcmp(name, "keep-open"))
		return keep_open(rest);
	if (!strcmp(name, "append-kept"))
		return write(open(rest, O_WRONLY | O_APPEND), kept_page, 1);
	if (!strcmp(name, "lock-memory"))
		return lock_memory();
	if (strcmp(name, "odd-text") != 0)
		exit(99);
	TN_EVENT(text, hostile, "\033[2J\"\\\xff\n%f %f %g %c", NAN, INFINITY, -INFINITY, '\033');
	return 0;
}

int main(int argc, char **argv)
{
	return puppet_main(argc, argv);
}
