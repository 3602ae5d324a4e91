#include "query/engine/output_map.h"

#include <inttypes.h>
#include <sys/param.h>

#include "util/hash.h"

#define BAR_WIDTH 52
#define LABEL_WIDTH 16

struct row {
	const struct map *map;
	const char *key;
	const char *value;
	uint64_t number; /* what it is sorted by, and for most aggregations shown as */
};

static bool is_signed(const struct map *map)
{
	if (map_is_histogram(map))
		return false;
	return map_counts_updates(map) ? type_orders_signed(map->value) : map->value->is_signed;
}

static uint64_t divide(const struct map *map, uint64_t number, uint64_t divisor)
{
	if (divisor <= 1 || divisor > INT64_MAX)
		return number;
	return is_signed(map) ? (uint64_t)((int64_t)number / (int64_t)divisor) : number / divisor;
}

/* An unsigned number that sorts as the float does. */
static uint64_t float_rank(uint64_t bits)
{
	return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static uint64_t summarise(const struct map *map, const char *value)
{
	uint64_t total = 0;

	if (map_keeps_extreme(map))
		return word_at(value + WORD) ? word_at(value) ^ map_extreme_mask(map) : 0;
	if (map_counts_updates(map))
		return divide(map, word_at(value), word_at(value + WORD));
	if (map->value->form == FORM_FLOAT)
		return float_rank(word_at(value));
	if (!map_is_histogram(map))
		return type_is_number(map->value) ? word_at(value) : 0;
	for (uint32_t at = 0; at < map_value_size(map); at += WORD)
		total += word_at(value + at);
	return total;
}

static int compare_words(uint64_t a, uint64_t b, bool has_sign)
{
	return has_sign ? compare_numbers((int64_t)a, (int64_t)b) : compare_numbers(a, b);
}

static int compare_keys(const struct type *type, const char *a, const char *b)
{
	int order = 0;

	if (type->form == FORM_FLOAT)
		return compare_numbers(float_rank(word_at(a)), float_rank(word_at(b)));
	if (type_is_number(type) || type->form == FORM_TIME)
		return compare_words(word_at(a), word_at(b), type_orders_signed(type));
	if (type->form != FORM_TUPLE)
		return memcmp(a, b, type->size);
	for (const struct field *field = type->fields; !order && field < type->fields + type->count;
	     field++)
		order = compare_keys(field->type, a + field->offset, b + field->offset);
	return order;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return a->number != b->number ? compare_words(a->number, b->number, is_signed(a->map))
				      : compare_keys(a->map->key, a->key, b->key);
}

static void add_key(struct query_output *output, struct buffer *out, const struct type *type,
		    const char *key)
{
	const uint32_t count = type->form == FORM_TUPLE ? type->count : 1;

	for (uint32_t i = 0; i < count; i++) {
		struct field field =
			type->form == FORM_TUPLE ? type->fields[i] : (struct field){ .type = type };

		buffer_add_string(out, !i ? "" : output->as_json ? "," : ", ");
		if (field.type->form == FORM_INTEGER && type_orders_signed(field.type))
			field.type = &type_int64;
		if (field.type->form == FORM_POINTER)
			buffer_printf(out, "0x%" PRIx64, word_at(key + field.offset));
		else
			output_add_value(output, out, field.type, key + field.offset,
					 output->as_json ? STYLE_RAW : STYLE_ESCAPED);
	}
}

static void add_bound(struct buffer *out, const struct map *map, int64_t number)
{
	const bool is_top = map->aggregation == AGGREGATION_HIST && number < 0;
	const char *units = map->aggregation == AGGREGATION_HIST ? "KMGTPE" : "KM";
	size_t used = 0;

	for (; number && number % 1024 == 0 && units[used]; used++)
		number /= 1024;
	buffer_printf(out, "%" PRId64 "%.*s", is_top ? -number : number, used > 0,
		      units + used - (used > 0));
}

/* The lowest value of a bucket after the first. */
static int64_t bucket_start(const struct map *map, uint32_t bucket)
{
	if (map->aggregation == AGGREGATION_HIST)
		return bucket == 1 ? 0 : (int64_t)(UINT64_C(1) << (bucket - 2));
	return map->low + (bucket - 1) * map->step;
}

static void add_bucket(struct query_output *output, const struct map *map, uint32_t bucket,
		       uint64_t count, uint64_t most)
{
	const bool is_last = bucket == map_value_size(map) / WORD - 1;
	const bool is_power = map->aggregation == AGGREGATION_HIST;
	const int64_t low = bucket ? bucket_start(map, bucket) : 0;
	const int64_t end = is_last ? 0 : bucket_start(map, bucket + 1);
	struct buffer *out = &output->text;
	const size_t start = out->length, bar = (size_t)((double)count * BAR_WIDTH / (double)most);

	if (output->as_json) {
		buffer_add_char(out, '{');
		if (bucket)
			buffer_printf(
				out, is_power ? "\"min\": %" PRIu64 ", " : "\"min\": %" PRId64 ", ",
				low);
		if (!is_last)
			buffer_printf(out, "\"max\": %" PRId64 ", ", (int64_t)((uint64_t)end - 1));
		buffer_printf(out, "\"count\": %" PRIu64 "}", count);
		return;
	}
	buffer_add_string(out, bucket ? "[" : "(...");
	if (bucket)
		add_bound(out, map, low);
	if (is_power && (bucket == 1 || bucket == 2)) {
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

static void add_histogram(struct query_output *output, const struct row *row, uint64_t divisor)
{
	uint32_t first = UINT32_MAX, last = 0;
	uint64_t most = 0;

	for (uint32_t i = 0; i < map_value_size(row->map) / WORD; i++) {
		const uint64_t count = word_at(row->value + (size_t)i * WORD);

		first = count && i < first ? i : first;
		last = count ? i : last;
		most = count > most ? count : most;
	}
	most = divide(row->map, most, divisor);
	buffer_add_char(&output->text, output->as_json ? '[' : '\n');
	for (uint32_t i = first; i <= last; i++) {
		buffer_add_string(&output->text, output->as_json && i > first ? ", " : "");
		add_bucket(output, row->map, i,
			   divide(row->map, word_at(row->value + (size_t)i * WORD), divisor),
			   most ? most : 1);
	}
	buffer_add_string(&output->text, output->as_json ? "]" : "");
}

static void add_figure(struct query_output *output, const struct map *map, const char *before,
		       uint64_t number)
{
	buffer_printf(&output->text, is_signed(map) ? "%s%" PRId64 : "%s%" PRIu64, before, number);
}

static void add_row(struct query_output *output, const struct row *row, uint64_t divisor)
{
	const struct map *map = row->map;
	const bool as_json = output->as_json;

	if (map_is_histogram(map)) {
		add_histogram(output, row, divisor);
	} else if (map->aggregation == AGGREGATION_STATS) {
		add_figure(output, map, as_json ? "{\"count\": " : "count ",
			   word_at(row->value + WORD));
		add_figure(output, map, as_json ? ", \"average\": " : ", average ",
			   divide(map, row->number, divisor));
		add_figure(output, map, as_json ? ", \"total\": " : ", total ",
			   word_at(row->value));
		buffer_add_string(&output->text, as_json ? "}" : "");
	} else if (type_is_number(map->value)) {
		add_figure(output, map, "", divide(map, row->number, divisor));
	} else if (as_json) {
		output_add_json(output, map->value, row->value);
	} else {
		output_add_value(output, &output->text, map->value, row->value, STYLE_ESCAPED);
	}
}

static void add_json_rows(struct query_output *output, const struct row *rows, size_t count,
			  uint64_t divisor)
{
	const struct map *map = rows->map;
	const bool has_key = map->key->form != FORM_NONE;
	struct buffer key = { 0 };

	output_start_json(output, map_is_histogram(map)    ? "hist"
				  : map_keeps_average(map) ? "stats"
							   : "map");
	buffer_printf(&output->text, "{\"%s\": %s", map->name, has_key ? "{" : "");
	for (size_t i = 0; i < count; i++, key.length = 0) {
		if (has_key) {
			add_key(output, &key, map->key, rows[i].key);
			buffer_add_string(&output->text, i ? ", " : "");
			output_add_quoted(output, &key);
			buffer_add_string(&output->text, ": ");
		}
		add_row(output, &rows[i], divisor);
	}
	buffer_add_string(&output->text, has_key ? "}}}\n" : "}}\n");
	buffer_free(&key);
}

static void add_text_rows(struct query_output *output, const struct map *map,
			  const struct row *rows, size_t count, uint64_t divisor)
{
	for (size_t i = 0; i < count; i++) {
		buffer_printf(&output->text, "%s%s", i ? "\n" : "", map->name);
		if (map->key->form != FORM_NONE) {
			buffer_add_char(&output->text, '[');
			add_key(output, &output->text, map->key, rows[i].key);
			buffer_add_char(&output->text, ']');
		}
		buffer_add_string(&output->text, ": ");
		add_row(output, &rows[i], divisor);
	}
	buffer_add_string(&output->text, map_keeps_average(map) ? "\n\n" : "\n");
}

/* Whether it is formatted only when it is printed, so that different values may look the same. */
static bool is_formatted_late(const struct type *type)
{
	bool is_late = type->form == FORM_TEXT || type->form == FORM_TIME ||
		       type->form == FORM_SYMBOL || type->form == FORM_STACK;

	for (uint32_t i = 0; type->form == FORM_TUPLE && i < type->count; i++)
		is_late |= is_formatted_late(type->fields[i].type);
	return is_late;
}

static void combine_values(const struct map *map, char *total, const char *value)
{
	for (uint32_t at = 0; at < map_value_size(map); at += WORD) {
		const uint64_t old = word_at(total + at), added = word_at(value + at);
		const uint64_t word = map_keeps_extreme(map) && !at ? MAX(old, added) : old + added;

		memcpy(total + at, &word, WORD);
	}
}

struct shown_key {
	size_t offset; /* of its entry */
	UT_hash_handle hh;
	char text[];
};

/* Makes one entry of those whose keys look the same. */
static struct buffer merge_entries(struct query_output *output, const struct map *map,
				   const struct buffer *entries)
{
	const size_t key_size = map_key_size(map), size = key_size + map_value_size(map);
	struct buffer merged = { 0 }, text = { 0 };
	struct shown_key *keys = NULL, *key;
	bool has_repeats = false;

	for (size_t at = 0; at < entries->length; at += size, text.length = 0) {
		add_key(output, &text, map->key, entries->data + at);
		HASH_FIND(hh, keys, buffer_string(&text), text.length, key);
		if (key && map->is_overwritten) {
			has_repeats = true;
			buffer_add(&merged, entries->data + at, size);
			continue;
		}
		if (key) {
			combine_values(map, merged.data + key->offset + key_size,
				       entries->data + at + key_size);
			continue;
		}
		key = memory_zeroed(1, sizeof(*key) + text.length);
		key->offset = merged.length;
		memcpy(key->text, buffer_string(&text), text.length);
		HASH_ADD(hh, keys, text, text.length, key);
		buffer_add(&merged, entries->data + at, size);
	}
	if (has_repeats && output->as_json)
		notice("warning: %s has keys that print alike, and assigned values cannot be combined, so its JSON repeats a key; add probe or pid to the key, or use an aggregation",
		       map->name);
	hash_release_all(keys, free);
	buffer_free(&text);
	return merged;
}

void output_map(struct query_output *output, const struct map *map, const struct buffer *entries,
		uint64_t top, uint64_t divisor)
{
	static const char zeros[WORD];
	VECTOR(struct row) rows = { 0 };
	struct buffer merged = { 0 };
	size_t skipped;

	if (entries->length && is_formatted_late(map->key)) {
		merged = merge_entries(output, map, entries);
		entries = &merged;
	}

	for (size_t at = 0; at < entries->length; at += map_key_size(map) + map_value_size(map)) {
		const char *key = entries->data + at, *value = key + map_key_size(map);

		vector_push(&rows, (struct row){ map, key, value, summarise(map, value) });
	}
	/* bpftrace shows a lone count even when nothing has been counted. */
	if (!rows.count && map->is_fixed && map->aggregation == AGGREGATION_COUNT &&
	    map->key->form == FORM_NONE)
		vector_push(&rows, (struct row){ map, zeros, zeros });
	vector_sort(&rows, compare_rows);
	skipped = top && top < rows.count ? rows.count - top : 0;
	if (!output->as_json)
		add_text_rows(output, map, rows.count ? rows.items + skipped : NULL,
			      rows.count - skipped, divisor);
	else if (rows.count)
		add_json_rows(output, rows.items + skipped, rows.count - skipped, divisor);
	vector_free(&rows);
	buffer_free(&merged);
}
