#include "query/engine/histogram.h"

#include <inttypes.h>
#include <sys/param.h>

#define BAR_WIDTH 52
#define LABEL_WIDTH 16

static uint32_t bucket_count(const struct map *map)
{
	return map_value_size(map) / WORD;
}

static uint64_t count_in(const char *value, uint32_t bucket)
{
	return word_at(value + (size_t)bucket * WORD);
}

uint64_t histogram_count(const struct map *map, const char *value)
{
	uint64_t total = 0;

	for (uint32_t i = map->aggregation == AGGREGATION_PERCENTILE; i < bucket_count(map); i++)
		total += count_in(value, i);
	return total;
}

/* The lowest value of a bucket after the first. It undoes number_bucket. */
static uint64_t bucket_start(const struct map *map, uint32_t bucket)
{
	const uint32_t index = bucket - 1, dropped = MAX(index >> map->bits, 1) - 1;

	if (map->aggregation == AGGREGATION_LHIST)
		return map->low + index * map->step;
	return (uint64_t)(index - (dropped << map->bits)) << dropped;
}

static void add_bound(struct buffer *out, const struct map *map, uint64_t number)
{
	const bool is_linear = map->aggregation == AGGREGATION_LHIST;
	const bool is_negative = is_linear && (int64_t)number < 0;
	const char *units = is_linear ? "KM" : "KMGTPE";
	size_t used = 0;

	for (number = is_negative ? -number : number;
	     number % 1024 == 0 && number / 1024 >> map->bits && units[used]; used++)
		number /= 1024;
	buffer_printf(out, "%s%" PRIu64 "%.*s", is_negative ? "-" : "", number, used > 0,
		      units + used - (used > 0));
}

static void add_bucket(struct query_output *output, const struct map *map, uint32_t bucket,
		       uint64_t count, uint64_t most)
{
	const bool is_last = bucket == bucket_count(map) - 1;
	const bool is_power = map->aggregation == AGGREGATION_HIST;
	const uint64_t low = bucket ? bucket_start(map, bucket) : 0;
	const uint64_t end = is_last ? 0 : bucket_start(map, bucket + 1);
	struct buffer *out = &output->text;
	const size_t start = out->length, bar = (size_t)((double)count * BAR_WIDTH / (double)most);

	if (output->as_json) {
		const bool is_unsigned = is_power && bucket;

		buffer_add_char(out, '{');
		if (bucket)
			buffer_printf(out,
				      is_unsigned ? "\"min\": %" PRIu64 ", "
						  : "\"min\": %" PRId64 ", ",
				      low);
		if (!is_last)
			buffer_printf(out,
				      is_unsigned ? "\"max\": %" PRIu64 ", "
						  : "\"max\": %" PRId64 ", ",
				      end - 1);
		buffer_printf(out, "\"count\": %" PRIu64 "}", count);
		return;
	}
	buffer_add_string(out, bucket ? "[" : "(...");
	if (bucket)
		add_bound(out, map, low);
	if (is_power && bucket && end == low + 1) {
		buffer_add_char(out, ']');
	} else {
		buffer_add_string(out, is_last ? ", ..." : ", ");
		if (!is_last)
			add_bound(out, map, end);
		buffer_add_char(out, ')');
	}
	buffer_pad(out, start, LABEL_WIDTH);
	buffer_printf(out, "%8" PRIu64 " |", count);
	buffer_fill(out, '@', bar);
	buffer_fill(out, ' ', BAR_WIDTH - bar);
	buffer_add_string(out, "|\n");
}

static void print_buckets(struct query_output *output, const struct map *map, const char *value,
			  uint64_t divisor)
{
	uint32_t first = UINT32_MAX, last = 0;
	uint64_t most = 0;

	for (uint32_t i = 0; i < bucket_count(map); i++) {
		first = count_in(value, i) && i < first ? i : first;
		last = count_in(value, i) ? i : last;
		most = MAX(most, count_in(value, i));
	}
	buffer_add_char(&output->text, output->as_json ? '[' : '\n');
	for (uint32_t i = first; i <= last; i++) {
		buffer_add_string(&output->text, output->as_json && i > first ? ", " : "");
		add_bucket(output, map, i, count_in(value, i) / divisor, most / divisor ?: 1);
	}
	buffer_add_string(&output->text, output->as_json ? "]" : "");
}

/*
 * The middle of the bucket that has the value of that rank, or for the last rank the greatest. A
 * clear() may have come between the two updates of one hit, so the greatest can be too low.
 */
static uint64_t find_rank(const struct map *map, const char *value, uint64_t rank)
{
	uint64_t seen = count_in(value, 1), low;
	uint32_t bucket = 1;

	while (seen < rank)
		seen += count_in(value, ++bucket);
	low = bucket_start(map, bucket);
	if (rank == histogram_count(map, value))
		return MAX(word_at(value), low);
	return MIN(low + (bucket_start(map, bucket + 1) - 1 - low) / 2, MAX(word_at(value), low));
}

static void print_percentiles(struct query_output *output, const struct map *map, const char *value,
			      uint64_t divisor)
{
	static const struct named_constant shown[] = {
		{ "p50", 50 }, { "p90", 90 }, { "p99", 99 }, { "max", 100 }
	};
	const uint64_t count = histogram_count(map, value);

	buffer_printf(&output->text, output->as_json ? "{\"count\": %" PRIu64 : "count %" PRIu64,
		      count);
	for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
		buffer_printf(&output->text,
			      output->as_json ? ", \"%s\": %" PRIu64 : ", %s %" PRIu64,
			      shown[i].name,
			      find_rank(map, value, (count * shown[i].value + 99) / 100) / divisor);
	buffer_add_string(&output->text, output->as_json ? "}" : "");
}

void histogram_print(struct query_output *output, const struct map *map, const char *value,
		     uint64_t divisor)
{
	(map->aggregation == AGGREGATION_PERCENTILE ? print_percentiles
						    : print_buckets)(output, map, value, divisor);
}
