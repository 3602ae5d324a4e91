/* The call tree and the hot spots, as text or JSON. */
#include "report/tree.h"

#include "report/columns.h"
#include "report/report.h"
#include "util/json.h"
#include "util/text.h"

/* As in JProfiler, allocation hot spots with under 1/1000 of the bytes are not listed. */
#define SMALLEST_SHARE 1000
/* In text, a back trace stops at this depth, or at under 1/100 of its hot spot. */
#define BACK_TRACE_DEPTH 8
#define BACK_TRACE_SHARE 100
#define DURATION_COLUMNS 4 /* mean, p50, p99 and max */

static void add_heading(const struct view_request *request)
{
	struct buffer *out = &request->out->pending;

	if (request->measure == TN_MEASURE_TIME)
		buffer_printf(out, "%*s%*s%*s%*s%*s%*s%*s", WIDE, "total us", WIDE, "self us",
			      NARROW, "count", NARROW, "mean us", NARROW, "p50 us", NARROW,
			      "p99 us", NARROW, "max us");
	else
		buffer_printf(out, "%*s%*s%*s", WIDE, "total bytes", WIDE, "self bytes", NARROW,
			      "count");
	buffer_printf(out, "  %s\n", profile_level_name(request->level));
}

static uint64_t mean_of(const struct histogram *durations)
{
	return durations->count ? durations->sum / durations->count : 0;
}

static void add_amount(struct buffer *out, const struct tn_node *node, uint64_t amount)
{
	(node->measure == TN_MEASURE_TIME ? column_microseconds : column_number)(out, WIDE, amount);
}

/* A back trace has only the hot spot's self value and count. */
static void add_columns(struct buffer *out, const struct tn_node *node, bool is_back_trace)
{
	if (is_back_trace)
		buffer_fill(out, ' ', WIDE);
	else
		add_amount(out, node, node_value(node));
	add_amount(out, node, node_self(node));
	column_number(out, NARROW, tn_profile_count(node));
	if (node->measure != TN_MEASURE_TIME)
		return;
	if (!node->durations.count) {
		buffer_fill(out, ' ', (size_t)DURATION_COLUMNS * NARROW);
		return;
	}
	column_microseconds(out, NARROW, mean_of(&node->durations));
	column_microseconds(out, NARROW, tn_profile_percentile_ns(node, 50));
	column_microseconds(out, NARROW, tn_profile_percentile_ns(node, 99));
	column_microseconds(out, NARROW, node->durations.most);
}

void tree_add_name(struct buffer *out, const struct tn_node *node, bool is_back_trace)
{
	text_escape_string(out, tn_profile_descriptor(node));
	if (node->key.line)
		buffer_printf(out, is_back_trace ? "  (line %d)" : "  (from line %d)",
			      tn_profile_line(node));
	if (node->measure == TN_MEASURE_TIME && node->failed)
		buffer_printf(out, "  [%llu failed]", (unsigned long long)node->failed);
	if (node->measure == TN_MEASURE_TIME && node->cut)
		buffer_printf(out, "  [and %llu cut]", (unsigned long long)node->cut);
	buffer_add_char(out, '\n');
}

static void add_line(struct file_out *file, const struct tn_node *node, bool is_back_trace)
{
	struct buffer *out = &file->pending;

	add_columns(out, node, is_back_trace);
	buffer_fill(out, ' ',
		    2 * (size_t)(is_back_trace || !node->depth ? node->depth + 1 : node->depth));
	buffer_add_string(out, is_back_trace ? "<- " : "");
	tree_add_name(out, node, is_back_trace);
	file_out_flush_if_full(file);
}

static void add_lines(struct file_out *file, const struct tn_node *first)
{
	for (const struct tn_node *node = first; node; node = tn_profile_next(node)) {
		add_line(file, node, false);
		add_lines(file, tn_profile_children(node));
	}
}

/* Returns how many were cut short. */
static uint64_t add_back_traces(struct file_out *file, const struct tn_node *first,
				uint64_t smallest)
{
	uint64_t shortened = 0;

	for (const struct tn_node *node = first; node; node = tn_profile_next(node)) {
		if (node->depth > BACK_TRACE_DEPTH || node_self(node) < smallest) {
			shortened++;
			continue;
		}
		add_line(file, node, true);
		shortened += add_back_traces(file, tn_profile_children(node), smallest);
	}
	return shortened;
}

