/* `report` and `export`, which differ only in the view that they choose. */
#include "report/report.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/traces.h"
#include "export/export.h"
#include "util/number.h"

/* Returns false for a name that is no level. */
static bool choose_profile(struct view_request *request, const char *level, bool shows_bytes)
{
	static const char *const levels[] = {
		[TN_BY_SPAN] = "span", [TN_BY_FILE] = "file", [TN_BY_COMPONENT] = "component"
	};

	request->measure = shows_bytes ? TN_MEASURE_ALLOCATIONS : TN_MEASURE_TIME;
	for (size_t i = 0; level && i < ARRAY_SIZE(levels); i++) {
		if (strcasecmp(level, levels[i]) == 0) {
			request->level = i;
			return true;
		}
	}
	return !level;
}

static int fail_level(const struct command_kind *kind, const char *level)
{
	return usage_error(kind, "--by takes span, file or component, not %s", level);
}

int command_report(const struct command_kind *kind, int count, char **arguments)
{
	const char *slowest = NULL, *level = NULL, *page = NULL;
	bool tree = false, hot = false, shows_bytes = false;
	struct view_request request = { 0 };
	struct traces traces = { 0 };
	const struct flag flags[] = {
		{ "tree", 0, FLAG_SWITCH, &tree, NULL, "the call tree, which is the default" },
		{ "hot", 0, FLAG_SWITCH, &hot, NULL, "hot spots, each with its back traces" },
		{ "slowest", 0, FLAG_STRING, &slowest, "N",
		  "the N slowest single spans, with their arguments and tags" },
		{ "html", 0, FLAG_STRING, &page, "OUT",
		  "write a page with a flame graph, hot spots, histograms and counters" },
		{ "by", 0, FLAG_STRING, &level, "LEVEL", "add up by span, file or component" },
		{ "alloc", 0, FLAG_SWITCH, &shows_bytes, NULL, "allocated bytes instead of time" },
		{ "json", 0, FLAG_SWITCH, &request.as_json, NULL, "as one JSON array" },
		FILTER_FLAGS(traces.filter),
	};
	const struct operands paths =
		arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	int64_t wanted = 0;

	if (!paths.count)
		return usage_error(kind, page ? "give the trace as well as the page's name"
					      : "give the trace to report on");
	if (tree + hot + !!slowest > 1)
		return usage_error(kind, "give only one of --tree, --hot and --slowest");
	if (page && (slowest || request.as_json))
		return usage_error(kind, "--html does not go with --slowest or --json");
	if (slowest && (level || shows_bytes))
		return usage_error(
			kind,
			"--slowest lists single spans by time, so it takes no --by or --alloc");
	if (slowest && !number_parse(slowest, 1, REPORT_MAX_SLOWEST, &wanted))
		return usage_error(kind, "--slowest takes a number from 1 to %d, not %s",
				   REPORT_MAX_SLOWEST, slowest);
	if (!choose_profile(&request, level, shows_bytes))
		return fail_level(kind, level);
	request.slowest = wanted;
	return traces_show(&traces, paths,
			   page      ? report_html
			   : slowest ? report_slowest
			   : hot     ? report_hot_spots
				     : report_tree,
			   &request, page ? page : "-");
}

struct format {
	const char *name;
	view_function *make_view;
	bool is_profile;
	bool is_binary;
};

static const struct format *find_format(const char *name)
{
	static const struct format formats[] = {
		{ "perfetto", export_perfetto, .is_binary = true },
		{ "chrome", export_chrome },
		{ "pprof", export_pprof, .is_profile = true, .is_binary = true },
		{ "folded", export_folded, .is_profile = true },
		{ "otlp", export_otlp },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasecmp(name, formats[i].name) == 0)
			return &formats[i];
	}
	return NULL;
}

int command_export(const struct command_kind *kind, int count, char **arguments)
{
	const char *to = "", *path = NULL, *level = NULL;
	struct view_request request = { 0 };
	struct traces traces = { 0 };
	bool shows_bytes = false;
	const struct flag flags[] = {
		{ "to", 0, FLAG_STRING, &to, "FORMAT", "perfetto, chrome, pprof, folded or otlp" },
		{ "output", 'o', FLAG_STRING, &path, "OUT",
		  "the file to write, or - for standard output" },
		{ "by", 0, FLAG_STRING, &level, "LEVEL",
		  "for pprof and folded: add up by span, file or component" },
		{ "alloc", 0, FLAG_SWITCH, &shows_bytes, NULL,
		  "for pprof and folded: allocated bytes instead of time" },
		FILTER_FLAGS(traces.filter),
	};
	const struct operands paths =
		arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	const struct format *format = find_format(to);

	if (!format)
		return usage_error(kind, "--to takes perfetto, chrome, pprof, folded or otlp%s%s",
				   *to ? ", not " : "", to);
	if (!path)
		return usage_error(kind, "give the file to write with -o");
	if (!paths.count)
		return usage_error(kind, "give the trace to export");
	if (!format->is_profile && (level || shows_bytes))
		return usage_error(kind, "--by and --alloc are for pprof and folded");
	if (format->is_binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return usage_error(kind, "%s is not text, so give -o a file or a pipe",
				   format->name);
	if (!choose_profile(&request, level, shows_bytes))
		return fail_level(kind, level);
	return traces_show(&traces, paths, format->make_view, &request, path);
}
