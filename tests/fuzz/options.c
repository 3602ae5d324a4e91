/* Option strings, as a traced program can send them. One on each line. */
#include "options/options.h"
#include "fuzz.h"

static struct catalog *make_catalog(void)
{
	struct site_draft draft = { .component = string_copy("net"),
				    .name = string_copy("call__entry"),
				    .id = -1 };
	struct catalog *catalog = catalog_new();

	site_draft_set_template(&draft, string_copy(""));
	draft.tracepoint.type = TYPE_ENTRY;
	names_add_list(&draft.tracepoint.spans, "call");
	names_add_list(&draft.tracepoint.groups, "io");
	catalog_add_site(catalog, catalog_add_object(catalog, "object", -1), &draft);
	return catalog;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = string_slice((const char *)data, size), *rest = text;
	struct settings *settings = settings_new();
	struct catalog *catalog = make_catalog();
	struct option_effects effects = { 0 };
	struct error error;
	int result = 0;

	for (const char *line; !result && (line = strsep(&rest, "\n"));)
		result = settings_apply(
			settings, &(struct option_request){ line, FROM_APPLICATION, true, catalog },
			&effects, &error);
	if (result)
		require_plain_error(&error);
	settings_plan(settings, catalog->tracepoints.items[0]);
	settings_add_what(settings, &effects.warnings);
	require_plain_text(&effects.warnings);
	if (settings->output.path[0] || settings->exception_output.path[0])
		abort();
	buffer_free(&effects.warnings);
	settings_free(settings);
	catalog_free(catalog);
	free(text);
	return 0;
}