static void add_durations(struct json *json, const struct tn_node *node)
{
	const struct histogram *durations = &node->durations;
	static const char *const keys[] = { "mean_ns", "p50_ns", "p99_ns", "max_ns" };
	const uint64_t values[] = { mean_of(durations), tn_profile_percentile_ns(node, 50),
				    tn_profile_percentile_ns(node, 99), durations->most };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (durations->count)
			json_unsigned(json, keys[i], values[i]);
		else
			json_null(json, keys[i]);
	}
}

void tree_begin_node(struct json *json, const struct tn_node *node, bool is_back_trace)
{
	const bool is_time = node->measure == TN_MEASURE_TIME;

	json_open_object(json, NULL);
	json_string(json, "name", tn_profile_descriptor(node));
	json_unsigned(json, "count", tn_profile_count(node));
	json_unsigned(json, "value_ns", node->total.time);
	json_unsigned(json, "self_ns", node->self.time);
	if (!is_time) {
		json_unsigned(json, "value_bytes", node_value(node));
		json_unsigned(json, "self_bytes", node_self(node));
	}
	if (node->key.line)
		json_signed(json, "line", tn_profile_line(node));
	else
		json_null(json, "line");
	json_unsigned(json, "cut", node->cut);
	json_unsigned(json, "failed", node->failed);
	if (is_time && !is_back_trace)
		add_durations(json, node);
}

static void add_nodes(struct file_out *file, struct json *json, const char *key,
		      const struct tn_node *first, bool is_back_trace)
{
	json_open_array(json, key);
	for (const struct tn_node *node = first; node; node = tn_profile_next(node)) {
		tree_begin_node(json, node, is_back_trace);
		file_out_flush_if_full(file);
		add_nodes(file, json, "children", tn_profile_children(node), is_back_trace);
		json_close_object(json);
	}
	json_close_array(json);
}

static void note_if_empty(struct view_request *request, const struct tn_profile *profile)
{
	if (request->measure != TN_MEASURE_TIME && !tn_profile_roots(profile))
		vector_push(
			&request->notes,
			string_copy(
				"there are no allocations; mark them with TN_ALLOC, and record them with maximal="));
}

static void write_tree(struct view_request *request, struct tn_profile *profile)
{
	struct json json = { &request->out->pending };

	note_if_empty(request, profile);
	if (request->as_json) {
		add_nodes(request->out, &json, NULL, tn_profile_roots(profile), false);
		json_end_line(&json);
	} else {
		add_heading(request);
		add_lines(request->out, tn_profile_roots(profile));
	}
}

static void write_hot_spots_json(struct file_out *file, struct tn_profile *profile)
{
	struct json json = { &file->pending };

	json_open_array(&json, NULL);
	for (const struct tn_node *hot = tn_profile_hot_spots(profile); hot;
	     hot = tn_profile_next(hot)) {
		tree_begin_node(&json, hot, false);
		add_nodes(file, &json, "back_traces", tn_profile_back_traces(profile, hot), true);
		json_close_object(&json);
		file_out_flush_if_full(file);
	}
	json_close_array(&json);
	json_end_line(&json);
}

static void write_hot_spots(struct view_request *request, struct tn_profile *profile)
{
	const uint64_t smallest = request->measure == TN_MEASURE_TIME
					  ? 0
					  : node_value(&profile->root) / SMALLEST_SHARE;
	uint64_t hidden = 0, shortened = 0;

	note_if_empty(request, profile);
	if (request->as_json) {
		write_hot_spots_json(request->out, profile);
		return;
	}
	add_heading(request);
	for (const struct tn_node *hot = tn_profile_hot_spots(profile); hot;
	     hot = tn_profile_next(hot)) {
		hidden += node_self(hot) < smallest;
		if (hidden)
			continue;
		add_line(request->out, hot, false);
		shortened += add_back_traces(request->out, tn_profile_back_traces(profile, hot),
					     node_self(hot) / BACK_TRACE_SHARE);
	}
	notes_add(&request->notes, shortened,
		  "back traces cut short, at 8 callers or under 1% of their hot spot",
		  "--json has more");
	notes_add(&request->notes, hidden, "hot spots under 0.1% of the bytes",
		  "--json lists them too");
}

struct view *report_tree(struct view_request *request)
{
	return view_of_profile(request, true, write_tree);
}

struct view *report_hot_spots(struct view_request *request)
{
	return view_of_profile(request, true, write_hot_spots);
}
