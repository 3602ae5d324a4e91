/* `query -l`. */
#include "query/plan/files.h"
#include "query/plan/remarks.h"
#include "query/probes/table.h"
#include "query/run/query.h"
#include "trace/reader.h"
#include "util/json.h"
#include "util/text.h"

static int find_in_trace(struct plan *plan, const char *path, struct error *error)
{
	struct trace_reader *reader;
	struct record record;
	const int result = trace_reader_open(path, &reader, error);

	if (result)
		return result;
	while (trace_reader_next(reader, &record))
		continue;
	vector_for_each(site, &trace_reader_catalog(reader)->sites)
		plan_add_tracepoint(plan, *site, NULL);
	trace_reader_close(reader);
	return 0;
}

static int find_in_files(struct plan *plan, const struct query_options *options,
			 struct error *error)
{
	struct file_set known = { catalog_new(), options->descriptions, remark_warning };
	struct probed_files files = { plan, options, known.catalog, .is_for_listing = true };
	struct probe *probe = plan->script->probes.items;
	mapping_vector mappings = { 0 };
	mapped_vector objects = { 0 };
	int result = 0;

	probe->path = probe->path ? probe->path : options->scope.exe;
	if (options->scope.pid)
		result = file_set_scan(&known, process_live_thread(options->scope.pid), &mappings,
				       &objects, error);
	vector_for_each(mapped, &objects)
		probed_files_add_mapped(&files, mapped->object);
	if (!result)
		result = probed_files_add_named(&files, options->scope.pid, error);
	if (!result)
		result = probed_files_bind(&files, error);
	probed_files_free(&files);
	mappings_free(&mappings);
	vector_free(&objects);
	file_set_free(&known);
	catalog_free(known.catalog);
	return result;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

int query_list(struct script *script, const struct query_options *options, struct error *error)
{
	struct plan plan = { script };
	string_vector names = { 0 };
	struct buffer out = { 0 };
	int result = options->trace ? find_in_trace(&plan, options->trace, error)
				    : find_in_files(&plan, options, error);

	vector_for_each(site, &plan.sites) {
		if ((*site)->blocks.count || (*site)->span_name)
			vector_push(&names,
				    (*site)->blocks.count ? (*site)->name : (*site)->span_name);
	}
	if (!result && !names.count)
		result = error_set(error, -ENOENT,
				   "no probe matches %s; try a wider pattern, such as '*'",
				   script->source.text);
	vector_sort(&names, compare_names);
	vector_for_each(name, &names) {
		if (name > names.items && !compare_names(name, name - 1))
			continue;
		if (options->as_json)
			json_string(&(struct json){ &out }, NULL, *name);
		else
			text_escape_string(&out, *name);
		buffer_add_char(&out, '\n');
	}
	if (!result) {
		const int written = options->write(&out);

		result = written && written != -EPIPE ? EXIT_FAILURE : 0;
	}
	buffer_free(&out);
	vector_free(&names);
	plan_free(&plan);
	return result;
}

static bool starts_with_listed_type(const char *pattern)
{
	char *word = string_slice(pattern, strcspn(pattern, ":"));
	bool is_listed = false;

	for (const struct probe_type *const *type = probe_types; *type; type++)
		is_listed |= probe_type_has(*type, PROBE_IS_LISTED) &&
			     (strcmp(word, (*type)->name) == 0 ||
			      ((*type)->alias && strcmp(word, (*type)->alias) == 0));
	free(word);
	return is_listed;
}

char *query_listing_probe(const char *pattern)
{
	const bool has_colon = strchr(pattern, ':') != NULL;

	if (has_colon && starts_with_listed_type(pattern))
		return string_copy(pattern);
	return string_format("usdt:%s%s", pattern, !has_colon && strchr(pattern, '/') ? ":*" : "");
}
