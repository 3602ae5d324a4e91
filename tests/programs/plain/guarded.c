/* A library for the puppet, whose semaphore lld puts in the RELRO segment's last page. */
#include "notes.h"

SEMAPHORE(work);

int plugin_work(int value);

/* Gives whether its probe is on. */
int plugin_work(int value)
{
	const int is_on = work;

	if (is_on)
		__asm__ __volatile__(SITE("guarded", "work", "work", "-4@%0") : : "r"(value));
	return is_on;
}
