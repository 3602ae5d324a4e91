/* What a query keeps in order to name the addresses of processes that have ended. */
#include "unit.h"

#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "query/symbolizer.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(forked_children_share_their_mappings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
