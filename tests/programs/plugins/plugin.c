/* A library for the puppet to load. */
#include <tracenote.h>

int plugin_work(int value);

__attribute__((constructor)) static void loaded(void)
{
	TN_EVENT(plugin, loaded, "loaded");
}

/* Gives whether its tracepoint is on. A value of 0 only asks. */
int plugin_work(int value)
{
	const int is_on = TN_ENABLED(plugin, work);

	if (is_on && value)
		TN_EVENT(plugin, work, "work %d", value);
	return is_on;
}
