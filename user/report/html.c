/*
 * The report as one self-contained page. The data is embedded as JSON, and the page's script puts
 * traced strings into the document only as text.
 */
#include "records/record_json.h"
#include "report/plots.h"
#include "report/report.h"

/* The page's histograms have this many bars to a power of two. */
#define BAR_BITS 2

#define EMBED(symbol, file)                                                  \
	__asm__(".pushsection .rodata\n.local " #symbol "\n" #symbol         \
		": .incbin \"user/report/" file "\"\n.byte 0\n.popsection"); \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(page_markup, "page.html");
EMBED(page_style, "page.css");
EMBED(page_script, "page.js");

struct page {
	struct view view;
	struct span_sink sink;
	struct tn_profile *profile;
	struct plots plots;
	uint64_t first_time;
	struct buffer data;
};

static void open_span(struct span_sink *sink, struct span *span)
{
	struct span_sink *tree = &container_of(sink, struct page, sink)->profile->sink;

	tree->opened(tree, span);
}

static void close_span(struct span_sink *sink, struct span *span)
{
	struct span_sink *tree = &container_of(sink, struct page, sink)->profile->sink;

	tree->closed(tree, span);
}

static void take_mark(struct span_sink *sink, const struct mark *mark)
{
	struct page *page = container_of(sink, struct page, sink);

	page->profile->sink.marked(&page->profile->sink, mark);
	plots_take(&page->plots, mark);
}

/* `<` is escaped, so that no traced text can end the script element that holds the data. */
static void flush_data(struct page *page)
{
	struct file_out *out = page->view.request->out;

	for (size_t i = 0; i < page->data.length; i++) {
		if (page->data.data[i] == '<')
			buffer_add_string(&out->pending, "\\u003c");
		else
			buffer_add_char(&out->pending, page->data.data[i]);
	}
	page->data.length = 0;
	file_out_flush_if_full(out);
}

static void add_traces(struct json *json, const source_vector *sources)
{
	json_open_array(json, "traces");
	vector_for_each(each, sources) {
		const struct trace_source *source = *each;
		const struct trace_facts *facts = source->facts;

		json_open_object(json, NULL);
		json_string(json, "path", source->path);
		json_string(json, "host", facts->session.host);
		json_string(json, "command",
			    facts->processes.count
				    ? source_command(source, facts->processes.items[0].pid)
				    : NULL);
		json_timestamp(json, "started", facts->session.start_time);
		json_string(json, "snapped", facts->session.snap_reason);
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_figures(struct json *json, const struct tn_node *node)
{
	json_unsigned(json, "name", node->key.descriptor->index);
	json_unsigned(json, "count", node->count);
	json_unsigned(json, "cut", node->cut);
	json_unsigned(json, "time", node->total.time);
	json_unsigned(json, "self", node->self.time);
	json_unsigned(json, "bytes", node->total.bytes);
	json_unsigned(json, "selfBytes", node->self.bytes);
	json_unsigned(json, "p50", tn_profile_percentile_ns(node, 50));
	json_unsigned(json, "p99", tn_profile_percentile_ns(node, 99));
	json_unsigned(json, "max", node->durations.most);
}

static uint64_t bar_start(uint64_t duration)
{
	const int shift = duration ? highest_bit(duration) - BAR_BITS : 0;

	return shift > 0 ? duration >> shift << shift : duration;
}

static void add_bars(struct json *json, const struct histogram *durations)
{
	json_open_array(json, "bars");
	for (size_t i = 0; i < durations->buckets.count;) {
		const uint64_t start = bar_start(histogram_bucket(durations, i).from);
		uint64_t count = 0;

		for (; i < durations->buckets.count &&
		       bar_start(histogram_bucket(durations, i).from) == start;
		     i++)
			count += histogram_bucket(durations, i).count;
		json_open_array(json, NULL);
		json_unsigned(json, NULL, start);
		json_unsigned(json, NULL, count);
		json_close_array(json);
	}
	json_close_array(json);
}

static void add_profile(struct page *page, struct json *json)
{
	json_open_array(json, "names");
	for (const struct descriptor *each = page->profile->descriptors; each;
	     each = each->hh.next) {
		json_string(json, NULL, each->name);
		flush_data(page);
	}
	json_close_array(json);
	json_open_array(json, "nodes");
	vector_for_each(node, &page->profile->nodes) {
		json_open_object(json, NULL);
		json_signed(json, "parent",
			    (*node)->depth > 1 ? (int64_t)(*node)->key.parent->index : -1);
		json_unsigned(json, "line", (*node)->key.line);
		add_figures(json, *node);
		json_close_object(json);
		flush_data(page);
	}
	json_close_array(json);
	json_open_array(json, "hotSpots");
	vector_for_each(hot, &page->profile->hot_spots) {
		struct histogram durations = hot_spot_durations(*hot);

		json_open_object(json, NULL);
		add_figures(json, *hot);
		add_bars(json, &durations);
		histogram_free(&durations);
		json_close_object(json);
		flush_data(page);
	}
	json_close_array(json);
}

static void add_data(struct page *page)
{
	struct view_request *request = page->view.request;
	struct json json = { &page->data };

	json_open_object(&json, NULL);
	add_traces(&json, request->sources);
	json_bool(&json, "showsBytes", request->measure == TN_MEASURE_ALLOCATIONS);
	add_profile(page, &json);
	plots_finish(&page->plots, &json, "counters", (int64_t)page->first_time, request);
	json_open_array(&json, "notes");
	vector_for_each(note, &request->notes)
		json_string(&json, NULL, *note);
	json_close_array(&json);
	json_close_object(&json);
	flush_data(page);
}

static void finish(struct view *view)
{
	struct page *page = container_of(view, struct page, view);
	struct buffer *out = &view->request->out->pending;

	view_arrange(view->request, page->profile);
	buffer_printf(out, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
		      page_markup, page_style);
	add_data(page);
	buffer_printf(out, "</script>\n<script>\n%s</script>\n", page_script);
	tn_profile_free(page->profile);
	buffer_free(&page->data);
	free(page);
}

struct view *report_html(struct view_request *request)
{
	struct page *page = memory_zeroed(1, sizeof(*page));

	page->view = (struct view){ &page->sink, request, finish };
	page->sink = (struct span_sink){ open_span, close_span, take_mark };
	page->profile = profile_new(request->level);
	page->first_time = sources_first_time(request->sources);
	return &page->view;
}
