/* The puppet, with libtracenote. A call that changes errno ends the program. */
#include <errno.h>
#include <limits.h>
#include <tracenote/runtime.h>

#include "puppet.h"

static long register_templates(char *rest)
{
	const char *name = strsep(&rest, " "), *templates[64];
	size_t count = 0;

	while (rest && count < 64)
		templates[count++] = strsep(&rest, "|");
	return tn_register(name, templates, count);
}

/* As a server's worker would: registers that many templates, and fires each once. */
static long register_and_fire(char *rest)
{
	const char *templates[1000];
	const int count = (int)number_from(&rest);
	int handle, result = 0;

	for (size_t i = 0; i < sizeof(templates) / sizeof(*templates); i++)
		templates[i] = "0 step %d";
	handle = tn_register("worker", templates, count);
	for (int i = 0; i < count; i++)
		result |= tn_trace(handle, i, i);
	return result;
}

/* Each kind of argument that OpenJ9's Trace class takes, and the longest list that we do. */
static long trace_every_kind(void)
{
	static const char *const templates[] = {
		"0 none",
		"0 %s %s %s",
		"0 %d %d %d",
		"0 %lld %lld %ld",
		"0 %hhd %c",
		"0 %f %.1f %g",
		"0 %p %s %p",
		"1 %u \"%.*s\" 100%% \\",
		"0 %d %d %d %d %d %d %d %d %ld %s %g %d",
		"3   entry",
		"5 failed",
	};
	const int handle = tn_register("kinds", templates, sizeof(templates) / sizeof(*templates));
	char text[] = "array";

	return tn_trace(handle, 0) | tn_trace(handle, 1, "a", text, NULL) |
	       tn_trace(handle, 2, INT_MIN, (short)-2, true) |
	       tn_trace(handle, 3, LLONG_MIN, 2LL, 3L) |
	       tn_trace(handle, 4, (signed char)-3, (char)'c') |
	       tn_trace(handle, 5, 0.5F, 2.25, 1e100) |
	       tn_trace(handle, 6, (void *)16, "s", (int *)32) |
	       tn_trace(handle, 7, UINT_MAX, 2, "abc") |
	       tn_trace(handle, 8, 1, 2, 3, 4, 5, 6, 7, -8, -9L, "ten", 11.5, 12) |
	       tn_trace(handle, 9) | tn_trace(handle, 10);
}

/* Gives how many of these were not refused. */
static long trace_wrongly(void)
{
	const int handle =
		tn_register("strict", (const char *[]){ "0 %d %s", "0 %lld", "0 %f" }, 3);
	const int results[] = {
		tn_trace(0, 0, 1, "a"),
		tn_trace(handle + 1, 0, 1, "a"),
		tn_trace(-1, 0, 1, "a"),
		tn_trace(handle, -1),
		tn_trace(handle, 3),
		tn_trace(handle, 0, 1),
		tn_trace(handle, 0, 1, "a", 2),
		tn_trace(handle, 0, "a", 1),
		tn_trace(handle, 0, 1L, "a"),
		tn_trace(handle, 0, 1.0, "a"),
		tn_trace(handle, 0, 1, &handle),
		tn_trace(handle, 1, 1),
		tn_trace(handle, 2, 1),
		tn_tracev(handle, 2, NULL, 1),
		tn_tracev(handle, 2, &(struct tn_value){ 9 }, 1),
		tn_set(NULL),
		tn_register(NULL, NULL, 0),
		tn_register("none", (const char *[]){ NULL }, 1),
	};
	long accepted = handle < 1;

	for (size_t i = 0; i < sizeof(results) / sizeof(*results); i++)
		accepted += results[i] != -EINVAL;
	return accepted;
}

static long call_library(const char *name, char *rest)
{
	if (!strcmp(name, "set"))
		return tn_set(rest);
	if (!strcmp(name, "snap"))
		return tn_snap();
	if (!strcmp(name, "suspend"))
		return tn_suspend();
	if (!strcmp(name, "resume"))
		return tn_resume();
	if (!strcmp(name, "suspend-this"))
		return tn_suspend_this();
	if (!strcmp(name, "resume-this"))
		return tn_resume_this();
	if (!strcmp(name, "micros"))
		return (long)tn_micros();
	if (!strcmp(name, "work"))
		return register_and_fire(rest);
	if (!strcmp(name, "register"))
		return register_templates(rest);
	if (!strcmp(name, "every-kind"))
		return trace_every_kind();
	if (!strcmp(name, "wrongly"))
		return trace_wrongly();
	if (!strcmp(name, "trace")) {
		const int handle = (int)number_from(&rest), id = (int)number_from(&rest);

		return tn_trace(handle, id, (int)number_from(&rest));
	}
	exit(99);
}

static long run_own_command(const char *name, char *rest)
{
	long answer;

	errno = EDOM;
	answer = call_library(name, rest);
	if (errno != EDOM)
		exit(98);
	return answer;
}

int main(int argc, char **argv)
{
	return puppet_main(argc, argv);
}
