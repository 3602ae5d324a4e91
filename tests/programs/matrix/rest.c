/*
 * The macros that main.c does not use, which fire as the program ends or the library is unloaded.
 */
#include <tracenote.h>

__attribute__((destructor)) static void after_main(void)
{
	TN_EVENT_AT(4000U, 0, rest, timed, "timed %.*s %hu %lld", 2, "abc", (unsigned short)65535,
		    -1LL);
	TN_POINT_AT(5000U, 0, EXCEPTION, rest, late, 2, "", "late %.2f", 0.25);
	TN_ENTRY(rest, last, "");
	TN_EXIT(rest, last, "after %s", "main");
}
