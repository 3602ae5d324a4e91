#include "symbolize/name_table.h"

#define MAX_NAME_LENGTH 1024
/* A JIT compiler adds ranges all the time, so the newest are searched without being sorted. */
#define MAX_UNSORTED 1024
#define MAX_OVERLAPPING 4096

void name_table_add(struct name_table *table, uint64_t start, uint32_t size, const char *name)
{
	vector_push(&table->ranges, (struct named_range){ start, size, table->names.length });
	buffer_add(&table->names, name, strnlen(name, MAX_NAME_LENGTH));
	buffer_add_char(&table->names, '\0');
	table->largest = size > table->largest ? size : table->largest;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct named_range *a = left, *b = right;

	return compare_numbers(a->start, b->start) ?: compare_numbers(a->name, b->name);
}

static const struct named_range *later_of(const struct named_range *best,
					  const struct named_range *range, uint64_t address)
{
	return address - range->start < range->size && (!best || range->name > best->name) ? range
											   : best;
}

const char *name_table_find(struct name_table *table, uint64_t address, uint64_t *offset)
{
	const struct named_range *ranges = table->ranges.items, *best = NULL;
	size_t low = 0;

	if (table->ranges.count - table->sorted_count > MAX_UNSORTED) {
		vector_sort(&table->ranges, compare_ranges);
		table->sorted_count = table->ranges.count;
	}
	for (size_t high = table->sorted_count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (ranges[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low;
	     i && low - i < MAX_OVERLAPPING && address - ranges[i - 1].start < table->largest; i--)
		best = later_of(best, &ranges[i - 1], address);
	for (size_t i = table->sorted_count; i < table->ranges.count; i++)
		best = later_of(best, &ranges[i], address);
	if (!best)
		return NULL;
	*offset = address - best->start;
	return table->names.data + best->name;
}

void name_table_free(struct name_table *table)
{
	vector_free(&table->ranges);
	buffer_free(&table->names);
	*table = (struct name_table){ 0 };
}
