/* An ELF file, with its notes, operands and templates. */
#include "catalog/load.h"
#include "fuzz.h"

static void ignore(void *context, const char *text)
{
	(void)context;
	(void)text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct descriptions none;
	const struct load_request request = { file_holding(data, size), "input",
					      .descriptions = &none, .warn = ignore };
	struct catalog *catalog = catalog_new();
	struct object *object;
	struct error error;

	if (catalog_load(catalog, &request, &object, &error))
		require_plain_error(&error);
	catalog_free(catalog);
	return 0;
}
