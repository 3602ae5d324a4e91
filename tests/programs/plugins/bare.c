/* A library whose one function runs wherever it is mapped, with no loader. */
#include "../plain/notes.h"

int plugin_work(int value);

int plugin_work(int value)
{
	__asm__ __volatile__(SITE("bare", "work", "0", "-4@%0") : : "r"(value));
	return value;
}
