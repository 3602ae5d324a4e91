#include "helper/call.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper/closing.h"
#include "os/clock.h"
#include "os/file.h"
#include "process/files.h"
#include "unit.h"

static int tell_pid(const struct helper_call *call)
{
	buffer_add(call->output, call->input, call->input_size);
	return getpid();
}

static int run_echo(pid_t subject)
{
	static const char large[1 << 20] = "large";
	struct buffer echo = { 0 };
	const int result = helper_call_run(
		&(struct helper_call){ tell_pid, large, sizeof(large), subject, &echo });

	assert_int_equal(echo.length, result < 0 ? 0 : sizeof(large));
	assert_memory_equal(buffer_string(&echo), large, echo.length);
	buffer_free(&echo);
	return result;
}

/* Waits for the end of the first descriptor, and gives the second. */
static int wait_and_give(const struct helper_call *call)
{
	file_read_fully(call->fds.items[0], &(char){ 0 }, 1);
	return dup(call->fds.items[1]);
}

static int run_waiting(pid_t subject, int gate, int gift, uint64_t timeout)
{
	return helper_call_run(&(struct helper_call){ wait_and_give,
						      .subject = subject,
						      .gives_descriptor = true,
						      { 2, { gate, gift } },
						      timeout });
}

static bool open_gate(void *gate)
{
	assert_true(run_echo(SUBJECT_NONE) > 0);
	file_close(gate);
	return true;
}

TEST(a_call_runs_in_another_process)
{
	const int pid = run_echo(1);

	assert_true(pid > 0);
	assert_int_not_equal(pid, getpid());
}

TEST(other_work_goes_on_during_a_long_call)
{
	int gate[2], gift;

	assert_int_equal(pipe(gate), 0);
	helper_call_on_wait(open_gate, &gate[1]);
	gift = run_waiting(1, gate[0], gate[0], DAY);
	helper_call_on_wait(NULL, NULL);
	assert_int_equal(close(gift), 0);
	close(gate[0]);
}

static int compute(const struct helper_call *call)
{
	for (const uint64_t end = clock_now() + 100 * MILLISECOND; clock_now() < end;)
		continue;
	return (int)call->input_size;
}

TEST(time_on_a_cpu_is_not_held_against_a_call)
{
	assert_int_equal(
		helper_call_run(&(struct helper_call){ compute, .timeout = 50 * MILLISECOND }), 0);
}

TEST(a_call_that_is_held_up_is_left_with_its_subject)
{
	const uint64_t before = helper_call_timeouts();
	int gate[2], gift[2];

	assert_int_equal(pipe(gate) | pipe(gift), 0);
	assert_int_equal(run_waiting(1, gate[0], gift[1], 1), -ETIMEDOUT);
	assert_int_equal(run_echo(1), -ETIMEDOUT);
	assert_true(run_echo(2) > 0);
	assert_true(helper_call_is_refused(1) && !helper_call_is_refused(2));
	assert_int_equal(helper_call_timeouts(), before + 2);
	close(gift[1]);
	close(gate[1]);
	/* The end of the pipe shows that nobody has kept what came too late. */
	assert_int_equal(file_read_fully(gift[0], &(char){ 0 }, 1), 0);
	close(gift[0]);
	close(gate[0]);
}

TEST(only_so_many_calls_are_left_behind)
{
	size_t started = 0;
	int gate[2];

	assert_int_equal(pipe(gate), 0);
	for (; run_echo(SUBJECT_NONE) > 0 && started < 100; started++)
		assert_int_equal(run_waiting(SUBJECT_NONE, gate[0], gate[0], 1), -ETIMEDOUT);
	assert_in_range(started, 63, 64);
	close(gate[1]);
	while (run_echo(1) < 0)
		usleep(10000);
	close(gate[0]);
}

/* A socket with data that its peer never reads, and that is told to wait for that when closed. */
static int make_lingering_socket(int listener)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);
	static const char filler[65536];

	assert_int_equal(bind(listener, &address, size), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, &address, &size), 0);
	assert_int_equal(connect(fd, &address, size), 0);
	while (send(fd, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		continue;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 60 }, sizeof(struct linger));
	return fd;
}

TEST(a_close_that_lingers_is_not_waited_for)
{
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	closing_forget(make_lingering_socket(listener));
	assert_int_equal(closings_reap_forgotten(), 1);
	close(listener);
	while (closings_reap_forgotten())
		sched_yield();
}

static void count_file(void *count, int fd, const char *path, const char *root)
{
	(void)fd, (void)path, (void)root;
	++*(size_t *)count;
}

static void ignore(void *context, const char *text)
{
	(void)context, (void)text;
}

static struct file_set files;

static void run_out_of_time(void *count, int fd, const char *path, const char *root)
{
	count_file(count, fd, path, root);
	files.deadline = 1;
}

TEST(a_scan_that_runs_out_of_time_is_taken_up_by_the_next)
{
	static const struct descriptions none;
	const uint64_t before = helper_call_timeouts();
	mapping_vector seen = { 0 };
	mapped_vector found = { 0 };
	struct error error;
	size_t opened = 0;

	files = (struct file_set){ catalog_new(), &none, ignore, &opened, run_out_of_time };
	assert_int_equal(file_set_scan(&files, getpid(), &seen, &found, &error), 0);
	assert_int_equal(opened, 1);
	assert_true(helper_call_timeouts() > before);
	files.opened = count_file;
	files.deadline = 0;
	assert_int_equal(file_set_scan(&files, getpid(), &seen, &found, &error), 0);
	assert_int_equal(opened, seen.count);
	mappings_free(&seen);
	vector_free(&found);
	file_set_free(&files);
	catalog_free(files.catalog);
}

TEST(calls_go_on_when_the_helper_is_killed)
{
	const int helper = run_echo(3);

	assert_true(helper > 0);
	assert_int_not_equal(helper, getpid());
	kill(helper, SIGKILL);
	waitid(P_PID, helper, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
	assert_int_equal(run_echo(3), getpid());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_runs_in_another_process),
		cmocka_unit_test(other_work_goes_on_during_a_long_call),
		cmocka_unit_test(time_on_a_cpu_is_not_held_against_a_call),
		cmocka_unit_test(a_call_that_is_held_up_is_left_with_its_subject),
		cmocka_unit_test(only_so_many_calls_are_left_behind),
		cmocka_unit_test(a_close_that_lingers_is_not_waited_for),
		cmocka_unit_test(a_scan_that_runs_out_of_time_is_taken_up_by_the_next),
		cmocka_unit_test(calls_go_on_when_the_helper_is_killed),
	};

	helper_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
