/* Uses every macro and every function of the first release. It must never have to change. */
#include <time.h>
#include <tracenote/runtime.h>

TN_COUNTER_DEFINE(old, received, "bytes", 1024, TN_COUNTER_INCREMENTAL);

static void use_macros(void)
{
	TN_SCOPE(old, scope, "job %d", 7);
	TN_EVENT(old, event, "%d %llu %s %.2f %p %c", -1, ~0ULL, "text", 2.5, (void *)16, 'x');
	TN_EXCEPTION(old, trouble, "%.*s", 3, "abcdef");
	TN_ENTRY(old, call, "first");
	TN_EXIT(old, call, "%d", TN_ENABLED(old, call) != 0);
	TN_ENTRY(old, call, "second");
	TN_EXCEPTION_EXIT(old, call, "failed");
	TN_TAG(old, user, "%s", "ada");
	TN_LINK_OUT(old, job, 5);
	TN_LINK_IN(old, job, 5);
	TN_ALLOC(old, buffer, 4096);
	TN_COUNTER(old, received, 3);
	TN_POINT(EVENT, old, retry, 5, "net,pay", "");
}

static void use_explicit_times(void)
{
	const uint64_t now = tn_micros() * 1000;

	TN_ENTRY_AT(now, CLOCK_MONOTONIC, old, waiting, "");
	TN_EVENT_AT(now, CLOCK_MONOTONIC, old, moment, "%d", 1);
	TN_COUNTER_AT(now, CLOCK_MONOTONIC, old, level, 0.5);
	TN_POINT_AT(now, CLOCK_MONOTONIC, EXCEPTION, old, late, 2, "", "");
	TN_EXIT_AT(now, CLOCK_MONOTONIC, old, waiting, "");
}

static void use_marks(void)
{
	struct tn_counter *counter = tn_counter_new("heat", "C", 1, 0);

	tn_task_start("task", &(struct tn_mark){ "part", "tag", 4 });
	tn_event("event", NULL);
	tn_tag("name", 1);
	tn_tag_int("one", 2);
	tn_tag_int2("two", 3, 4);
	tn_tag_string("text", "five");
	tn_link_in(tn_link_out());
	tn_counter_emit(tn_counter_value_i32(counter, 1));
	tn_counter_emit(tn_counter_value_i64(counter, 2));
	tn_counter_emit(tn_counter_value_float(counter, 0.5F));
	tn_counter_timestamp(counter, tn_micros() * 1000, CLOCK_MONOTONIC);
	tn_counter_emit(tn_counter_value_double(counter, 0.25));
	tn_counter_free(counter);
	tn_task_stop("task", &(struct tn_mark){ "part", NULL, TN_NO_TAG_ID });
}

static int use_control(void)
{
	static const char *const templates[] = { TN_TEMPLATE_EVENT "registered %d %s" };
	const int handle = tn_register("made", templates, 1);
	int failures = handle < 0 || tn_set("maximal=made");

	failures += tn_trace(handle, 0, 8, "late") != 0;
	failures += tn_suspend() != 0;
	TN_EVENT(old, hidden, "by tn_suspend");
	failures += tn_resume() != 0;
	failures += tn_suspend_this() != 0;
	TN_EVENT(old, hidden, "by tn_suspend_this");
	failures += tn_resume_this() != 0;
	TN_ENTRY(old, unfinished, "");
	return failures + (tn_snap() != 0);
}

int main(void)
{
	use_macros();
	use_explicit_times();
	use_marks();
	return use_control();
}
