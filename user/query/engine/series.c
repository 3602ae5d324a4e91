#include "query/engine/series.h"

#include <inttypes.h>
#include <sys/param.h>

#include "os/clock.h"

#define GRAPH_WIDTH 53

struct series_window series_find_window(const struct map *map, const struct buffer *entries)
{
	struct series_window window = { UINT64_MAX, 0 };

	for (size_t at = 0; at < entries->length; at += map_key_size(map) + map_value_size(map)) {
		window.first = MIN(window.first, series_interval_of(map, entries->data + at));
		window.last = MAX(window.last, series_interval_of(map, entries->data + at));
	}
	if (window.last - window.first >= map->interval_count)
		window.first = window.last - map->interval_count + 1;
	return window;
}

/* With `digits` of the fraction of a second. */
static void add_start(struct buffer *out, const char *format, uint64_t time, unsigned int digits)
{
	const time_t seconds = (time_t)(time / SECOND);
	char text[sizeof("-2147483648-12-31 23:59:59")] = "";
	struct tm local = { 0 };

	strftime(text, sizeof(text), format, localtime_r(&seconds, &local) ?: &local);
	buffer_printf(out, "%s.%09" PRIu64, text, time % SECOND);
	out->length -= digits ? 9 - digits : 10;
}

static long double value_of(const struct series *series, const struct series_point *point)
{
	return series->is_signed ? (long double)(int64_t)point->value : point->value;
}

static void print_json(struct buffer *out, const struct series *series)
{
	vector_for_each(point, &series->points) {
		buffer_add_string(out, point == series->points.items ? "[" : ",");
		buffer_add_string(out, "{\"interval_start\":\"");
		add_start(out, "%F %T", point->interval * series->map->interval, 9);
		buffer_printf(out, "\",\"value\":%.0Lf}", value_of(series, point));
	}
	buffer_add_char(out, ']');
}

struct graph {
	struct buffer *out;
	int indent;
	long double low, high;
};

static void add_bounds(const struct graph *graph)
{
	const size_t start = graph->out->length;

	buffer_printf(graph->out, "%*s%.0Lf", graph->indent, "", graph->low);
	buffer_printf(graph->out, "%*.0Lf\n",
		      graph->indent + GRAPH_WIDTH - (int)(graph->out->length - start), graph->high);
}

static void add_edge(const struct graph *graph, const char *label, char corner)
{
	buffer_printf(graph->out, "%-*s%c", graph->indent, label, corner);
	buffer_fill(graph->out, '_', GRAPH_WIDTH - 2);
	buffer_printf(graph->out, "%c\n", corner);
}

static size_t column_of(const struct graph *graph, long double value)
{
	return (size_t)((value - graph->low) * (GRAPH_WIDTH - 1) / (graph->high - graph->low));
}

/* `point` is NULL for an interval with no value. */
static void add_line(const struct graph *graph, const struct series *series,
		     const struct series_point *point)
{
	char line[GRAPH_WIDTH];

	memset(line, ' ', sizeof(line));
	line[0] = line[GRAPH_WIDTH - 1] = '|';
	if (graph->low < 0 && graph->high > 0)
		line[column_of(graph, 0)] = '.';
	if (point)
		line[column_of(graph, value_of(series, point))] = '*';
	buffer_printf(graph->out, point ? " %.*s %.0Lf\n" : " %.*s -\n", GRAPH_WIDTH, line,
		      point ? value_of(series, point) : 0);
}

void series_print(struct query_output *output, const struct series *series)
{
	static const char *const titles[] = { "hh:mm:ss", "hh:mm:ss.ms", "hh:mm:ss.us",
					      "hh:mm:ss.ns" };
	const struct series_point *next = series->points.items;
	const uint64_t interval = series->map->interval;
	const unsigned int unit = (interval % SECOND > 0) + (interval % MILLISECOND > 0) +
				  (interval % MICROSECOND > 0);
	struct graph graph = { &output->text, (int)(sizeof("hh:mm:ss") + (unit ? 1 + 3 * unit : 0)),
			       value_of(series, next), value_of(series, next) };

	if (output->as_json) {
		print_json(graph.out, series);
		return;
	}
	vector_for_each(point, &series->points) {
		graph.low = MIN(graph.low, value_of(series, point));
		graph.high = MAX(graph.high, value_of(series, point));
	}
	if (graph.low == graph.high) {
		graph.low--;
		graph.high++;
	}
	buffer_add_char(graph.out, '\n');
	add_bounds(&graph);
	add_edge(&graph, titles[unit], '|');
	for (uint64_t number = series->window.first; number <= series->window.last; number++) {
		const bool has_value = next < series->points.items + series->points.count &&
				       next->interval == number;

		add_start(graph.out, "%T", number * interval, 3 * unit);
		add_line(&graph, series, has_value ? next++ : NULL);
	}
	add_edge(&graph, "", 'v');
	add_bounds(&graph);
}
