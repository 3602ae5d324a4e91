#include "report/plots.h"

#include <math.h>

#include "base/clock.h"

#define MAX_POINTS 512

struct point {
	int64_t time; /* of the last value */
	double last;
	double least;
	double most;
};

struct plot {
	const struct track *track;
	uint64_t stride; /* values to a point */
	uint64_t taken;  /* into the last point */
	size_t count;
	struct point points[MAX_POINTS];
};

static struct point join(struct point earlier, struct point later)
{
	later.least = earlier.least < later.least ? earlier.least : later.least;
	later.most = earlier.most > later.most ? earlier.most : later.most;
	return later;
}

static void add_point(struct plot *plot, struct point point)
{
	if (plot->count && plot->taken < plot->stride) {
		plot->points[plot->count - 1] = join(plot->points[plot->count - 1], point);
		plot->taken++;
		return;
	}
	if (plot->count == MAX_POINTS) {
		plot->count /= 2;
		plot->stride *= 2;
		for (size_t i = 0; i < plot->count; i++)
			plot->points[i] = join(plot->points[2 * i], plot->points[2 * i + 1]);
	}
	plot->points[plot->count++] = point;
	plot->taken = 1;
}

void plots_take(struct plots *plots, const struct mark *mark)
{
	struct sample sample;

	if (!counters_take(&plots->counters, mark, &sample) || sample.track->index >= PLOTS_MAX)
		return;
	if (sample.track->index == plots->by_track.count)
		vector_push(&plots->by_track,
			    memory_copy(&(struct plot){ sample.track, 1 }, sizeof(struct plot)));
	if (isfinite(sample.level))
		add_point(plots->by_track.items[sample.track->index],
			  (struct point){ mark->time, sample.level, sample.level, sample.level });
	else
		plots->counters.not_finite++;
}

static void add_plot(struct json *json, const struct plot *plot, int64_t epoch)
{
	json_open_object(json, NULL);
	json_string(json, "name", plot->track->name);
	json_string(json, "unit", plot->track->unit);
	json_unsigned(json, "pid", plot->track->pid);
	json_unsigned(json, "samples", plot->track->samples);
	json_open_array(json, "points");
	for (const struct point *point = plot->points; point < plot->points + plot->count;
	     point++) {
		json_open_array(json, NULL);
		json_double(json, NULL,
			    (double)(int64_t)((uint64_t)point->time - (uint64_t)epoch) /
				    MILLISECOND);
		json_double(json, NULL, point->last);
		json_double(json, NULL, point->least);
		json_double(json, NULL, point->most);
		json_close_array(json);
	}
	json_close_array(json);
	json_close_object(json);
}

void plots_finish(struct plots *plots, struct json *json, const char *key, int64_t epoch,
		  struct view_request *request)
{
	json_open_array(json, key);
	vector_for_each(plot, &plots->by_track) {
		add_plot(json, *plot, epoch);
		free(*plot);
	}
	json_close_array(json);
	view_note(request, HASH_COUNT(plots->counters.tracks) - plots->by_track.count,
		  "counter tracks past the page's limit",
		  "choose some with --only, or export them");
	vector_free(&plots->by_track);
	counters_finish(&plots->counters, request);
}
