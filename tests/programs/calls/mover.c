/*
 * Moves a page of its code to anonymous memory when told to, as programs that want huge pages do.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <tracenote.h>

#define LARGEST_PAGE 65536

/* A section of its own, so that the rest of the code stays in its file. */
__attribute__((noinline, aligned(LARGEST_PAGE), section("moved"))) static int work(int number)
{
	TN_EVENT(mover, work, "%d", number);
	return number + 1;
}

static int move_work(void)
{
	const size_t size = 4096;
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, (const void *)work, size);
	return mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, (void *)work) != MAP_FAILED;
}

int main(void)
{
	char line[16];

	setlinebuf(stdout);
	TN_EVENT(mover, started, "started");
	puts("ready");
	for (int count = 0; fgets(line, sizeof(line), stdin);)
		printf("%d\n", strcmp(line, "move\n") == 0 ? move_work() : (count = work(count)));
	return 0;
}
