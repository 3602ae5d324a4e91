/* pprof's profile.proto, compressed: a sample for each node of the call tree. */
#include <zlib.h>

#include "export/export.h"
#include "export/protobuf.h"
#include "util/text.h"

#define BATCH_SIZE 65536
#define GZIP_HEADER 16 /* added to the window's bits, it asks zlib for gzip */
#define GZIP_WINDOW (MAX_WBITS + GZIP_HEADER)
#define GZIP_MEMORY_LEVEL 8

/* Field numbers, by message. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14
};
enum {
	TYPE_NAME = 1,
	TYPE_UNIT = 2
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2
};
enum {
	MAPPING_ID = 1,
	MAPPING_HAS_FUNCTIONS = 7
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4
};

struct pprof {
	struct file_out *out;
	struct buffer raw;
	struct buffer escaped;
	uint64_t string_count;
	z_stream gzip;
};

static void compress_raw(struct pprof *pprof, int flush)
{
	struct buffer *pending = &pprof->out->pending;

	if (flush == Z_NO_FLUSH && pprof->raw.length < BATCH_SIZE)
		return;
	pprof->gzip.next_in = (Bytef *)pprof->raw.data;
	pprof->gzip.avail_in = pprof->raw.length;
	do {
		pprof->gzip.next_out = (Bytef *)buffer_reserve(pending, BATCH_SIZE);
		pprof->gzip.avail_out = BATCH_SIZE;
		deflate(&pprof->gzip, flush);
		pending->length += BATCH_SIZE - pprof->gzip.avail_out;
		file_out_flush_if_full(pprof->out);
	} while (!pprof->gzip.avail_out);
	pprof->raw.length = 0;
}

/* Returns its index. pprof prints names as they are, so they are made safe for a terminal here. */
static uint64_t add_string(struct pprof *pprof, const char *text)
{
	pprof->escaped.length = 0;
	text_escape_string(&pprof->escaped, text);
	proto_string(&pprof->raw, PROFILE_STRING, buffer_string(&pprof->escaped));
	return pprof->string_count++;
}

static uint64_t add_sample_type(struct pprof *pprof, const char *name, const char *unit)
{
	const uint64_t name_index = add_string(pprof, name), unit_index = add_string(pprof, unit);
	const size_t start = proto_begin(&pprof->raw, PROFILE_SAMPLE_TYPE);

	proto_number(&pprof->raw, TYPE_NAME, name_index);
	proto_number(&pprof->raw, TYPE_UNIT, unit_index);
	wire_prefix_size(&pprof->raw, start);
	return name_index;
}

static void add_period(struct pprof *pprof, const source_vector *sources)
{
	uint64_t first = UINT64_MAX, last = 0;

	vector_for_each(source, sources) {
		const struct trace_facts *facts = (*source)->facts;

		if (facts->session.start_time && facts->session.start_time < first)
			first = facts->session.start_time;
		if (facts->summary.end_time > last)
			last = facts->summary.end_time;
	}
	if (first > last)
		return;
	proto_number(&pprof->raw, PROFILE_TIME, first);
	proto_number(&pprof->raw, PROFILE_DURATION, last - first);
}

static void add_heading(struct pprof *pprof, const struct view_request *request)
{
	static const char *const names[][2] = {
		[PROFILE_OF_SPANS] = { "spans", "time" },
		[PROFILE_OF_SAMPLES] = { "samples", "cpu" },
		[PROFILE_OF_WAITS] = { "waits", "delay" },
	};
	uint64_t time, bytes = 0;
	size_t mapping;

	add_string(pprof, "");
	add_sample_type(pprof, names[request->stacks][0], "count");
	time = add_sample_type(pprof, names[request->stacks][1], "nanoseconds");
	if (!request->stacks) {
		add_sample_type(pprof, "alloc_objects", "count");
		bytes = add_sample_type(pprof, "alloc_space", "bytes");
	}
	proto_number(&pprof->raw, PROFILE_DEFAULT_TYPE,
		     request->measure == TN_MEASURE_TIME ? time : bytes);
	add_period(pprof, request->sources);
	vector_for_each(note, &request->notes)
		proto_number(&pprof->raw, PROFILE_COMMENT, add_string(pprof, *note));
	/* This tells pprof that there is no binary to look for. */
	mapping = proto_begin(&pprof->raw, PROFILE_MAPPING);
	proto_number(&pprof->raw, MAPPING_ID, 1);
	proto_number(&pprof->raw, MAPPING_HAS_FUNCTIONS, 1);
	wire_prefix_size(&pprof->raw, mapping);
}

