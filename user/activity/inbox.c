#include "activity/inbox.h"

#include <bpf/libbpf.h>

/* A generous bound, for how far a message can run past the end of the ring. */
#define LONGEST_MESSAGE (2 * sizeof(struct state_message))

_Static_assert(sizeof(struct stack_message) <= LONGEST_MESSAGE, "a piece of a stack fits");

int inbox_open(struct inbox *inbox, const struct bpf_map *map)
{
	inbox->watch.fd = bpf_map__fd(map);
	/* Edge-triggered, since a ring is readable whenever it is not empty, woken or not. */
	return ring_open_for_short(&inbox->ring, inbox->watch.fd, bpf_map__max_entries(map),
				   LONGEST_MESSAGE)
		       ?: loop_add(inbox->loop, &inbox->watch, EPOLLIN | EPOLLET);
}

void user_stack_free(struct user_stack *stack)
{
	buffer_free(&stack->copy.bytes);
	vector_free(&stack->frames);
}

static void free_held(struct held_stack *held)
{
	user_stack_free(&held->stack);
	free(held);
}

void inbox_close(struct inbox *inbox)
{
	if (!inbox->ring.size)
		return;
	loop_remove(inbox->loop, &inbox->watch);
	ring_close(&inbox->ring);
	hash_release_all(inbox->held, free_held);
}

static uint64_t hash_key_of(uint32_t tid, enum stack_use use)
{
	return (uint64_t)use << 32 | tid;
}

static struct held_stack *find_held(const struct inbox *inbox, uint64_t hash_key)
{
	struct held_stack *held;

	HASH_FIND(hh, inbox->held, &hash_key, sizeof(hash_key), held);
	return held;
}

void inbox_drop(struct inbox *inbox, struct held_stack *held)
{
	HASH_DEL(inbox->held, held); // NOLINT(clang-analyzer-unix.Malloc)
	free_held(held);
}

static void start_stack(struct inbox *inbox, const struct registers_message *start)
{
	const struct message *message = &start->message;
	const uint64_t hash_key = hash_key_of(message->tid, message->flags);
	struct held_stack *held = find_held(inbox, hash_key);

	if (held)
		inbox_drop(inbox, held);
	held = memory_zeroed(1, sizeof(*held));
	held->stack = (struct user_stack){ { message->pid, message->tid }, message->time };
	held->hash_key = hash_key;
	held->id = start->stack_id;
	held->key = start->key;
	memcpy(held->stack.copy.registers, start->registers.words,
	       sizeof(held->stack.copy.registers));
	HASH_ADD(hh, inbox->held, hash_key, sizeof(hash_key), held);
	if (message->kind == MESSAGE_STACK_WANTED)
		inbox->read_wanted(inbox->watch.context, held, &start->registers);
	else
		buffer_reserve(&held->stack.copy.bytes, start->registers.stack_size);
}

static void add_piece(const struct inbox *inbox, const struct stack_message *piece)
{
	struct held_stack *held =
		find_held(inbox, hash_key_of(piece->message.tid, piece->message.flags));

	if (held && held->stack.time == piece->message.time && !held->stack.frames.count)
		stack_copy_add(&held->stack.copy, piece);
}

enum ring_state inbox_peek(struct inbox *inbox)
{
	enum ring_state state;

	for (; (state = ring_peek(&inbox->ring)) == RING_READY; ring_skip(&inbox->ring)) {
		const struct message *message = inbox->ring.message;

		if (message->kind == MESSAGE_STACK)
			add_piece(inbox, inbox->ring.message);
		else if (message->kind == MESSAGE_STACK_START ||
			 message->kind == MESSAGE_STACK_WANTED)
			start_stack(inbox, inbox->ring.message);
		else
			break;
	}
	return state;
}

bool inbox_take_stack(struct inbox *inbox, const struct activity_message *message,
		      struct user_stack *stack)
{
	const enum stack_use use =
		message->message.kind == MESSAGE_SAMPLE ? STACK_FOR_SAMPLE : STACK_FOR_EVENT;
	struct held_stack *held = find_held(inbox, hash_key_of(message->message.tid, use));

	if (!held || held->id != message->stack_id)
		return false;
	*stack = held->stack;
	held->stack = (struct user_stack){ 0 };
	inbox_drop(inbox, held);
	return true;
}

/* From the stack pointer, not from `stack_start`, whose lower page may be absent and end the read.
 */
int user_stack_read(struct user_stack *stack, const struct user_registers *registers)
{
	struct stack_copy *copy = &stack->copy;
	const uint64_t end = registers->stack_start + registers->stack_size;

	memcpy(copy->registers, registers->words, sizeof(copy->registers));
	copy->start = stack_copy_pointer(copy);
	copy->bytes.length = 0;
	return process_read_memory_up_to((pid_t)stack->thread.tid, copy->start,
					 end > copy->start ? end - copy->start : 0, &copy->bytes);
}

void user_stack_unwind(struct user_stack *stack, struct stacks *stacks, enum record_kind kind)
{
	struct record record = { stack->time, .thread = &stack->thread, .kind = kind };

	if (stack->frames.count)
		return;
	stacks_walk(stacks, &stack->copy, false, &record);
	buffer_free(&stack->copy.bytes);
	stack->frames.count = stack->frames.capacity = record.stack_depth;
	stack->frames.items = memory_copy(record.stack, record.stack_depth * sizeof(*record.stack));
}
