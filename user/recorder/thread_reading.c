#include "recorder/thread_reading.h"

#include <sys/param.h>

/* A drain after each thread would cost more than reading it. */
#define DRAIN_INTERVAL (5 * MILLISECOND)

struct draining {
	struct router *router;
	uint64_t due;
};

struct thread_reading thread_reading_begin(const struct capture *capture)
{
	struct thread_reading reading = { listing_take(capture) };

	reading.time = MAX(clock_now(), capture_stream(capture)->last_time + 1);
	return reading;
}

static void drain_if_due(void *context)
{
	struct draining *draining = context;

	if (clock_now() < draining->due)
		return;
	router_poll(draining->router);
	draining->due = clock_now() + DRAIN_INTERVAL;
}

/* Debug information can take long to read. A drain cannot run meanwhile if it may read some too. */
static void read_stacks(seen_vector *threads, struct crashes *crashes, struct router *router,
			const struct settings *settings)
{
	struct dwarf_reader *reader =
		&capture_stacks(crashes->capture)->address_spaces.code_files.reader;
	struct draining draining = { router, clock_now() + DRAIN_INTERVAL };

	reader->while_waiting = settings_record_frames(settings) ? NULL : drain_if_due;
	reader->context = &draining;
	listing_read_stacks(threads, crashes, drain_if_due, &draining);
	reader->while_waiting = NULL;
	reader->context = NULL;
}

void thread_reading_finish(struct thread_reading *reading, struct crashes *crashes,
			   struct router *router, const struct settings *settings,
			   struct history_image *image)
{
	struct kernel_record made = { 0 };
	struct record *record = &made.record;

	read_stacks(&reading->threads, crashes, router, settings);
	vector_for_each(seen, &reading->threads) {
		const uint64_t seen_at = seen_message(seen)->time;

		seen_thread_describe(seen, &reading->threads, &made);
		if (!image) {
			capture_give_activity(crashes->capture, record, &made.activity, 0, seen_at);
			continue;
		}
		record->time = reading->time++;
		record->wall_offset = capture_stream(crashes->capture)->wall_offset;
		made.activity.ago = record->time - seen_at;
		history_image_add(image, record);
	}
	buffer_free(&made.detail);
	seen_threads_free(&reading->threads);
}