static void add_function(struct pprof *pprof, const struct descriptor *descriptor)
{
	const uint64_t name = add_string(pprof, descriptor->name);
	const uint64_t file = descriptor->file ? add_string(pprof, descriptor->file) : 0;
	const size_t start = proto_begin(&pprof->raw, PROFILE_FUNCTION);

	proto_number(&pprof->raw, FUNCTION_ID, descriptor->index + 1);
	proto_number(&pprof->raw, FUNCTION_NAME, name);
	proto_number(&pprof->raw, FUNCTION_FILE, file);
	wire_prefix_size(&pprof->raw, start);
}

static void add_location(struct buffer *raw, uint64_t id, const struct descriptor *descriptor,
			 uint64_t line)
{
	const size_t start = proto_begin(raw, PROFILE_LOCATION);
	size_t line_start;

	proto_number(raw, LOCATION_ID, id);
	proto_number(raw, LOCATION_MAPPING, 1);
	line_start = proto_begin(raw, LOCATION_LINE);
	proto_number(raw, LINE_FUNCTION, descriptor->index + 1);
	proto_number(raw, LINE_NUMBER, line);
	wire_prefix_size(raw, line_start);
	wire_prefix_size(raw, start);
}

/* Each node has two locations: its own, and the place in its parent that called it. */
static uint64_t own_location(const struct tn_node *node)
{
	return 2 * node->index + 1;
}

static void add_sample(struct buffer *raw, const struct tn_node *node, bool has_allocations)
{
	size_t start, list;

	add_location(raw, own_location(node), node->key.descriptor,
		     node->key.own_line ?: node->key.descriptor->line);
	if (node->depth > 1)
		add_location(raw, own_location(node) + 1, node->key.parent->key.descriptor,
			     node->key.line);
	start = proto_begin(raw, PROFILE_SAMPLE);
	list = proto_begin(raw, SAMPLE_LOCATIONS);
	wire_add_number(raw, own_location(node));
	for (const struct tn_node *callee = node; callee->depth > 1; callee = callee->key.parent)
		wire_add_number(raw, own_location(callee) + 1);
	wire_prefix_size(raw, list);
	list = proto_begin(raw, SAMPLE_VALUES);
	wire_add_number(raw, node->count);
	wire_add_number(raw, node->self.time);
	if (has_allocations) {
		wire_add_number(raw, node->self.allocations);
		wire_add_number(raw, node->self.bytes);
	}
	wire_prefix_size(raw, list);
	wire_prefix_size(raw, start);
}

static void write_profile(struct view_request *request, struct tn_profile *profile)
{
	struct pprof pprof = { request->out };

	if (deflateInit2(&pprof.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
			 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
		request->out->failure = -ENOMEM;
		return;
	}
	add_heading(&pprof, request);
	for (const struct descriptor *each = profile->descriptors; each; each = each->hh.next) {
		add_function(&pprof, each);
		compress_raw(&pprof, Z_NO_FLUSH);
	}
	vector_for_each(node, &profile->nodes) {
		add_sample(&pprof.raw, *node, !request->stacks);
		compress_raw(&pprof, Z_NO_FLUSH);
	}
	compress_raw(&pprof, Z_FINISH);
	deflateEnd(&pprof.gzip);
	buffer_free(&pprof.raw);
	buffer_free(&pprof.escaped);
}

struct view *export_pprof(struct view_request *request)
{
	return view_of_profile(request, true, write_profile);
}
