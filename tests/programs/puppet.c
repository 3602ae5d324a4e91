#include "puppet.h"

static long run_own_command(const char *name, char *rest)
{
	(void)rest;
	fprintf(stderr, "puppet: unknown command %s\n", name);
	exit(99);
}

int main(int argc, char **argv)
{
	return puppet_main(argc, argv);
}
