/* `tracenote list`: the tracepoints of a file or a process. */
#include <unistd.h>

#include "cli/commands.h"
#include "elf/file.h"
#include "helper/helper.h"
#include "helper/untrusted.h"
#include "process/files.h"
#include "records/record_json.h"
#include "util/text.h"

static void warn(void *context, const char *text)
{
	(void)context;
	notice("warning: %s", text);
}

static int load_file(struct file_set *files, const char *path, struct error *error)
{
	const int fd = open_regular_file(path);
	const struct object *object;
	int result;

	if (fd == -ENOEXEC)
		return error_set(error, fd,
				 "%s is not a regular file; name an executable or a shared library",
				 path);
	if (untrusted_explain(fd, path, error))
		return fd;
	if (fd < 0)
		return error_set(error, fd,
				 "cannot open %s: %s; check the path, or use -p for a process",
				 path, strerror(-fd));
	result = file_set_load(files, fd, path, NULL, &object, error);
	close(fd);
	return result;
}

static int load_process(struct file_set *files, pid_t pid, struct error *error)
{
	mapping_vector mappings = { 0 };
	mapped_vector objects = { 0 };
	int result;

	helper_start();
	result = process_check(pid, error);
	if (!result)
		result = file_set_scan(files, process_live_thread(pid), &mappings, &objects, error);
	if (helper_call_timeouts())
		result = process_explain_wait(pid, error);
	mappings_free(&mappings);
	vector_free(&objects);
	return result;
}

static void add_site_json(struct json *json, const struct site *site)
{
	json_open_object(json, NULL);
	json_string(json, "template", site->text);
	json_open_array(json, "args");
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		json_open_object(json, NULL);
		json_string(json, "name", site->arguments[i].name);
		json_string(json, "type", kind_name(site->arguments[i].kind));
		json_close_object(json);
	}
	json_close_array(json);
	json_string(json, "file", site->file);
	if (site->file)
		json_unsigned(json, "line", site->line);
	else
		json_null(json, "line");
	json_string(json, "object", site->object->path);
	json_string(json, "container", site->container);
	json_string(json, "way", site->is_fast ? "lane" : "kernel");
	counter_add_json(json, site);
	json_close_object(json);
}

static void add_json(const struct tracepoint *tracepoint, struct buffer *out)
{
	struct json json = { out };

	json_open_object(&json, NULL);
	json_string(&json, "component", tracepoint->component);
	tracepoint_add_json(&json, tracepoint, tracepoint->type);
	if (tracepoint->hint)
		json_string(&json, "hint", tracepoint->hint);
	json_open_array(&json, "sites");
	vector_for_each(site, &tracepoint->sites)
		add_site_json(&json, *site);
	json_close_array(&json);
	json_close_object(&json);
	json_end_line(&json);
}

static void describe_site(const struct site *site, struct buffer *line)
{
	buffer_printf(line, "    \"%s\"", site->text);
	for (size_t i = 0; i < site->parsed.argument_count; i++)
		buffer_printf(line, "%s%s %s", i ? ", " : "  ", kind_name(site->arguments[i].kind),
			      site->arguments[i].name);
	if (site->file)
		buffer_printf(line, "  at %s:%u", site->file, site->line);
	else
		buffer_printf(line, "  in %s", site->object->path);
	buffer_add_string(line, site->is_fast ? "  (lane)" : "");
}

static void add_line(struct buffer *out, const char *line)
{
	text_escape_string(out, line);
	buffer_add_char(out, '\n');
}

/* Sites that read the same, such as the copies of an inlined one, are shown once. */
static void add_text(const struct tracepoint *tracepoint, struct buffer *out)
{
	struct buffer line = { 0 };
	char *previous = string_copy("");

	buffer_printf(&line, "%-32s id %-3u %-14s level %u", tracepoint->full_name, tracepoint->id,
		      type_name(tracepoint->type), tracepoint->level);
	vector_for_each(group, &tracepoint->groups)
		buffer_printf(&line, "%s%s", group == tracepoint->groups.items ? "  groups " : ",",
			      *group);
	if (tracepoint->hint)
		buffer_printf(&line, "  (%s)", tracepoint->hint);
	add_line(out, buffer_string(&line));
	vector_for_each(site, &tracepoint->sites) {
		line.length = 0;
		describe_site(*site, &line);
		if (strcmp(buffer_string(&line), previous) != 0)
			add_line(out, line.data);
		string_replace(&previous, string_copy(line.data));
	}
	free(previous);
	buffer_free(&line);
}

