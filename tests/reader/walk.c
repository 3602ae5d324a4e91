/* Prints what libtracenote-reader's accessors give for each record, and then for each node. */
#include <inttypes.h>
#include <stdio.h>
#include <tracenote/reader.h>

static const char *or_none(const char *text)
{
	return text ? text : "None";
}

static void print_parameters(const struct tn_record *record)
{
	size_t count;
	const struct tn_parameter *each = tn_record_parameters(record, &count);

	for (; count; count--, each++) {
		if (each->type == TN_PARAMETER_STRING)
			printf("|%s", or_none(each->as.string));
		else if (each->type == TN_PARAMETER_DOUBLE)
			printf("|%g", each->as.real);
		else
			printf("|%" PRId64, each->as.integer);
	}
}

static void print_record(const struct tn_record *record)
{
	const char *function = NULL, *file;
	size_t count;
	const char *const *groups = tn_record_groups(record, &count);
	uint32_t line;
	uint64_t at;

	printf("%s|%s|%s|%s|%d|%d|", tn_record_type(record), tn_record_component(record),
	       or_none(tn_record_container(record)), tn_record_name(record), tn_record_id(record),
	       tn_record_level(record));
	for (size_t i = 0; i < count; i++)
		printf("%s%s", i ? "," : "", groups[i]);
	printf("|%" PRIu64 "|%" PRIu64 "|%s|", tn_record_time_ns(record),
	       tn_record_timestamp_millis(record), tn_record_formatted_time(record));
	if (tn_record_at_ns(record, &at))
		printf("%" PRIu64, at);
	else
		printf("None");
	tn_record_frame(record, 0, &function, &file, &line);
	printf("|%u|%u|%s|%d|%s|%s|%s", tn_record_pid(record), tn_record_thread_id(record),
	       tn_record_thread_name(record), tn_record_cpu(record), tn_record_template(record),
	       tn_record_text(record), or_none(function));
	print_parameters(record);
	putchar('\n');
}

static void print_nodes(const struct tn_node *node, int depth)
{
	for (; node; node = tn_profile_next(node)) {
		printf("%d|%s|%" PRIu64 "|%" PRIu64 "|%" PRIu64 "|%" PRIu64 "|%d\n", depth,
		       tn_profile_descriptor(node), tn_profile_count(node), tn_profile_value(node),
		       tn_profile_self_ns(node), tn_profile_percentile_ns(node, 100),
		       tn_profile_line(node));
		print_nodes(tn_profile_children(node), depth + 1);
	}
}

static int fail(struct tn_reader *reader)
{
	fprintf(stderr, "%s\n", tn_reader_error());
	tn_reader_close(reader);
	return 1;
}

int main(int argc, char **argv)
{
	struct tn_profile *profile;
	struct tn_reader *reader;

	if (tn_reader_open(argv[argc - 1], &reader))
		return fail(reader);
	for (const struct tn_record *record; (record = tn_reader_next(reader));)
		print_record(record);
	if (tn_reader_check(reader))
		return fail(reader);
	tn_reader_close(reader);
	if (tn_reader_open(argv[argc - 1], &reader) ||
	    tn_profile_build(reader, TN_BY_SPAN, TN_MEASURE_TIME, &profile))
		return fail(reader);
	tn_reader_close(reader);
	print_nodes(tn_profile_roots(profile), 1);
	tn_profile_free(profile);
	return 0;
}
