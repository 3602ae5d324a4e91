/* What spans are called. */
#include "spans/annotations.h"
#include "spans/paired.h"

#define MAX_LABEL_PROBES 16

struct opened_name {
	UT_hash_handle hh;
	char text[];
};

/* Registered entries and exits have no span's name, and pair with the others of their component. */
static void add_span_name(const struct tracepoint *tracepoint, struct buffer *out)
{
	buffer_add_string(out, tracepoint->component);
	buffer_add_char(out, '.');
	if (tracepoint->spans.count)
		buffer_add_string(out, tracepoint->spans.items[0]);
}

bool naming_has_entry(struct source_state *state, const struct tracepoint *exit)
{
	const struct opened_name *found;

	state->key.length = 0;
	add_span_name(exit, &state->key);
	HASH_FIND(hh, state->opened, state->key.data, state->key.length, found);
	return found && exit->spans.count <= 1;
}

static void note_entry(struct source_state *state, const struct tracepoint *entry)
{
	struct opened_name *name;

	if (entry->label_probe && state->labelled.count < MAX_LABEL_PROBES)
		vector_push(&state->labelled, entry);
	if (entry->spans.count > 1 || naming_has_entry(state, entry))
		return;
	name = memory_zeroed(1, sizeof(*name) + state->key.length);
	memcpy(name->text, state->key.data, state->key.length);
	HASH_ADD(hh, state->opened, text, state->key.length, name);
}

void naming_catch_up(struct source_state *state, const struct catalog *catalog)
{
	while (state->known_tracepoints < catalog->tracepoints.count) {
		const struct tracepoint *tracepoint =
			catalog->tracepoints.items[state->known_tracepoints++];

		if (tracepoint->type == TYPE_ENTRY)
			note_entry(state, tracepoint);
	}
}

size_t naming_note_label(const struct source_state *state, struct span_thread *thread,
			 const struct record *record)
{
	const struct tracepoint *tracepoint = record->site->tracepoint;
	size_t growth = 0;

	for (size_t i = 0; i < state->labelled.count; i++) {
		const struct tracepoint *entry = state->labelled.items[i];
		struct buffer *label;

		if (entry->component != tracepoint->component ||
		    strcmp(entry->label_probe, tracepoint->name) != 0)
			continue;
		while (thread->labels.count <= i)
			vector_push(&thread->labels, (struct buffer){ 0 });
		label = &thread->labels.items[i];
		growth -= label->capacity;
		label->length = 0;
		argument_add_text(record, 0, label);
		growth += label->capacity;
	}
	return growth;
}

static void add_label(const struct source_state *state, struct span *span,
		      const struct record *record)
{
	const struct tracepoint *tracepoint = record->site->tracepoint;

	if (tracepoint->label) {
		argument_add_text(record, argument_find(record->site, tracepoint->label),
				  &span->name);
		return;
	}
	for (size_t i = 0; i < state->labelled.count && i < span->thread->labels.count; i++) {
		if (state->labelled.items[i] == tracepoint)
			buffer_add(&span->name, span->thread->labels.items[i].data,
				   span->thread->labels.items[i].length);
	}
}

void naming_name_span(const struct source_state *state, struct span *span,
		      const struct record *record)
{
	static const char separator[] = ": ";
	const struct tracepoint *tracepoint = record->site->tracepoint;

	span->name.length = 0;
	if (record->site->is_named)
		argument_add_text(record, 0, &span->name);
	if (!span->name.length) {
		add_span_name(tracepoint, &span->name);
		if (!tracepoint->spans.count)
			buffer_add_string(&span->name, tracepoint->name);
	}
	span->kind_length = span->name.length;
	if (tracepoint->label || tracepoint->label_probe) {
		buffer_add_string(&span->name, separator);
		add_label(state, span, record);
		if (span->name.length == span->kind_length + strlen(separator))
			span->name.length = span->kind_length;
	}
	buffer_string(&span->name);
}

void naming_free(struct source_state *state)
{
	hash_release_all(state->opened, free);
	vector_free(&state->labelled);
	buffer_free(&state->key);
}