static int compare_tracepoints(const void *left, const void *right)
{
	const struct tracepoint *a = *(struct tracepoint *const *)left,
				*b = *(struct tracepoint *const *)right;

	return a->component != b->component ? strcmp(a->component, b->component)
					    : compare_numbers(a->id, b->id);
}

/* A pattern is a glob on the name, with or without its component, or a specification as for -X. */
static size_t add_matches(const struct catalog *catalog, const char *pattern, bool as_json,
			  struct buffer *out)
{
	VECTOR(const struct tracepoint *) matches = { 0 };
	selector_vector selectors = { 0 };
	struct error unused;
	const bool is_specification = !selectors_parse(&(struct syntax){ pattern, &unused },
						       piece_of(pattern), &selectors);
	size_t count;

	vector_for_each(each, &catalog->tracepoints) {
		if (!tracepoint_is_reserved(*each) &&
		    (text_matches(pattern, (*each)->full_name) ||
		     text_matches(pattern, (*each)->name) ||
		     (is_specification && selectors_match(&selectors, *each))))
			vector_push(&matches, *each);
	}
	vector_sort(&matches, compare_tracepoints);
	vector_for_each(match, &matches)
		(as_json ? add_json : add_text)(*match, out);
	count = matches.count;
	vector_free(&matches);
	vector_free(&selectors);
	return count;
}

static int show(const struct catalog *catalog, const char *subject, const char *pattern,
		bool as_json, struct error *error)
{
	struct buffer out = { 0 };

	if (add_matches(catalog, pattern ? pattern : "*", as_json, &out))
		return output_finish_with(&out);
	if (pattern && catalog->tracepoints.count)
		error_describe(
			error,
			"no tracepoint in %s matches %s; leave the pattern out to see them all",
			subject, pattern);
	else
		error_describe(
			error, "%s has no tracepoints; %s", subject,
			catalog_advise_on_no_sites(
				catalog,
				"list the library or the program that has them, or add TN_EVENT lines and build without -DTN_DISABLE"));
	return failure(error);
}

int command_list(const struct command_kind *kind, int count, char **arguments)
{
	struct descriptions descriptions = { 0 };
	struct file_set files = { .descriptions = &descriptions, .warn = warn };
	string_vector templates = { 0 };
	bool as_json = false;
	pid_t pid = 0;
	const struct flag flags[] = {
		{ "pid", 'p', FLAG_PID, &pid, "PID", "everything that this process has mapped" },
		{ "templates", 0, FLAG_STRINGS, &templates, "FILE",
		  "templates for plain USDT probes" },
		{ "json", 0, FLAG_SWITCH, &as_json, NULL, "a line of JSON for each tracepoint" },
	};
	const struct operands operands =
		arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	const size_t pattern_index = pid ? 0 : 1;
	struct error error;
	char *subject;
	int status;

	if (operands.count < pattern_index || operands.count > pattern_index + 1)
		return usage_error(kind, "give one file or -p PID, and at most one pattern");
	files.catalog = catalog_new();
	files.is_for_listing = !pid;
	subject = pid ? string_format("process %d", pid) : string_copy(operands.items[0]);
	if (descriptions_load(&descriptions, &templates, &error) ||
	    (pid ? load_process(&files, pid, &error) : load_file(&files, subject, &error)))
		status = failure(&error);
	else
		status = show(files.catalog, subject, operands.items[pattern_index], as_json,
			      &error);
	free(subject);
	file_set_free(&files);
	catalog_free(files.catalog);
	descriptions_free(&descriptions);
	vector_free(&templates);
	return status;
}
