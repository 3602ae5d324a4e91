#include "spans/naming.h"

#include "spans/annotations.h"

#define MAX_LABEL_PROBES 16

struct entry_name {
	UT_hash_handle hh;
	char text[];
};

/* For a tracepoint with no span's name, as tn_register makes, this ends at the dot. */
static void add_span_name(const struct tracepoint *tracepoint, struct buffer *out)
{
	buffer_add_string(out, tracepoint->component);
	buffer_add_char(out, '.');
	if (tracepoint->spans.count)
		buffer_add_string(out, tracepoint->spans.items[0]);
}

bool naming_has_entry(struct span_names *names, const struct tracepoint *exit)
{
	const struct entry_name *found;

	names->key.length = 0;
	add_span_name(exit, &names->key);
	HASH_FIND(hh, names->entries, names->key.data, names->key.length, found);
	return found && exit->spans.count <= 1;
}

static void add_entry(struct span_names *names, const struct tracepoint *entry)
{
	struct entry_name *name;

	if (entry->label_probe && names->labelled.count < MAX_LABEL_PROBES)
		vector_push(&names->labelled, entry);
	if (entry->spans.count > 1 || naming_has_entry(names, entry))
		return;
	name = memory_zeroed(1, sizeof(*name) + names->key.length);
	memcpy(name->text, names->key.data, names->key.length);
	HASH_ADD(hh, names->entries, text, names->key.length, name);
}

void naming_update(struct span_names *names, const struct catalog *catalog)
{
	while (names->known_tracepoints < catalog->tracepoints.count) {
		const struct tracepoint *tracepoint =
			catalog->tracepoints.items[names->known_tracepoints++];

		if (tracepoint->type == TYPE_ENTRY)
			add_entry(names, tracepoint);
	}
}

size_t naming_keep_label(const struct span_names *names, label_vector *labels,
			 const struct record *hit)
{
	const struct tracepoint *tracepoint = hit->site->tracepoint;
	size_t growth = 0;

	for (size_t i = 0; i < names->labelled.count; i++) {
		const struct tracepoint *entry = names->labelled.items[i];
		struct buffer *label;

		if (entry->component != tracepoint->component ||
		    strcmp(entry->label_probe, tracepoint->name) != 0)
			continue;
		while (labels->count <= i)
			vector_push(labels, (struct buffer){ 0 });
		label = &labels->items[i];
		growth -= label->capacity;
		label->length = 0;
		argument_add_text(hit, 0, label);
		growth += label->capacity;
	}
	return growth;
}

/* For `a,b,c` that is: a (b, c). */
static void add_label_arguments(const struct record *hit, const char *names, struct buffer *out)
{
	char *list = string_copy(names), *rest = list;
	const size_t start = out->length;
	size_t count = 0;

	for (const char *name; (name = strsep(&rest, ",")) && (!count || out->length > start);
	     count++) {
		buffer_add_string(out, !count ? "" : count == 1 ? " (" : ", ");
		argument_add_text(hit, argument_find(hit->site, name), out);
	}
	buffer_add_string(out, count > 1 ? ")" : "");
	free(list);
}

static void add_label(const struct span_names *names, const label_vector *labels, struct span *span,
		      const struct record *hit)
{
	const struct tracepoint *tracepoint = hit->site->tracepoint;

	if (tracepoint->label) {
		add_label_arguments(hit, tracepoint->label, &span->name);
		return;
	}
	for (size_t i = 0; i < names->labelled.count && i < labels->count; i++) {
		if (names->labelled.items[i] == tracepoint)
			buffer_add(&span->name, labels->items[i].data, labels->items[i].length);
	}
}

void naming_name_span(const struct span_names *names, const label_vector *labels, struct span *span,
		      const struct record *hit)
{
	static const char separator[] = ": ";
	const struct tracepoint *tracepoint = hit->site->tracepoint;

	span->name.length = 0;
	if (hit->site->is_named)
		argument_add_text(hit, 0, &span->name);
	if (!span->name.length) {
		add_span_name(tracepoint, &span->name);
		if (!tracepoint->spans.count)
			buffer_add_string(&span->name, tracepoint->name);
	}
	span->kind_length = span->name.length;
	if (tracepoint->label || tracepoint->label_probe) {
		buffer_add_string(&span->name, separator);
		add_label(names, labels, span, hit);
		if (span->name.length == span->kind_length + strlen(separator))
			span->name.length = span->kind_length;
	}
	buffer_string(&span->name);
}

void naming_free(struct span_names *names)
{
	hash_release_all(names->entries, free);
	vector_free(&names->labelled);
	buffer_free(&names->key);
}
