#include "spans/links.h"

#include "base/mix.h"

#define BUCKET_COUNT (2 * LINKS_REMEMBERED)
/* With one id used over and over, this bounds the search for the same process. */
#define MAX_STEPS 1024

struct remembered {
	uint64_t name; /* a hash, since each file has its own tracepoints */
	uint64_t id;
	uint64_t earlier; /* the serial of the one before it in its bucket */
	bool is_used;
	struct link_end end;
};

/* Serials count from 1, and an end stays until its place in the ring comes round again. */
struct end_table {
	uint64_t serial;
	uint64_t buckets[BUCKET_COUNT];
	struct remembered ring[LINKS_REMEMBERED];
};

struct links {
	link_function *matched;
	void *context;
	uint64_t outside; /* ends that came while no span was open */
	uint64_t unmatched;
	struct end_table outs;
	struct end_table waiting;
};

struct links *links_new(link_function *matched, void *context)
{
	struct links *links = memory_zeroed(1, sizeof(*links));

	links->matched = matched;
	links->context = context;
	return links;
}

static size_t bucket_of(const struct remembered *end)
{
	return mix_number(end->name, end->id) % BUCKET_COUNT;
}

static void remember(struct end_table *table, const struct remembered *end)
{
	struct remembered *place = &table->ring[++table->serial % LINKS_REMEMBERED];

	*place = *end;
	place->earlier = table->buckets[bucket_of(end)];
	table->buckets[bucket_of(end)] = table->serial;
}

/* The next end like `wanted`, newest first. `serial` starts as its bucket's. */
static struct remembered *next_like(struct end_table *table, const struct remembered *wanted,
				    uint64_t *serial, size_t *steps)
{
	while (*serial && table->serial - *serial < LINKS_REMEMBERED && (*steps)++ < MAX_STEPS) {
		struct remembered *end = &table->ring[*serial % LINKS_REMEMBERED];

		*serial = end->earlier;
		if (end->name == wanted->name && end->id == wanted->id)
			return end;
	}
	return NULL;
}

static void take_in(struct links *links, const struct remembered *in,
		    const struct tracepoint *tracepoint)
{
	uint64_t serial = links->outs.buckets[bucket_of(in)];
	const struct remembered *best = NULL;
	size_t steps = 0;

	for (const struct remembered *out; (out = next_like(&links->outs, in, &serial, &steps));) {
		const bool is_own = out->end.thread.source == in->end.thread.source &&
				    out->end.thread.pid == in->end.thread.pid;

		if (!best || is_own)
			best = out;
		if (is_own)
			break;
	}
	if (best) {
		links->matched(links->context, &best->end, &in->end, tracepoint);
	} else {
		links->unmatched++;
		remember(&links->waiting, in);
	}
}

static void take_out(struct links *links, const struct remembered *out,
		     const struct tracepoint *tracepoint)
{
	uint64_t serial = links->waiting.buckets[bucket_of(out)];
	size_t steps = 0;

	for (struct remembered *in;
	     (in = next_like(&links->waiting, out, &serial, &steps)) && !in->is_used;) {
		in->is_used = true;
		if (in->end.time >= out->end.start) {
			links->unmatched--;
			links->matched(links->context, &out->end, &in->end, tracepoint);
		}
	}
	remember(&links->outs, out);
}

bool links_take(struct links *links, const struct mark *mark,
		void (*own)(const struct span *span, struct link_end *end))
{
	const struct site *site = mark->record->site;
	struct record_values storage;
	const struct value *id;
	struct remembered end;

	if (!site || !site->tracepoint->link ||
	    (site->type != TYPE_LINK_OUT && site->type != TYPE_LINK_IN))
		return false;
	links->outside += !mark->span;
	if (!mark->span)
		return true;
	id = site->parsed.argument_count ? record_unpack(mark->record, &storage) : NULL;
	if (!id || id->status != VALUE_OK) {
		links->unmatched += site->type == TYPE_LINK_IN;
		return true;
	}
	end = (struct remembered){
		mix_string(mix_string(0, site->tracepoint->component), site->tracepoint->link),
		id->bits,
		.end = { mark->thread->key, .start = mark->span->start, .time = mark->time }
	};
	own(mark->span, &end.end);
	(site->type == TYPE_LINK_IN ? take_in : take_out)(links, &end, site->tracepoint);
	return true;
}

void links_finish(struct links *links, struct view_request *request)
{
	view_note(request, links->outside, "link ends outside any span",
		  "they are left out, so open a span around each");
	view_note(request, links->unmatched, "links in with no link out",
		  "it may be in another file, or from too long before");
	free(links);
}
