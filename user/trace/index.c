#include "trace/index.h"

#include <sys/param.h>

#include "records/entry.h"
#include "util/number.h"

#define RUN_SIZE (256 * KIB)
#define MAX_RUNS 32768

static struct chunk_run join(struct chunk_run a, struct chunk_run b)
{
	return (struct chunk_run){ a.size + b.size, a.chunks + b.chunks, a.has_facts || b.has_facts,
				   MIN(a.earliest, b.earliest), MAX(a.latest, b.latest) };
}

void index_add(trace_index *index, struct chunk_run chunk)
{
	if (index->count) {
		struct chunk_run *last = &index->items[index->count - 1];

		if (last->size < RUN_SIZE && last->has_facts == chunk.has_facts) {
			*last = join(*last, chunk);
			return;
		}
	}
	if (index->count == MAX_RUNS) {
		index->count /= 2;
		for (size_t i = 0; i < index->count; i++)
			index->items[i] = join(index->items[2 * i], index->items[2 * i + 1]);
	}
	vector_push(index, chunk);
}

void index_encode(const trace_index *index, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_INDEX);

	wire_add_number(out, index->count);
	vector_for_each(run, index) {
		wire_add_number(out, run->size);
		wire_add_number(out, run->chunks);
		wire_add_number(out, run->has_facts);
		wire_add_number(out, run->earliest);
		wire_add_number(out, run->latest - run->earliest);
	}
	wire_prefix_size(out, start);
}

static bool decode(struct cursor fields, uint64_t own_offset, trace_index *index)
{
	uint64_t left = own_offset;

	for (uint64_t count = cursor_number(&fields); count && !fields.failed; count--) {
		struct chunk_run run = { cursor_number(&fields) };

		run.chunks = cursor_number(&fields);
		run.has_facts = cursor_number(&fields);
		run.earliest = cursor_number(&fields);
		run.latest = run.earliest + cursor_number(&fields);
		if (!run.size || run.size > left)
			return false;
		left -= run.size;
		vector_push(index, run);
	}
	return !fields.failed && !left;
}

void index_find_skipped(struct cursor fields, uint64_t own_offset, uint64_t since, uint64_t until,
			skipped_ranges *skipped)
{
	trace_index index = { 0 };
	size_t first = 0, end;
	struct skipped_range range = { 0 };

	if (!decode(fields, own_offset, &index))
		index.count = 0;
	/* Only the two ends are skipped, as the wall clock may have been set back in between. */
	while (first < index.count && index.items[first].latest < since)
		first++;
	for (end = index.count; end > first && index.items[end - 1].earliest > until;)
		end--;
	for (size_t i = 0; i < index.count; i++) {
		range = (struct skipped_range){ range.end, range.end + index.items[i].size,
						range.next_sequence + index.items[i].chunks };
		/* One run past the end is read, to show that the trace goes on until then. */
		if (!index.items[i].has_facts && (i < first || i > end))
			vector_push(skipped, range);
	}
	vector_free(&index);
}
