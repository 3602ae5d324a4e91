/* A span that a query meets only after it has started. */
#include <tracenote.h>

int plugin_work(int value);

int plugin_work(int value)
{
	const char *word = "a word from a library";

	TN_SCOPE(late, work, "%s %d", word, value);
	return 0;
}
