/*
 * Optimised code with no frame pointers, for the small form of each test of functions and stacks.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))
#define CALLS 10

enum colour {
	RED,
	GREEN = 5
};

struct item {
	int id;
	char tag[8];
	unsigned int flag : 3;
	struct item *next;
};

struct pair {
	long first;
	int second;
};

volatile long sink;
char from[4321], to[4321];

KEPT long weigh(int count, const char *name, const struct item *item, enum colour colour,
		struct pair pair);
KEPT long weigh(int count, const char *name, const struct item *item, enum colour colour,
		struct pair pair)
{
	sink = count + *name + item->id + colour + pair.first + pair.second;
	return count * 2L;
}

static long (*volatile weigh_unseen)(int, const char *, const struct item *, enum colour,
				     struct pair) = weigh;

static KEPT void leaf(void)
{
	sink++;
}

static KEPT int compare(const void *left, const void *right)
{
	leaf();
	return *(const char *)left - *(const char *)right;
}

static KEPT void on_signal(int number)
{
	char letters[] = { 'b', 'a' };

	qsort(letters, sizeof(letters), 1, compare); // NOLINT(bugprone-signal-handler)
	sink += number;
}

static KEPT void middle(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	sink++;
}

int main(void)
{
	struct item last = { 8, "last", 2 }, first = { 7, "first", 5, &last };

	for (int i = 0; i < CALLS; i++)
		memcpy(to, from, sizeof(to));
	middle();
	return weigh_unseen(-3, "ada", &first, GREEN, (struct pair){ 1L << 40, -2 }) != -6;
}
