#include "trace/source.h"

const char *source_host(const struct trace_source *source)
{
	return source->facts->session.host ? source->facts->session.host : "";
}

const char *source_command(const struct trace_source *source, uint32_t pid)
{
	return facts_command(source->facts, pid);
}

bool sources_share_process(const struct trace_source *a, const struct trace_source *b)
{
	return a->facts->processes.count && b->facts->processes.count &&
	       a->facts->processes.items[0].pid == b->facts->processes.items[0].pid &&
	       strcmp(source_host(a), source_host(b)) == 0;
}

uint64_t sources_first_time(const source_vector *sources)
{
	const struct trace_source *first = NULL;

	vector_for_each(source, sources) {
		if ((*source)->has_records && (!first || (*source)->first_time < first->first_time))
			first = *source;
	}
	return first ? first->first_time : 0;
}

bool source_is_last_file(const source_vector *sources, const struct trace_source *source)
{
	vector_for_each(other, sources) {
		const uint64_t end = (*other)->facts->summary.end_time,
			       own_end = source->facts->summary.end_time;

		if ((*other)->index == source->index &&
		    (end > own_end || (end == own_end && *other > source)))
			return false;
	}
	return true;
}
