/*
 * Uses libtracenote-reader to print a trace's hot spots, and who called each.
 *
 *	hottest FILE...
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracenote/reader.h>

/* A name can hold whatever the traced program gave it, so only plain characters are let through. */
static void print_node(const char *before, const struct tn_node *node)
{
	printf("%10" PRIu64 " us %8" PRIu64 "x  %s", tn_profile_self(node), tn_profile_count(node),
	       before);
	for (const char *next = tn_profile_descriptor(node); *next; next++)
		putchar(*next >= ' ' && *next <= '~' ? *next : '?');
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct tn_profile *profile = NULL;
	struct tn_reader *reader;
	int result = tn_reader_open_all((const char *const *)argv + 1, argc - 1, &reader);

	if (!result)
		result = tn_profile_build(reader, TN_BY_SPAN, TN_MEASURE_TIME, &profile);
	for (const struct tn_node *hot = result ? NULL : tn_profile_hot_spots(profile); hot;
	     hot = tn_profile_next(hot)) {
		print_node("", hot);
		for (const struct tn_node *caller = tn_profile_back_traces(profile, hot); caller;
		     caller = tn_profile_next(caller))
			print_node("  from ", caller);
	}
	if (!result)
		result = tn_reader_check(reader);
	if (result)
		fprintf(stderr, "hottest: %s\n", tn_reader_error());
	tn_profile_free(profile);
	tn_reader_close(reader);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
