#include "own.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "file.h"
#include "options.h"

#define VARIABLE "TRACENOTE_OPTIONS"
#define DEFAULT_RING_SIZE (1 << 20)
#define DEFAULT_STRING_LENGTH 256
#define DEFAULT_LEVEL 5
/* Anchors are taken at growing intervals, up to about a second's worth of ticks. */
#define MAX_ANCHOR_TICKS (UINT64_C(1) << 31)

/* They are kept, as the program may change its environment before it loads a library or forks. */
static char text[sizeof(((struct lane_header *)NULL)->options)];
static struct own_options options = { DEFAULT_RING_SIZE, DEFAULT_STRING_LENGTH };
static struct lane_layout layout;
static bool uses_clock;

static void complain(const char *problem)
{
	dprintf(STDERR_FILENO, "tracenote: " VARIABLE " is ignored: %s\n", problem);
}

bool own_history_is_wanted(void)
{
	const char *given = secure_getenv(VARIABLE), *problem;

	if (!given || !*given)
		return false;
	problem = strlen(given) < sizeof(text) ? own_options_parse(given, &options, NULL)
					       : "it is over 1023 bytes long; select with globs";
	if (problem)
		complain(problem);
	else
		stpcpy(text, given);
	return !problem;
}

static void choose_layout(uint32_t site_count)
{
	const long cpu_count = sysconf(_SC_NPROCESSORS_CONF);
	char sources[256];

	layout = (struct lane_layout){ cpu_count, lane_choose_site_limit(site_count),
				       LANE_MIN_RING_SIZE / sizeof(uint64_t) };
	if (!lane_file_has_rseq() && cpu_count < LANE_MIN_LOCKED_RINGS)
		layout.ring_count = LANE_MIN_LOCKED_RINGS;
	while (layout.ring_words * sizeof(uint64_t) < options.ring_size)
		layout.ring_words *= 2;
	lane_file_read_text(LANE_CLOCK_SOURCES, sources, sizeof(sources));
	uses_clock = !lane_counter_is_listed(sources);
}

static struct lane_anchor take_anchor(void)
{
	struct lane_anchor anchor = lane_take_anchor(lane_now);

	anchor.wall_time = lane_read_clock(CLOCK_REALTIME) - (lane_now() - anchor.time);
	return anchor;
}

void own_history_anchor(struct lane_header *header)
{
	const uint8_t turn = header->latest_anchor % 2 + 1;
	uint64_t age;

	/* One thread at a time. */
	if (__atomic_exchange_n(&header->next_anchor, UINT64_MAX, __ATOMIC_ACQUIRE) == UINT64_MAX)
		return;
	header->anchors[turn] = take_anchor();
	__atomic_store_n(&header->latest_anchor, turn, __ATOMIC_RELEASE);
	age = header->anchors[turn].ticks - header->anchors[0].ticks;
	if (!uses_clock)
		__atomic_store_n(&header->next_anchor,
				 header->anchors[turn].ticks +
					 (age < MAX_ANCHOR_TICKS ? age : MAX_ANCHOR_TICKS),
				 __ATOMIC_RELEASE);
}

struct lane_header *own_history_make(uint32_t site_count)
{
	const struct lane_anchor first = take_anchor();
	struct lane_header *header;

	if (!layout.ring_count)
		choose_layout(site_count);
	header = lane_file_make(lane_data_offset(&layout, layout.ring_count));
	if (!header) {
		complain(
			"there is no room for the history; lower buffers=, or under seccomp make room in " LANE_FOLDER);
		return NULL;
	}
	header->layout = layout;
	header->max_string_length = options.max_string_length;
	memcpy(header->options, text, sizeof(text));
	header->anchors[0] = first;
	header->next_anchor = 0;
	own_history_anchor(header);
	header->gate.mode = LANE_ON | LANE_IS_OWN | (uses_clock ? LANE_USES_CLOCK : 0);
	return header;
}

void own_history_select(struct lane_header *header, const struct lane_module *module)
{
	const struct lane_site *sites = (const struct lane_site *)module->address;
	uint8_t *destinations = lane_at(header, LANE_DESTINATIONS);

	if (module->first_number + module->site_count > layout.site_limit) {
		dprintf(STDERR_FILENO,
			"tracenote: a library is left out of the history, which has room for %u sites; link it to the program\n",
			layout.site_limit);
		return;
	}
	for (uint32_t i = 0; i < module->site_count; i++) {
		const bool is_default =
			!options.selects && (sites[i].type_and_level & LEVEL_MASK) <= DEFAULT_LEVEL;
		struct own_choice choice = { &sites[i], is_default ? TO_MAXIMAL : 0 };
		struct own_options unused = { 0 };

		own_options_parse(text, &unused, &choice);
		destinations[sites[i].number] = choice.destinations;
		if (choice.destinations)
			((struct lane_semaphore *)lane_follow(&sites[i].semaphore))->lane = 1;
	}
}
