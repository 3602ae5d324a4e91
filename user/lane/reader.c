#include "lane/reader.h"

#include <sys/param.h>

#include "util/number.h"

#define MAX_LANE_SIZE (16 * GIB)
#define HEAD_READS 16
#define WELL_FILLED_DIVISOR 64
#define LEAST_HIT_WORDS 2

bool lane_layout_is_valid(const struct lane_layout *layout)
{
	const uint64_t words = layout->ring_words;

	return layout->ring_count && layout->ring_count <= LANE_MAX_RINGS && layout->site_limit &&
	       layout->site_limit <= LANE_MAX_SITES && !(words & (words - 1)) &&
	       words >= LANE_MIN_RING_SIZE / sizeof(uint64_t) && words <= MAX_LANE_SIZE &&
	       lane_data_offset(layout, layout->ring_count) <= MAX_LANE_SIZE;
}

void lane_reader_open(struct lane_reader *reader, const struct lane_file *file,
		      const struct lane_layout *layout)
{
	*reader = (struct lane_reader){
		file,
		*layout,
		memory_zeroed(layout->ring_count, sizeof(*reader->rings)),
		memory_zeroed(layout->ring_count, sizeof(*reader->heads)),
		memory_zeroed(layout->ring_count + 1, sizeof(struct lane_counters *)),
		memory_zeroed(layout->site_limit, sizeof(*reader->unread)),
	};
}

void lane_reader_close(struct lane_reader *reader)
{
	for (uint32_t i = 0; reader->rings && i <= reader->layout.ring_count; i++) {
		free(i < reader->layout.ring_count ? reader->rings[i].words : NULL);
		free(reader->rows[i]);
	}
	free(reader->rings);
	free(reader->heads);
	free(reader->rows);
	free(reader->unread);
	*reader = (struct lane_reader){ 0 };
}

/* A counter that seems to go back was torn, or was overwritten by the process. */
static uint64_t advance(uint64_t *last, uint64_t first_read, uint64_t second_read)
{
	const uint64_t now = MIN(first_read, second_read), added = now > *last ? now - *last : 0;

	*last += added;
	return added;
}

/* A read that is torn comes out too high, so each row is read twice. */
void lane_reader_count(struct lane_reader *reader, uint32_t site_end, lane_count_function *report,
		       void *context)
{
	const struct lane_layout *layout = &reader->layout;
	const uint32_t count = MIN(site_end, layout->site_limit);
	struct lane_counters *first = memory_zeroed(2 * count + 1, sizeof(*first)),
			     *second = first + count;

	for (uint32_t row = 0; row <= layout->ring_count; row++) {
		const uint64_t offset = lane_row_offset(layout, row);

		if (!lane_file_read(reader->file, offset, first, count * sizeof(*first)) ||
		    !lane_file_read(reader->file, offset, second, count * sizeof(*second)))
			break;
		for (uint32_t i = 1; i < count; i++) {
			struct lane_counters added, *last;

			if (!first[i].counted && !first[i].recorded)
				continue;
			if (!reader->rows[row])
				reader->rows[row] =
					memory_zeroed(layout->site_limit, sizeof(*last));
			last = &reader->rows[row][i];
			added.counted =
				advance(&last->counted, first[i].counted, second[i].counted);
			added.recorded =
				advance(&last->recorded, first[i].recorded, second[i].recorded);
			reader->unread[i] = (int64_t)((uint64_t)reader->unread[i] + added.recorded);
			if (report && (added.counted || added.recorded))
				report(context, i, row, added);
		}
	}
	free(first);
}

/* Reads it again while it is torn. */
static bool read_head(const struct lane_reader *reader, uint32_t index, uint64_t *head)
{
	for (int i = 0; i < HEAD_READS; i++) {
		if (lane_file_read(reader->file, LANE_RINGS + index * sizeof(struct lane_ring),
				   head, sizeof(*head)) &&
		    *head == lane_head(*head))
			return true;
	}
	return false;
}

void lane_reader_skip_all(struct lane_reader *reader)
{
	lane_reader_count(reader, reader->layout.site_limit, NULL, NULL);
	memset(reader->unread, 0, reader->layout.site_limit * sizeof(*reader->unread));
	for (uint32_t i = 0; i < reader->layout.ring_count; i++)
		read_head(reader, i, &reader->rings[i].tail);
}

