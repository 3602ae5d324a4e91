/*
 * The order of messages from the rings, and the checks on them. The kernel sends no invalid one, so
 * these rings are in memory.
 */
#include "capture/hit_source.h"

#include "capture/merge.h"
#include "memory_ring.h"
#include "unit.h"

#define RING_COUNT 2
#define TID 7
#define DESTINATIONS (TO_MAXIMAL | TO_PRINT)
#define HEADER sizeof(struct message)
#define WORD sizeof(uint64_t)

/* A source with one site, which has one argument. */
struct fixture {
	struct catalog *catalog;
	struct capture_events events;
	struct tracepoint_counts tracepoint;
	struct hit_counts counts;
	struct slots slots;
	struct live_threads threads;
	struct capture_state state;
	struct capture_program program;
	struct memory_ring memory[RING_COUNT];
	struct hit_ring ring_items[RING_COUNT];
	struct hit_rings rings;
	struct record_source *source;
	struct source_merge merge;
	struct buffer cpus; /* a digit for each hit */
	uint64_t hits;
	uint64_t lost;
	uint64_t other_events;
};

union any_message {
	struct message message;
	struct trigger_message trigger;
	struct stack_message longest;
};

static void count_record(void *context, struct record *record, struct live_thread *thread,
			 unsigned int destinations)
{
	struct fixture *fixture = context;

	if (record->kind == RECORD_HIT) {
		assert_int_equal(thread->identity.tid, TID);
		fixture->hits++;
		buffer_printf(&fixture->cpus, "%u", record->cpu);
		return;
	}
	assert_int_equal(record->kind, RECORD_LOSS);
	assert_string_equal(record->loss.cause, LOSS_INVALID_MESSAGE);
	assert_int_equal(destinations, DESTINATIONS);
	fixture->lost += record->loss.count;
}

static void count_firing(void *context, const struct trigger_firing *firing)
{
	assert_in_range(firing->slot, 0, MAX_TRIGGERS - 1);
	((struct fixture *)context)->other_events++;
}

static void count_request(void *context, const struct request_message *request)
{
	assert_int_equal(request->message.tid, TID);
	((struct fixture *)context)->other_events++;
}

static void check_ended_thread(void *context, struct live_thread *thread)
{
	(void)context;
	assert_int_equal(thread->identity.tid, TID);
}

static struct fixture *fixture_new(void)
{
	struct fixture *fixture = memory_zeroed(1, sizeof(*fixture));
	const struct site *site;

	fixture->catalog = catalog_new();
	site = add_sample_site(fixture->catalog, (struct sample_site){ "shop", "sold", "%ld" });
	fixture->events = (struct capture_events){ .thread_ended = check_ended_thread,
						   .fired = count_firing,
						   .requested = count_request,
						   .context = fixture };
	fixture->threads.events = &fixture->events;
	fixture->counts.destinations = DESTINATIONS;
	fixture->counts.program = &fixture->program;
	fixture->program.state = &fixture->state;
	vector_push(&fixture->slots.sites, (struct site_slot){ site, &fixture->tracepoint,
							       .packing = packing_for_site(site) });
	for (uint32_t cpu = 0; cpu < RING_COUNT; cpu++)
		fixture->ring_items[cpu] =
			(struct hit_ring){ memory_ring_reader(&fixture->memory[cpu]), cpu };
	fixture->rings = (struct hit_rings){ .items = fixture->ring_items, RING_COUNT };
	fixture->source = hit_source_new(
		&(struct hit_source_parts){ &fixture->events, &fixture->rings, &fixture->slots,
					    &fixture->counts, &fixture->threads });
	fixture->merge.stream = (struct record_stream){ count_record, fixture };
	source_merge_add(&fixture->merge, fixture->source);
	return fixture;
}

static void fixture_free(struct fixture *fixture)
{
	live_threads_end_all(&fixture->threads);
	source_merge_free(&fixture->merge);
	hit_source_free(fixture->source);
	buffer_free(&fixture->cpus);
	slots_free(&fixture->slots);
	catalog_free(fixture->catalog);
	free(fixture);
}

static uint64_t *send_message(struct memory_ring *ring, union any_message any, size_t size)
{
	any.message.tid = TID;
	return memory_ring_send(ring, &any, size);
}

static uint64_t *send_hit(struct memory_ring *ring, uint64_t time)
{
	return send_message(ring, (union any_message){ { time, .destinations = TO_MAXIMAL } },
			    HEADER + WORD);
}

