/* The part of lanes.c that is built without TN_FAST. */
#include <tracenote.h>

void leave_plainly(long number);
int is_entry_enabled(void);

void leave_plainly(long number)
{
	TN_EXIT(mixed, step, "%ld", number);
}

int is_entry_enabled(void)
{
	return TN_ENABLED(mixed, step__entry);
}