static uint64_t distance(uint64_t from, uint64_t to)
{
	return (to - from) & LANE_POSITION_MASK;
}

/*
 * Copies the `count` words before `head`. Returns how many of the last ones are sure to be whole.
 */
static uint64_t copy_words(const struct lane_reader *reader, uint32_t index, uint64_t head,
			   uint64_t count, uint64_t *out)
{
	const uint64_t size = reader->layout.ring_words, start = (head - count) & (size - 1);
	const uint64_t data = lane_data_offset(&reader->layout, index);
	const uint64_t first = MIN(count, size - start);
	uint64_t later_head, spoilt;

	if (!lane_file_read(reader->file, data + start * sizeof(*out), out, first * sizeof(*out)) ||
	    (first < count &&
	     !lane_file_read(reader->file, data, out + first, (count - first) * sizeof(*out))))
		return 0;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (!read_head(reader, index, &later_head))
		return 0;
	/* A writer may be a whole record past the head. */
	spoilt = distance(head, later_head) + LANE_MAX_RECORD_WORDS;
	return spoilt < size ? MIN(count, size - spoilt) : 0;
}

/*
 * Goes back through the last `whole` of the `count` words after `words[0]`, and moves each trailer
 * to the word before its record. Returns how many words at the start are left over.
 */
static uint64_t move_trailers(const struct lane_reader *reader, uint64_t *words, uint64_t count,
			      uint64_t whole)
{
	const uint64_t first = count - whole;
	uint64_t at = count, trailer = words[at];

	while (at > first) {
		const uint32_t size = trailer_words(trailer), site = trailer_site(trailer);
		uint64_t before;

		if (size < (site ? LEAST_HIT_WORDS : 1) || size > at - first ||
		    site >= reader->layout.site_limit)
			break;
		reader->unread[site] = (int64_t)((uint64_t)reader->unread[site] - 1);
		at -= size;
		before = words[at];
		words[at] = trailer;
		trailer = before;
	}
	return at;
}

static void fill_ring(struct lane_reader *reader, uint32_t index, uint64_t head)
{
	struct ring_copy *ring = &reader->rings[index];
	const uint64_t written = distance(ring->tail, head);
	const uint64_t count = MIN(written, reader->layout.ring_words),
		       kept = ring->end - ring->next;
	uint64_t *words, left_over;

	if (kept)
		memmove(ring->words, ring->words + ring->next, kept * sizeof(*words));
	/* One word is for a hole, and one for the first trailer. */
	if (ring->capacity < kept + count + 2)
		ring->words = memory_resize(ring->words, ring->capacity = kept + count + 2,
					    sizeof(*words));
	words = ring->words + kept;
	words[0] = 0;
	left_over = move_trailers(reader, words, count,
				  copy_words(reader, index, head, count, words + 1));
	ring->next = 0;
	ring->end = kept + count;
	ring->tail = head;
	reader->is_filling |= written > reader->layout.ring_words / WELL_FILLED_DIVISOR;
	if (!left_over && written == count)
		return;
	reader->has_skipped = reader->has_ever_skipped = true;
	memmove(words + 1, words + left_over, (count - left_over) * sizeof(*words));
	words[0] = HOLE_BIT | 1;
	ring->end = kept + 1 + count - left_over;
}

bool lane_reader_fill(struct lane_reader *reader)
{
	const uint32_t count = reader->layout.ring_count;
	bool is_whole = true;

	reader->has_skipped = reader->is_filling = false;
	if (!lane_file_read(reader->file, LANE_RINGS, reader->heads,
			    count * sizeof(*reader->heads)))
		return true;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	for (uint32_t i = 0; i < count; i++) {
		const struct ring_copy *ring = &reader->rings[i];
		uint64_t head = reader->heads[i].head;

		if (head == ring->tail)
			continue;
		/* The copy stays within two rings' size, though the merge is held up. */
		if (ring->end - ring->next > reader->layout.ring_words)
			is_whole = false;
		else if (head == lane_head(head) || read_head(reader, i, &head))
			fill_ring(reader, i, head);
		else
			reader->has_skipped = true;
	}
	return is_whole;
}

bool lane_reader_is_empty(const struct lane_reader *reader)
{
	for (uint32_t i = 0; i < reader->layout.ring_count; i++) {
		if (reader->rings[i].next < reader->rings[i].end)
			return false;
	}
	return true;
}
