// Functions that are left by exceptions.
#include <cstdlib>
#include <unistd.h>

// The outermost of three calls catches what the innermost throws.
extern "C" __attribute__((noinline)) void descend(int levels)
{
	if (levels == 0)
		throw 1;
	if (levels != 2)
		return descend(levels - 1);
	usleep(20000);
	try {
		descend(1);
	} catch (int) {
	}
}

extern "C" __attribute__((noinline)) void parse(int number)
{
	if (number % 2 == 0)
		throw 1;
}

int main(int, char **arguments)
{
	descend(2);
	for (int i = 0; i < 40; i++) {
		try {
			parse(i);
		} catch (int) {
		}
	}
	usleep(1000 * atoi(arguments[1]));
	abort();
}
