/* What a query keeps in order to name the addresses of processes that have ended. */
#include "unit.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "query/run/symbolizer.h"

#define CHILDREN 100

static pid_t observe_a_child(struct symbolizer *symbolizer)
{
	const pid_t child = fork();

	if (!child)
		_exit(pause());
	assert_true(child > 0);
	symbolizer_observe(symbolizer, child);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return child;
}

TEST(forked_children_share_their_mappings)
{
	struct symbolizer symbolizer = { 0 };
	const pid_t first = observe_a_child(&symbolizer);
	const size_t before = mallinfo2().uordblks;

	for (int i = 0; i < CHILDREN; i++)
		observe_a_child(&symbolizer);
	assert_in_range(mallinfo2().uordblks, 0, before + (size_t)CHILDREN * 256);
	assert_string_equal(symbolizer_find(&symbolizer, first, (uintptr_t)observe_a_child).name,
			    "observe_a_child");
	symbolizer_free(&symbolizer);
}

TEST(the_processes_that_ended_first_are_forgotten)
{
	const uintptr_t address = (uintptr_t)observe_a_child;
	struct symbolizer symbolizer = { 0 };
	const pid_t first = observe_a_child(&symbolizer);
	pid_t last = 0;

	symbolizer.limit = symbolizer.size + 1024;
	for (int i = 0; i < CHILDREN; i++)
		last = observe_a_child(&symbolizer);
	assert_in_range(symbolizer.size, 1, symbolizer.limit);
	assert_null(symbolizer_find(&symbolizer, first, address).name);
	assert_string_equal(symbolizer_find(&symbolizer, last, address).name, "observe_a_child");
	symbolizer_free(&symbolizer);
}

static uint64_t count_reads(void)
{
	FILE *file = fopen("/proc/self/io", "re");
	char text[256] = "";

	if (!file)
		skip();
	assert_true(fread(text, 1, sizeof(text) - 1, file));
	fclose(file);
	return strtoull(strstr(text, "syscr:") + strlen("syscr:"), NULL, 10);
}

TEST(unknown_addresses_do_not_each_cost_a_look)
{
	struct symbolizer symbolizer = { 0 };
	const uint64_t before = count_reads();

	for (uint64_t address = 1; address <= 1000; address++)
		assert_null(symbolizer_find(&symbolizer, getpid(), address).path);
	assert_in_range(count_reads() - before, 2, 999);
	symbolizer_free(&symbolizer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(forked_children_share_their_mappings),
		cmocka_unit_test(the_processes_that_ended_first_are_forgotten),
		cmocka_unit_test(unknown_addresses_do_not_each_cost_a_look),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
