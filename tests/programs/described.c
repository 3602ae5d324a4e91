/* Plain USDT probes that need a template file. Each line of input fires them all. */
#include <stdint.h>
#include <stdio.h>

#include "plain/notes.h"

struct item {
	int32_t count;
	int32_t state;
	const char *name;
	const char *type;
	double price;
};

SEMAPHORE(verbose);
SEMAPHORE(audit);

#define FIRE(name, operands, ...) \
	__asm__ __volatile__(SITE("store", name, "0", operands) : : __VA_ARGS__ : "memory")

static void fire(void)
{
	static const struct item item = { -3, 1, "kettle", "N5store4ItemIiEE", 9.5 };

	FIRE("open", "8@%0", "r"("/shelf"));
	FIRE("read__start", "", "r"(0));
	/* Only the low two bytes are the length. */
	FIRE("bytes", "8@%0 2@%1", "r"("abcdefgh"), "r"(0x77770003L));
	FIRE("item", "8@%0", "r"(&item));
	FIRE("item", "8@%0", "r"(NULL));
	for (long state = -1; state <= 2; state++)
		FIRE("state", "-4@%0", "r"(state));
	FIRE("size", "8@%0", "r"(5000000000));
	FIRE("crash", "", "r"(0));
	FIRE("open", "8@%0", "r"("/till"));
	FIRE("read__start", "", "r"(0));
	FIRE("read__done", "", "r"(0));
	FIRE("close", "", "r"(0));
	__asm__ __volatile__(SITE("store", "verbose", "verbose", "")
				     SITE("store", "audit", "audit", ""));
	if (verbose)
		FIRE("detail", "", "r"(0));
	if (audit)
		FIRE("checked", "", "r"(0));
	__asm__ __volatile__(".pushsection .text.unused, \"ax\"\n" SITE("store", "never", "0",
									"") ".popsection");
}

int main(void)
{
	char line[16];

	puts("ready");
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		fire();
		printf("%d %d\n", verbose, audit);
		fflush(stdout);
	}
	return 0;
}