/* Sends it between valid hits, and then alone, and expects each time to lose it or to take it. */
static void expect(union any_message message, size_t size, bool is_valid)
{
	const bool is_hit = is_valid && message.message.kind == MESSAGE_HIT;
	struct fixture *fixture = fixture_new();
	struct memory_ring *ring = &fixture->memory[0];

	send_hit(ring, 0);
	send_message(ring, message, size);
	send_hit(ring, 0);
	assert_true(source_merge_drain(&fixture->merge, 100));
	send_message(ring, message, size);
	assert_true(source_merge_drain(&fixture->merge, 200));
	assert_int_equal(fixture->lost, is_valid ? 0 : 2);
	assert_int_equal(fixture->hits, is_hit ? 4 : 2);
	assert_int_equal(fixture->tracepoint.given, fixture->hits);
	assert_int_equal(fixture->other_events,
			 is_valid && (message.message.kind == MESSAGE_TRIGGER ||
				      message.message.kind == MESSAGE_REQUEST)
				 ? 2
				 : 0);
	assert_int_equal(ring->consumer, ring->producer);
	fixture_free(fixture);
}

TEST(an_index_out_of_range_is_a_loss)
{
	const struct message firing = { .kind = MESSAGE_TRIGGER };
	const size_t size = sizeof(struct trigger_message);

	expect((union any_message){ { .site = 0 } }, HEADER + WORD, true);
	expect((union any_message){ { .site = 1 } }, HEADER + WORD, false);
	expect((union any_message){ { .site = UINT16_MAX } }, HEADER + WORD, false);
	expect((union any_message){ { .kind = MESSAGE_TRIGGER, .site = 1 } }, size, false);
	expect((union any_message){ .trigger = { firing, .trigger = MAX_TRIGGERS - 1 } }, size,
	       true);
	expect((union any_message){ .trigger = { firing, .trigger = MAX_TRIGGERS } }, size, false);
}

TEST(an_unknown_kind_is_a_loss)
{
	for (unsigned int kind = MESSAGE_STACK + 1; kind <= UINT8_MAX; kind++)
		expect((union any_message){ { .kind = kind } }, sizeof(union any_message), false);
}

TEST(a_message_that_is_too_short_is_a_loss)
{
	static const struct {
		struct message message;
		size_t least_size;
	} cases[] = {
		{ { .kind = MESSAGE_HIT, .destinations = TO_MINIMAL }, HEADER },
		{ { .kind = MESSAGE_HIT, .destinations = TO_MAXIMAL }, HEADER + WORD },
		{ { .kind = MESSAGE_HIT, .flags = HIT_IS_CONTINUATION },
		  HEADER + WIRE_MAX_ARGUMENTS * WORD },
		{ { .kind = MESSAGE_THREAD_NAME }, sizeof(struct name_message) },
		{ { .kind = MESSAGE_THREAD_EXIT }, HEADER },
		{ { .kind = MESSAGE_TRIGGER }, sizeof(struct trigger_message) },
		{ { .kind = MESSAGE_REQUEST }, sizeof(struct request_message) },
		{ { .kind = MESSAGE_CALLER }, HEADER + WORD },
		{ { .kind = MESSAGE_REGISTERS }, HEADER + SAVED_REGISTER_COUNT * WORD },
		{ { .kind = MESSAGE_STACK }, sizeof(struct stack_message) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		expect((union any_message){ cases[i].message }, cases[i].least_size, true);
		expect((union any_message){ cases[i].message }, cases[i].least_size - 1, false);
	}
	expect((union any_message){ { 0 } }, 0, false);
	/* What would be its time must not make the ring wait. */
	expect((union any_message){ { .time = UINT64_MAX } }, WORD, false);
}

TEST(rings_are_read_in_time_order_up_to_the_limit)
{
	struct fixture *fixture = fixture_new();
	static const char cpus[] = "0011010001";

	for (size_t i = 0; cpus[i]; i++)
		send_hit(&fixture->memory[cpus[i] - '0'], 10 * (i + 1));
	assert_true(source_merge_drain(&fixture->merge, 80));
	assert_string_equal(buffer_string(&fixture->cpus), "0011010");
	assert_true(source_merge_drain(&fixture->merge, 101));
	assert_string_equal(buffer_string(&fixture->cpus), cpus);
	fixture_free(fixture);
}

TEST(a_half_written_message_stops_every_ring_until_it_is_whole)
{
	struct fixture *fixture = fixture_new();
	uint64_t *length;

	send_hit(&fixture->memory[0], 10);
	length = send_hit(&fixture->memory[0], 20);
	send_hit(&fixture->memory[1], 30);
	*length |= (uint32_t)BPF_RINGBUF_BUSY_BIT;
	for (int i = 0; i < 2; i++) {
		assert_false(source_merge_drain(&fixture->merge, 100));
		assert_string_equal(buffer_string(&fixture->cpus), "0");
	}
	*length ^= (uint32_t)BPF_RINGBUF_BUSY_BIT;
	assert_true(source_merge_drain(&fixture->merge, 100));
	assert_string_equal(buffer_string(&fixture->cpus), "001");
	assert_int_equal(fixture->lost, 0);
	fixture_free(fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_index_out_of_range_is_a_loss),
		cmocka_unit_test(an_unknown_kind_is_a_loss),
		cmocka_unit_test(a_message_that_is_too_short_is_a_loss),
		cmocka_unit_test(rings_are_read_in_time_order_up_to_the_limit),
		cmocka_unit_test(a_half_written_message_stops_every_ring_until_it_is_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
