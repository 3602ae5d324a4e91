/* Scripts: parsed, checked and lowered for one span's two sites, and then interpreted. */
#include "fuzz.h"
#include "query/builtins/table.h"
#include "query/engine/interpret.h"
#include "query/engine/local_store.h"
#include "query/engine/schedule.h"
#include "query/parse/parse.h"
#include "query/probes/table.h"

static int discard(struct buffer *text)
{
	text->length = 0;
	return 0;
}

static const struct probe_site *add_site(struct plan *plan, struct catalog *catalog,
					 const char *name, enum tracepoint_type type)
{
	struct site_draft draft = { .site.type = type,
				    .tracepoint.type = type,
				    .component = string_copy("shop"),
				    .name = string_copy(name),
				    .id = -1 };

	vector_push(&draft.tracepoint.spans, string_copy("order"));
	site_draft_set_template(&draft, string_copy("%d %s %g"));
	for (size_t i = 0; i < draft.site.parsed.argument_count; i++)
		draft.site.arguments[i] = (struct argument){ string_format("arg%zu", i),
							     draft.site.parsed.kinds[i], i };
	return plan_add_tracepoint(
		plan, catalog_add_site(catalog, catalog_add_object(catalog, "shop", -1), &draft),
		NULL);
}

static void hit(struct engine *engine, const struct probe_site *site)
{
	memset(engine->frame, 0, sizeof(engine->frame));
	if (site)
		engine_interpret(engine, site, &(struct hit){ 0 });
}

static void run(struct script *script)
{
	static struct engine engine;
	static const struct query_options options = { .write = discard };
	struct catalog *catalog = catalog_new();
	const struct probe_site *entry, *exit;
	struct error error;

	engine_init(&engine, script, &options, local_store_new(script));
	engine.output.catalog = catalog;
	plan_bind_probes(&engine.plan, &error);
	entry = add_site(&engine.plan, catalog, "order", TYPE_ENTRY);
	exit = add_site(&engine.plan, catalog, "done", TYPE_EXIT);
	if (plan_compile(&engine.plan, &error)) {
		require_plain_error(&error);
	} else {
		engine_begin(&engine, 0);
		hit(&engine, entry);
		hit(&engine, exit);
		engine_end(&engine, 0);
	}
	engine_free(&engine);
	catalog_free(catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = string_slice((const char *)data, size);
	struct script script = { { "fuzz", text },           .builtin_groups = builtin_groups,
				 .probe_types = probe_types, .str_size = 64,
				 .string_length = 64,        .map_keys = 16,
				 .is_replay = true };

	if (script_parse(&script))
		run(&script);
	else
		require_plain_error(&script.source.error);
	script_free(&script);
	free(text);
	return 0;
}
