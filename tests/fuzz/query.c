/* Scripts: parsed, checked and lowered for one site, and then interpreted. */
#include "fuzz.h"
#include "query/engine.h"

static int discard(struct buffer *text)
{
	text->length = 0;
	return 0;
}

static void run(struct script *script)
{
	static struct engine engine;
	static const struct query_options options = { .write = discard };
	struct site_draft draft = { .component = string_copy("shop"),
				    .name = string_copy("order"),
				    .id = -1 };
	struct catalog *catalog = catalog_new();
	const struct probe_site *site;
	struct error error;

	site_draft_set_template(&draft, string_copy("%d %s %g"));
	for (size_t i = 0; i < draft.site.parsed.argument_count; i++)
		draft.site.arguments[i] = (struct argument){ string_format("arg%zu", i),
							     draft.site.parsed.kinds[i], i };
	engine_init(&engine, script, &options);
	engine.store = local_store_new(script->map_keys);
	engine.output.catalog = catalog;
	plan_add_timers(&engine.plan);
	site = plan_add_usdt(
		&engine.plan,
		catalog_add_site(catalog, catalog_add_object(catalog, "shop", -1), &draft), NULL);
	if (plan_compile(&engine.plan, &error)) {
		require_plain_error(&error);
	} else {
		engine_begin(&engine, 0);
		if (site)
			engine_interpret(&engine, site, &(struct hit){ 0 });
		engine_end(&engine, 0);
	}
	local_store_free(engine.store);
	engine_free(&engine);
	catalog_free(catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = string_slice((const char *)data, size);
	struct script script = { { "fuzz", text },
				 .str_size = 64,
				 .string_length = 64,
				 .map_keys = 16,
				 .is_replay = true };

	if (script_parse(&script))
		run(&script);
	else
		require_plain_error(&script.source.error);
	script_free(&script);
	free(text);
	return 0;
}
