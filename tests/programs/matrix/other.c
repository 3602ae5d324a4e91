/* The half that some builds put in a shared library. */
#ifdef PLAIN_OTHER_HALF
#undef TN_FAST
#endif

#include <sys/sdt.h>

#include "shared.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wgnu-zero-variadic-macro-arguments" /* in STAP_PROBE1 */
#if __clang_major__ >= 19
#pragma clang diagnostic ignored "-Wc23-extensions" /* the same, by its later names */
#pragma clang diagnostic ignored "-Wc++20-extensions"
#endif
#endif

void never_called(int value);

/* --gc-sections may drop this. */
void never_called(int value)
{
	TN_EVENT(matrix, dead, "dead %d", value);
}

/* The twins compile to the same bytes, which --icf would fold. */
void twin_left(int value)
{
	TN_EVENT(matrix, twin, "left %d", value);
}

void twin_right(int value)
{
	TN_EVENT(matrix, twin, "right %d", value);
}

void other_half(int value)
{
	in_header(value);
	STAP_PROBE1(plain, beside, value);
}

__attribute__((constructor)) static void before_main(void)
{
	TN_EVENT(matrix, constructor, "before main");
}
