/* Requests that make a known number of system calls, for probes in the kernel. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tracenote.h>
#include <unistd.h>

#define PAGE 4096

/* Nothing else in the process makes this call. */
static void call(int times)
{
	while (times--)
		getpgid(0);
}

static void touch_pages(size_t count)
{
	volatile char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (count--)
		pages[count * PAGE] = 1;
}

static void serve(void)
{
	call(1);
	TN_ENTRY(web, get, "");
	call(2);
	TN_ENTRY(web, lookup, "");
	call(4);
	touch_pages(50);
	TN_EXIT(web, lookup, "");
	call(8);
	TN_EXIT(web, get, "");
	call(16);
}

static void serve_in_child(void)
{
	if (fork() == 0) {
		serve();
		_exit(0);
	}
	wait(NULL);
}

/* Each word of the arguments, or else each line of the input, is a command. */
static void obey(const char *command)
{
	if (strcmp(command, "serve") == 0)
		serve();
	else if (strcmp(command, "fork") == 0)
		serve_in_child();
	else
		close(open(command, O_RDONLY));
}

int main(int argc, char **argv)
{
	char line[PAGE];

	for (int i = 1; i < argc; i++)
		obey(argv[i]);
	while (argc == 1 && puts("ready") >= 0 && !fflush(stdout) &&
	       fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = 0;
		obey(line);
	}
	return 0;
}
