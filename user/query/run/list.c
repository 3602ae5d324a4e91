/* `query -l`. */
#include "query/parse/parser.h"
#include "query/plan/files.h"
#include "query/plan/remarks.h"
#include "query/probes/table.h"
#include "query/run/query.h"
#include "trace/reader.h"
#include "util/json.h"
#include "util/text.h"

struct listing {
	struct plan plan;
	const struct query_options *options;
	string_vector texts; /* for each site */
};

/* With no `json`, as a line of text. */
static void add_argument(struct buffer *out, struct json *json, const char *type, const char *name,
			 const char *obstacle)
{
	const size_t length = text_ends_with(type, "]") ? strcspn(type, "[") : strlen(type);

	if (json) {
		json_open_object(json, NULL);
		json_string(json, "name", name);
		json_string(json, "type", type);
		json_string(json, "unreadable", obstacle);
		json_close_object(json);
		return;
	}
	buffer_add_string(out, "\n    ");
	text_escape(out, type, length);
	buffer_add_string(out, length && strchr("*&", type[length - 1]) ? "" : " ");
	text_escape_string(out, name);
	text_escape_string(out, type + length);
	if (obstacle)
		buffer_printf(out, " (%s)", obstacle);
}

static void add_arguments(struct buffer *out, struct json *json, const struct probe_site *site)
{
	for (size_t i = 0; site->site && i < site->site->parsed.argument_count; i++)
		add_argument(out, json, kind_name(site->site->arguments[i].kind),
			     site->site->arguments[i].name, NULL);
	for (size_t i = 0; site->parameters && i < site->parameters->count; i++) {
		const struct typed_parameter *parameter = &site->parameters->items[i];

		add_argument(out, json, parameter->spelling, parameter->name, parameter->obstacle);
	}
}

static char *describe(const struct query_options *options, const struct probe_site *site,
		      const char *name)
{
	const char *obstacle = site->parameters ? site->parameters->obstacle : NULL;
	struct buffer out = { 0 };
	struct json json = { &out };

	if (options->as_json && options->is_verbose) {
		json_open_object(&json, NULL);
		json_string(&json, "probe", name);
		json_string(&json, "unknown", obstacle);
		json_open_array(&json, "args");
		add_arguments(&out, &json, site);
		json_close_array(&json);
		json_close_object(&json);
	} else if (options->as_json) {
		json_string(&json, NULL, name);
	} else {
		text_escape_string(&out, name);
		if (options->is_verbose)
			add_arguments(&out, NULL, site);
		if (obstacle)
			buffer_add_string(&out, "\n    (no DWARF)");
	}
	buffer_add_char(&out, '\n');
	return buffer_string(&out);
}

/* While the sites' catalog is still there. */
static void describe_sites(struct listing *listing)
{
	vector_for_each(site, &listing->plan.sites) {
		if ((*site)->blocks.count || (*site)->span_name)
			vector_push(&listing->texts,
				    describe(listing->options, *site,
					     (*site)->blocks.count ? (*site)->name
								   : (*site)->span_name));
	}
}

static int find_in_trace(struct listing *listing, struct error *error)
{
	struct trace_reader *reader;
	struct record record;
	const int result = trace_reader_open(listing->options->trace, &reader, error);

	if (result)
		return result;
	while (trace_reader_next(reader, &record))
		continue;
	vector_for_each(site, &trace_reader_catalog(reader)->sites)
		plan_add_tracepoint(&listing->plan, *site, NULL);
	describe_sites(listing);
	trace_reader_close(reader);
	return 0;
}

static int find_in_kernel(struct listing *listing, struct error *error)
{
	const int result = plan_bind_probes(&listing->plan, error);

	describe_sites(listing);
	return result;
}

static void on_opened(void *files, int fd, const char *path, const char *root)
{
	(void)root;
	probed_files_add_opened(files, fd, path);
}

static int find_in_files(struct listing *listing, struct error *error)
{
	const struct query_options *options = listing->options;
	struct plan *plan = &listing->plan;
	struct file_set known = { catalog_new(), options->descriptions, remark_warning };
	struct probed_files files = { plan, options, known.catalog, .is_for_listing = true };
	struct probe *probe = plan->script->probes.items;
	mapping_vector mappings = { 0 };
	mapped_vector objects = { 0 };
	int result = 0;

	known.opened = on_opened;
	known.context = &files;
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
	describe_sites(listing);
	probed_files_free(&files);
	mappings_free(&mappings);
	vector_free(&objects);
	file_set_free(&known);
	catalog_free(known.catalog);
	return result;
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

int query_list(struct script *script, const struct query_options *options, struct error *error)
{
	struct listing listing = { { script, true, options->is_verbose }, options };
	const string_vector *texts = &listing.texts;
	struct buffer out = { 0 };
	const struct probe *probe = script->probes.items;
	int result = probe_type_has(probe->type, PROBE_IN_KERNEL) ? find_in_kernel(&listing, error)
		     : options->trace                             ? find_in_trace(&listing, error)
								  : find_in_files(&listing, error);

	if (!result && !texts->count && probe->absence) {
		*error = *probe->absence;
		result = -ENOENT;
	}
	if (!result && !texts->count)
		result = error_set(error, -ENOENT,
				   "no probe matches %s; try a wider pattern, such as '*'",
				   script->source.text);
	vector_sort(&listing.texts, compare_texts);
	vector_for_each(text, texts) {
		if (text == texts->items || compare_texts(text, text - 1))
			buffer_add_string(&out, *text);
	}
	if (!result) {
		const int written = options->write(&out);

		result = written && written != -EPIPE ? EXIT_FAILURE : 0;
	}
	buffer_free(&out);
	string_vector_free(&listing.texts);
	plan_free(&listing.plan);
	return result;
}

static bool starts_with_listed_type(const char *pattern)
{
	char *word = string_slice(pattern, strcspn(pattern, ":"));
	bool is_listed = false;

	for (const struct probe_type *const *type = probe_types; *type; type++)
		is_listed |= probe_type_has(*type, PROBE_IS_LISTED) &&
			     (strcmp(word, (*type)->name) == 0 ||
			      words_contain((*type)->aliases ?: " ", word));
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
