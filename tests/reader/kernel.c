/* Prints what libtracenote-reader gives for each wait, sample and state. */
#include <inttypes.h>
#include <stdio.h>
#include <tracenote/reader.h>

int main(int argc, char **argv)
{
	struct tn_reader *reader;
	int result;

	if (tn_reader_open(argv[argc - 1], &reader))
		return 1;
	tn_reader_include_kernel(reader);
	for (const struct tn_record *record; (record = tn_reader_next(reader));) {
		uint64_t duration;
		const char *kind = tn_record_activity(record, &duration);

		if (kind)
			printf("%s %u %s %" PRIu64 " %s\n", tn_record_type(record),
			       tn_record_thread_id(record), kind, duration, tn_record_text(record));
	}
	result = tn_reader_check(reader);
	tn_reader_close(reader);
	return result != 0;
}
