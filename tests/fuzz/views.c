/* Pairing, and `why`, and every report and export, on a chunk's entries. */
#include "report/views.h"
#include "analysis/comparison.h"
#include "chunk.h"
#include "spans/pairing.h"
#include "trace/merge.h"
#include "why/why.h"

/* One view for each input, chosen by its size, as some take a while to set up. */
static void view_trace(const void *bytes, size_t size)
{
	static const struct view_type why = { "why", VIEW_REPORT, why_view };
	const size_t choice = size % (view_type_count + 2), mode = size / (view_type_count + 2);
	const struct view_type *type = choice < view_type_count ? &view_types[choice] : &why;
	struct comparison comparison = { .is_after = true };
	/* Nothing is written after a failure, so what is left pending can be checked. */
	struct file_out out = { .failure = -EBADF };
	struct view_request request = { &out,
					.level = mode % 3,
					.measure = mode / 3 % 2,
					.as_json = mode / 6 % 2,
					.slowest = 3,
					.comparison = &comparison };
	struct tn_reader *reader;
	struct pairing *pairing;
	struct view *view;

	if (tn_reader_open(file_descriptor_path(file_holding(bytes, size)).text, &reader))
		return;
	request.stacks = type->is_profile && type->command == VIEW_EXPORT ? mode / 2 % 3 : 0;
	request.sources = &reader->source_list;
	view = type->make(&request);
	pairing = pairing_new(view->sink);
	for (const struct tn_record *record;
	     (record = reader_next_of(reader, view->wants_kernel));) {
		tn_record_parameters(record, &(size_t){ 0 });
		pairing_take(pairing, record->source, record->record, CHOSEN);
	}
	pairing_finish(pairing, UINT64_MAX);
	view->finish(view);
	if (!type->is_binary && type->argument != ARGUMENT_PAGE)
		require_plain_text(&out.pending);
	buffer_free(&out.pending);
	string_vector_free(&request.notes);
	comparison_free(&comparison);
	tn_reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_chunk(data, size, view_trace);
	return 0;
}
