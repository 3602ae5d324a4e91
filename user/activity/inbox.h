/*
 * Reads a ring of bpf/activity.h. A thread's stack comes before the message that it belongs to, if
 * one ever does, so each thread's latest for each stack_use is held until then.
 */
#pragma once

#include "kernel/ring.h"
#include "os/loop.h"
#include "symbolize/stacks.h"

/* A thread's stack: as a copy, until it has been unwound. */
struct user_stack {
	struct thread thread;
	uint64_t time;
	struct stack_copy copy;
	frame_vector frames;
};

struct held_stack {
	struct user_stack stack;
	uint64_t hash_key; /* its tid and its stack_use */
	uint64_t id;
	uint32_t key;    /* of its struct watched_thread */
	uint64_t review; /* for the inbox's owner: when to see if it is still needed */
	UT_hash_handle hh;
};

/* Set `loop`, the watch's function and context, and `read_wanted` if stacks can be wanted. */
struct inbox {
	struct loop *loop;
	struct watch watch;
	void (*read_wanted)(void *context, struct held_stack *held,
			    const struct user_registers *registers);
	struct ring ring;
	struct held_stack *held; /* the oldest first */
};

struct bpf_map;

/* The watch's function is called as the ring fills. Close it even after a failure. */
int inbox_open(struct inbox *inbox, const struct bpf_map *map);
void inbox_close(struct inbox *inbox);

/*
 * Reads past the messages of stacks, and holds those. After RING_READY, `ring.message` is an
 * activity_message to use and skip.
 */
enum ring_state inbox_peek(struct inbox *inbox);
/* Moves the stack that the message refers to into `stack`. Returns false if it is not held. */
bool inbox_take_stack(struct inbox *inbox, const struct activity_message *message,
		      struct user_stack *stack);
void inbox_drop(struct inbox *inbox, struct held_stack *held);

/* From the process's memory. The thread must not run meanwhile. Returns 0 or -errno. */
int user_stack_read(struct user_stack *stack, const struct user_registers *registers);
/* Fills `frames` and frees the copy, unless that is done. `kind` is that of the stack's record. */
void user_stack_unwind(struct user_stack *stack, struct stacks *stacks, enum record_kind kind);
void user_stack_free(struct user_stack *stack);
