/* Sites that start at each of the last 16 offsets of a page. */
#include <tracenote.h>

/* clang-format off */
#ifdef __x86_64__
#define PLACE(n) "jmp 1f\n.balign 4096\n.skip 4080 + " #n "\n"
#define CONSTANT "$"
#else
#define PLACE(n) ""
#define CONSTANT ""
#endif

#define SITE(n) \
	__asm__(PLACE(n) "1: " TN_I_NOP TN_I_NOTE(".note.stapsdt", "stapsdt", 3, \
		".8byte 1b, 0, 0\n.asciz \"edge\", \"site\", \"-4@" CONSTANT #n "\"\n"));

int main(void)
{
	SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5) SITE(6) SITE(7)
	SITE(8) SITE(9) SITE(10) SITE(11) SITE(12) SITE(13) SITE(14) SITE(15)
	return 0;
}
/* clang-format on */
