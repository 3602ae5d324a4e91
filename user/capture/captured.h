/* What the files behind capture.h share. */
#pragma once

#include "capture/capture.h"
#include "capture/packing.h"
#include "kernel/attach.h"
#include "util/heap.h"

#define THREAD_CACHE_SIZE 64

/* A tracepoint that has had a plan. Its place in `slots` is its index in the kernel's arrays. */
struct tracepoint_slot {
	bool is_on;
	bool has_counted;
	uint64_t given; /* records and losses */
	struct {
		uint32_t destinations;
		uint64_t reported;
	} banks[2];
};

struct site_slot {
	const struct site *site;
	uint32_t tracepoint;
	struct packing packing;
	bool has_caller_plan;
	const struct frame *inlined_at;
};

struct source {
	struct ring ring;
	struct watch watch;
	uint32_t cpu;
};

/* Maps an index in the catalog to a slot plus one. */
typedef VECTOR(uint32_t) slot_index;

struct capture {
	struct capture_options options;
	struct capture_bpf *skeleton;
	struct attach_set *links;
	struct capture_state *state;
	struct site_config *site_configs;
	struct tracepoint_config *tracepoint_configs;
	struct hit_counters *counters;
	unsigned int cpu_count;

	VECTOR(struct tracepoint_slot) slots;
	VECTOR(struct site_slot) site_slots;
	slot_index slot_of_tracepoint;
	slot_index slot_of_site;

	struct source *sources; /* one for each CPU, then the notices */
	size_t source_count;
	stream_heap heap;
	uint64_t last_time; /* of the last record */
	uint64_t drained_until;
	int64_t wall_offset;
	uint64_t seen_losses;
	uint64_t seen_losses_without_state;
	uint64_t seen_missed_exits;
	struct live_thread *threads;
	struct live_thread *recent_threads[THREAD_CACHE_SIZE];
	struct stacks stacks;
	size_t announced_frames;
	char payload[MAX_PAYLOAD_SIZE];
};

static inline uint32_t slot_index_get(const slot_index *index, uint32_t key)
{
	return key < index->count ? index->items[key] : 0;
}

/* Gives a record for what the kernel has lost since the last call. */
void capture_collect_losses(struct capture *capture);
void capture_free_threads(struct capture *capture);

/* Keeps a MESSAGE_CALLER, MESSAGE_REGISTERS or MESSAGE_STACK for the thread's next hit. */
void capture_take_origin(struct live_thread *thread, const struct message *message);
void capture_add_origin(struct capture *capture, struct live_thread *thread,
			const struct message *hit, struct record *record);

/* How the program gets a site's arguments. */
void site_config_fill(struct site_config *config, const struct site *site,
		      const struct features *features);
/* How packing_apply turns what it sent for them into a payload, where it can. */
struct packing site_packing(const struct site *site);
/* The long way, which takes any hit. Returns the payload's size. */
size_t site_payload_from_hit(const struct site *site, uint16_t unreadable, const char *body,
			     size_t size, char *payload);
