/* Which copy of a thread's stack each record gets. */
#include "activity/inbox.h"

#include "memory_ring.h"
#include "unit.h"

#define TID 7

/* Sends a stack of one piece, whose first byte is `id`. */
static void send_stack(struct memory_ring *memory, uint8_t id, enum stack_use use)
{
	struct message message = { id, TID, .kind = MESSAGE_STACK_START, .flags = use };

	memory_ring_send(memory, &(struct registers_message){ message, id },
			 sizeof(struct registers_message));
	message.kind = MESSAGE_STACK;
	memory_ring_send(memory, &(struct stack_message){ message, .bytes = { id } },
			 sizeof(struct stack_message));
}

static bool take_stack(struct inbox *inbox, uint8_t id, enum message_kind kind)
{
	const struct activity_message message = { { .tid = TID, .kind = kind }, .stack_id = id };
	struct user_stack stack;

	assert_int_equal(inbox_peek(inbox), RING_EMPTY);
	if (!inbox_take_stack(inbox, &message, &stack))
		return false;
	assert_int_equal(stack.copy.bytes.length, STACK_PIECE_SIZE);
	assert_int_equal(stack.copy.bytes.data[0], id);
	user_stack_free(&stack);
	return true;
}

TEST(a_sample_leaves_the_stack_of_a_wait_that_has_no_record_yet)
{
	struct memory_ring memory = { 0 };
	struct inbox inbox = { .ring = memory_ring_reader(&memory) };

	send_stack(&memory, 1, STACK_FOR_EVENT);
	send_stack(&memory, 2, STACK_FOR_SAMPLE);
	assert_true(take_stack(&inbox, 2, MESSAGE_SAMPLE));
	assert_true(take_stack(&inbox, 1, MESSAGE_WAIT));
	assert_null(inbox.held);
}

TEST(a_wait_never_gets_the_stack_of_a_later_one)
{
	struct memory_ring memory = { 0 };
	struct inbox inbox = { .ring = memory_ring_reader(&memory) };

	send_stack(&memory, 1, STACK_FOR_EVENT);
	send_stack(&memory, 2, STACK_FOR_EVENT);
	assert_false(take_stack(&inbox, 1, MESSAGE_WAIT));
	assert_true(take_stack(&inbox, 2, MESSAGE_WAIT));
	assert_null(inbox.held);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_leaves_the_stack_of_a_wait_that_has_no_record_yet),
		cmocka_unit_test(a_wait_never_gets_the_stack_of_a_later_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
