#include "dwarf/budget.h"

#include <sys/resource.h>

#include "dwarf/libdw_exit.h"
#include "os/clock.h"
#include "os/cpu_timer.h"
#include "util/number.h"

/* CPU time may run to this at a stretch, and to half of the time in the long run. */
#define MAX_TIME (10 * SECOND)
#define MAX_MEMORY (2 * GIB)
#define MAX_FILES_GIVEN_UP 3
#define CHECK_PERIOD (10 * MILLISECOND)

static struct {
	int64_t time;
	uint64_t time_at;
	int64_t memory;
	unsigned int files_given_up;
	/* Of the work in hand. */
	uint64_t cpu_time;
	uint64_t peak_memory;
} budget = { MAX_TIME, .memory = MAX_MEMORY };

/* Returns whether any is left. */
static bool take_reading(bool charges)
{
	struct rusage usage = { 0 };
	uint64_t cpu_time, peak_memory;

	getrusage(RUSAGE_THREAD, &usage);
	cpu_time = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
		   (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
	peak_memory = usage.ru_maxrss * KIB;
	budget.time -= charges ? (int64_t)(cpu_time - budget.cpu_time) : 0;
	budget.memory -= charges ? (int64_t)(peak_memory - budget.peak_memory) : 0;
	budget.cpu_time = cpu_time;
	budget.peak_memory = peak_memory;
	return budget.time > 0 && budget.memory > 0;
}

static void check(int number, siginfo_t *signal, void *context)
{
	const int saved_errno = errno;

	(void)number, (void)signal, (void)context;
	if (!take_reading(true))
		libdw_exit_soon();
	errno = saved_errno;
}

bool code_file_within_budget(struct code_file *code, void (*work)(void *context), void *context)
{
	const uint64_t now = clock_now();
	struct cpu_timer timer;
	bool is_done;

	if (code->is_given_up || budget.files_given_up == MAX_FILES_GIVEN_UP || budget.memory <= 0)
		return false;
	budget.time += (int64_t)((now - budget.time_at) / 2);
	budget.time = budget.time < (int64_t)MAX_TIME ? budget.time : (int64_t)MAX_TIME;
	budget.time_at = now;
	take_reading(false);
	cpu_timer_start(&timer, SIGPROF, CHECK_PERIOD, check);
	is_done = libdw_run(work, context);
	cpu_timer_stop(&timer);
	/* What libdw was in the middle of cannot even be freed. */
	if (!is_done) {
		code->exception_frames = NULL;
		code->dwarf = code->shared_dwarf = NULL;
	}
	if (!take_reading(true)) {
		code->is_given_up = true;
		budget.files_given_up++;
		budget.time = MAX_TIME;
	}
	return is_done;
}

bool code_budget_has_run_out(void)
{
	return budget.files_given_up;
}
