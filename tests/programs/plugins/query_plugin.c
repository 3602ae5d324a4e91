/* A provider that a query meets only after it has started. */
#include <tracenote.h>

void fire(void);

void fire(void)
{
	const char *word = "a word from a library";

	TN_EVENT(late, word, "%s", word);
}
