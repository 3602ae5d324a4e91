/* SPDX-License-Identifier: MIT */
/*
 * What the BPF programs, the tracer and libtracenote share. It is not installed. The last part is
 * also used by programs that were built earlier, so it may only be added to.
 */
#pragma once

#include <stdint.h>

#define WIRE_MAX_ARGUMENTS 12
#define STRING_MAX_LENGTH 4096
#define THREAD_NAME_SIZE 16
#define MAX_PROCESSES 32768
#define MAX_SLOTS 16384 /* sites that one recorder can have selected at once */
#define MAX_CPUS 8192
#define MAX_TRIGGERS 32
#define MAX_SPAN_DEPTH 16
#define MAX_OPEN_REQUESTS 100000 /* spans that are keyed by id */
#define MAX_CLOSED_SPANS 9       /* an odd number pads struct tracepoint_config to 8-byte words */

/* ---- Which processes are traced ---- */

/*
 * A suspension is the time at which it was set, shifted left, with 1 for suspended. Of the
 * recorder's and the process's own, the later one applies.
 */
#define suspension_at(time, suspended) ((uint64_t)(time) << 1 | (suspended))

/* By pid. Every pid and tid here is in the tracer's pid namespace. */
struct process_state {
	uint64_t suspension;
	int64_t count_offset; /* of libtracenote's suspend count from the thread pointer, or 0 */
	uint64_t
		awaits_hook; /* it was forked under ptrace, and its loader may have no uprobe yet */
};

#define CGROUP_NAME_WORDS 32

struct shared_state {
	/* Goes up when anything that a thread keeps a copy of has changed. Never 0. */
	uint64_t epoch;
	uint64_t missed_changes; /* that did not fit in the ring or the map */
	uint32_t pid_namespace;  /* the tracer's, as an inode number */
	uint32_t follows;        /* forked children are traced too */
	uint64_t exe_inode;      /* with --exe, these two identify the file at exec */
	uint64_t exe_size;
	/*
	 * With --cgroup, its id; and its parent's and its name, by which it is known if it is made
	 * again.
	 */
	uint64_t cgroup;
	uint64_t cgroup_parent;
	uint64_t cgroup_name[CGROUP_NAME_WORDS];
	uint32_t ptracer;            /* the pid of the process that ptraces `run`'s command, or 0 */
	uint32_t ptracer_is_leaving; /* so a signal may no longer stop a thread */
	uint64_t
		last_process_call; /* when a thread last called a function that forks or executes */
};

/* The cookie of a uprobe that calls for the ptracer. */
enum hook_kind {
	HOOK_LOADER,       /* the thread must stop */
	HOOK_PROCESS_CALL, /* it is about to fork or execute, so ptrace must be attached */
};

struct spinner {
	uint32_t tid;
	uint32_t hook; /* enum hook_kind */
};

enum change_kind {
	CHANGE_FORKED,
	CHANGE_EXECUTED,
	CHANGE_THREAD_EXECUTED, /* by a thread other than the first */
	CHANGE_LEFT,   /* it executed a file other than --exe's, or was moved out of the cgroup */
	CHANGE_JOINED, /* it was moved or cloned into the cgroup */
	CHANGE_LEADER_EXITED,
	CHANGE_NOT_HELD, /* a thread passed the loader's hook without stopping */
	CHANGE_EXITED,
};

/* A hash of an executable's identity, good enough to tell if it has been seen before. */
#define program_number(inode, size) \
	((uint32_t)((uint64_t)(inode)*GOLDEN_RATIO_PRIME + (uint64_t)(size)))
#define GOLDEN_RATIO_PRIME 0x9e3779b1 /* spreads the inode's bits */

struct process_change {
	uint64_t time;
	uint32_t kind;
	uint32_t pid;
	uint32_t other; /* the parent of a fork, or a program_number */
	int32_t status; /* as wait gives it; for a fork, whether the child is under our ptrace */
};

/* Added to the status of a process that the kernel killed for lack of memory. */
#define STATUS_OUT_OF_MEMORY (1 << 30)
/*
 * In place of the status of one that has only left, or whose end was missed. It reads as an exit.
 */
#define STATUS_UNKNOWN (1 << 29)

/* Who made an mmap call. */
enum mapper {
	MAPPER_UNKNOWN,
	MAPPER_LOADER, /* glibc's, which calls its hook before the code runs */
	MAPPER_HELD,   /* the thread stops for the ptracer as mmap returns */
};

/* A process is mapping a file as code. One call may be reported several times. */
struct mapping_notice {
	uint64_t time;
	uint64_t inode;
	int64_t size;
	uint32_t pid;
	uint32_t mapper;
};

/* ---- What to do at a site ---- */

enum destination {
	TO_MINIMAL = 1,
	TO_MAXIMAL = 2,
	TO_COUNT = 4,
	TO_PRINT = 8,
	TO_EXCEPTION = 16,
	TO_EXTERNAL = 32,
};

#define TO_BUFFER (TO_MINIMAL | TO_MAXIMAL)
#define TO_ANY_WITH_ARGUMENTS (TO_MAXIMAL | TO_PRINT | TO_EXCEPTION | TO_EXTERNAL)
#define TO_ANY_RECORD (TO_MINIMAL | TO_ANY_WITH_ARGUMENTS)
#define TO_ANY (TO_COUNT | TO_ANY_RECORD)

/* These share a word with the destinations. */
enum tracepoint_flag {
	/*
	 * Which loss counter is in use. It flips as destinations change, so that a loss is
	 * charged to the destinations that its hit had.
	 */
	FLAG_SECOND_BANK = 0x100,
	FLAG_SPAN_ENTRY = 0x200,
	FLAG_SPAN_EXIT = 0x400,
	FLAG_RUNTIME_CALL = 0x800,
	FLAG_GUARDED = 0x1000, /* a site's probe may fire when there is no hit */
	FLAG_CALLER = 0x2000,
	FLAG_STACK = 0x4000,     /* never stored: a trigger adds it for one hit */
	FLAG_TIMES = 0x8000,     /* its hits need their thread's times to be up to date */
	FLAG_REDACTED = 0x10000, /* its strings are not read */
};

struct tracepoint_config {
	uint32_t flags;
	uint32_t triggers;      /* a bit for each that counts its hits */
	uint32_t slow_triggers; /* a bit for each that times its span */
	/* The number of the span that an entry opens, or of those that an exit closes; then 0s. */
	uint32_t spans[MAX_CLOSED_SPANS];
};

#define LOSS_BANKS 2 /* see FLAG_SECOND_BANK */

/* One for each CPU and tracepoint. */
struct hit_counters {
	uint64_t counted;  /* hits that need no record */
	uint64_t recorded; /* the others, lost or not */
	uint64_t lost[LOSS_BANKS];
};

enum fetch_flag {
	FETCH_MEMORY = 1,
	FETCH_FOLLOW = 2,
	FETCH_INDEX_UNSIGNED_32 = 4,
	FETCH_INDEX_SIGNED_32 = 8,
	FETCH_UNREADABLE = 16,
	FETCH_THREAD_LOCAL = 32,
};

#define PRECISION_NONE (-1)
#define PRECISION_FROM_ARGUMENT (-2) /* it is the previous argument's value */

/* How to get one argument. See struct operand. */
struct fetch {
	int64_t displacement;
	int32_t follow_offset;
	int16_t precision;
	uint8_t flags;
	uint8_t size;
	uint8_t base;
	uint8_t base_shift;
	uint8_t index;
	uint8_t index_shift;
	uint8_t follow_size;
	uint8_t unused[3];
};

enum caller_base {
	CALLER_UNKNOWN,
	CALLER_FROM_STACK_POINTER,
	CALLER_FROM_FRAME_POINTER,
	CALLER_IN_LINK_REGISTER,
};

/* The return address is stored at base + offset, or `follow_offset` from the address there. */
struct caller_rule {
	int32_t offset;
	int16_t follow_offset;
	uint8_t base;
	uint8_t follows;
};

/* The operand of a test is what the site's first fetch gives. */
enum guard_test {
	GUARD_NONE,
	GUARD_FLAGS, /* `bits` has one for each state of the condition flags that passes */
	GUARD_ZERO,  /* in those `bits` of the operand */
	GUARD_NOT_ZERO,
	GUARD_LEAVES,      /* the operand is an address in none of the `parts` */
	GUARD_NOT_LOOPING, /* for an entry: the thread did not come by a jump that `loops` */
};

#define MAX_FUNCTION_PARTS 2

struct code_range {
	int64_t start; /* from the site */
	uint64_t size;
};

/* When a probe on an instruction of a function is a hit. */
struct guard {
	uint64_t bits;
	struct code_range parts[MAX_FUNCTION_PARTS];
	uint16_t test;
	uint16_t is_off; /* its twin has taken over, though its link may not be closed yet */
	uint16_t loops; /* never a hit: if the test passes, it jumps to an entry, within one call */
	uint16_t skips_callers; /* no hit if the function will return into one of the `parts` */
};

/*
 * An exception or longjmp leaves a function with no exit, so functions are paired by the stack
 * pointer. It is the same at a call's entry and exit, and is 0 for a span that has none.
 */
static inline int call_was_abandoned(uint64_t at_entry, uint64_t now, int is_entering)
{
	return at_entry && (at_entry < now || (at_entry == now && is_entering));
}

static inline int call_may_pair(uint64_t at_entry, uint64_t at_exit)
{
	return !at_entry || !at_exit || at_entry == at_exit;
}

/* A site that has a guard's operand has the stack pointer as its one argument, and then that. */
#define GUARD_OPERAND 1

/* The low half of a probe's cookie: two slots. Its link's generation is the high half. */
#define SLOT_BITS 16
#define site_cookie(tracepoint, site) ((uint32_t)(tracepoint) << SLOT_BITS | (site))
#define cookie_tracepoint(cookie) ((uint32_t)(cookie) >> SLOT_BITS)
#define cookie_site(cookie) ((uint16_t)(cookie))
_Static_assert(MAX_SLOTS <= UINT16_MAX, "a slot takes 16 bits");

/* Registers are copied in groups of this many, and only the groups that a site reads. */
#define REGISTER_GROUP_SIZE 5

struct site_config {
	uint8_t argument_count;
	uint8_t register_groups; /* a bit for each that the fetches read from */
	uint8_t only_string;     /* the sole string with no precision, or WIRE_MAX_ARGUMENTS */
	int8_t nesting;          /* what a hit adds to the number of its thread's open spans */
	uint8_t is_keyed;        /* its last argument is its span's id */
	uint8_t unused[3];
	uint16_t strings;  /* a bit for each argument that is one */
	uint16_t indirect; /* likewise, for those that are more than a register */
	uint8_t registers[WIRE_MAX_ARGUMENTS];
	struct fetch fetches[WIRE_MAX_ARGUMENTS];
	struct caller_rule caller;
	struct guard guard;
};

enum trigger_action {
	ACTION_RESUME,
	ACTION_RESUME_THIS,
	ACTION_SUSPEND,
	ACTION_SUSPEND_THIS,
	ACTION_ABORT,
	ACTION_SEGV,
	ACTION_SNAP,
	ACTION_STACK,
};

#define ACTIONS_BEFORE_RECORD (1 << ACTION_RESUME | 1 << ACTION_RESUME_THIS | 1 << ACTION_STACK)

/* A trigger sends at most this many messages between two ticks, and counts the rest. */
#define TRIGGER_NOTICES_PER_TICK 16

struct trigger_state {
	uint64_t slower_than;
	uint64_t since; /* when it was set; it does not time spans from before that */
	uint64_t delay;
	uint64_t end; /* it fires while delay <= hits < end */
	uint64_t hits;
	uint64_t notices; /* messages in this tick */
	uint64_t unsent;  /* firings that sent none */
	uint32_t action;
	uint32_t unused;
};

struct capture_state {
	uint64_t suspension;
	uint64_t initial_count_since; /* threads from before this start at 0 */
	int32_t initial_count;
	uint32_t max_string_length;
	uint64_t span_epoch; /* goes up when the threads' stacks of open spans become stale */
	uint64_t losses;     /* moves whenever any loss counter has */
	uint64_t losses_without_state;
	uint64_t missed_exits; /* MESSAGE_THREAD_EXITs that did not fit in the ring */
	uint64_t has_timed_requests;
	uint64_t untimed_requests; /* as there was no room for them */
	struct trigger_state triggers[MAX_TRIGGERS];
	uint8_t has_late_counters[MAX_CPUS]; /* by CPU; see late_counters in bpf/counters.h */
};

/* By tid: what was done to a thread's suspend count from outside it. */
struct thread_control {
	int32_t adjustment;
	uint32_t resets; /* when this moves, the count starts again from the initial one */
};

/* ---- What comes through the rings ---- */

enum message_kind {
	MESSAGE_HIT,
	MESSAGE_THREAD_NAME,
	MESSAGE_RENAME, /* for lanes, whose hits send no name; it has only that of a name_message */
	MESSAGE_THREAD_EXIT,
	MESSAGE_TRIGGER,
	MESSAGE_REQUEST,
	/* These come before a hit that has HIT_HAS_CALLER or HIT_HAS_STACK. */
	MESSAGE_CALLER,    /* a return address follows, or 0 */
	MESSAGE_REGISTERS, /* the start of struct pt_regs follows */
	MESSAGE_STACK,
	/* See activity_wire.h. */
	MESSAGE_STACK_START,
	MESSAGE_STACK_WANTED,
	MESSAGE_WAIT,
	MESSAGE_SAMPLE,
	MESSAGE_SIGNAL,
};

/* How long a thread has been off the CPUs. For the rest of the time it was running. */
struct thread_times {
	uint64_t since; /* when the counting began; 0 if there is none */
	uint64_t runnable;
	uint64_t blocked;
};

enum hit_flag {
	/* A hit with long strings comes in pieces, maybe with other threads' messages between. */
	HIT_CONTINUES = 1,
	HIT_IS_CONTINUATION = 2,
	HIT_AFTER_BREAK = 4,
	HIT_HAS_CALLER = 8,
	HIT_HAS_STACK = 16,
	HIT_STACK_END_UNKNOWN = 32,
	HIT_HAS_TIMES = 64, /* it ends with padding to a word, and a struct thread_times */
};

/* A message has only its CPU's low byte, so a ring is shared only within a group this large. */
#define CPU_GROUP_SIZE 256

struct message {
	uint64_t time;
	uint32_t tid;
	uint32_t pid;
	uint16_t site;
	uint16_t unreadable; /* a bit for each argument */
	uint8_t kind;
	uint8_t flags;
	uint8_t destinations;
	uint8_t cpu;
};

/* A hit is a message, a word for each argument, and for each string: its bytes, a NUL, and this. */
enum string_status {
	STRING_OK,
	STRING_NULL,
	STRING_UNREADABLE,
	STRING_CUT,
};

#define STRING_END_SIZE 2 /* the NUL and the status */

struct name_message {
	struct message message;
	char name[THREAD_NAME_SIZE];
	/* How far its time namespace is ahead of the host. */
	int64_t monotonic_shift;
	int64_t boot_shift;
	uint64_t own_tid; /* in its own pid namespace */
};

#define STACK_PIECE_SIZE 1024
#define STACK_COPY_SIZE (128 << 10) /* the most that is copied of one stack */

/* The key under which the tracer stores where a coroutine's stack ends, once it has unwound it. */
struct stack_place {
	uint64_t piece; /* the stack pointer, divided by STACK_PIECE_SIZE */
	uint64_t pid;
};

/* A stack's pieces come in order of address. Those that cannot be read are left out. */
struct stack_message {
	struct message message;
	uint64_t address;
	uint8_t bytes[STACK_PIECE_SIZE];
};

struct trigger_message {
	struct message message;
	uint64_t duration; /* of a slow span */
	uint64_t span_id;
	uint32_t trigger;
	uint32_t still_open;
};

struct request_message {
	struct message message;
	uint64_t socket;
	uint64_t nonce;
};

_Static_assert(sizeof(struct message) == 24 && sizeof(struct fetch) == 24, "no hidden padding");

/* ---- Between libtracenote and the tracer ---- */

/* The first argument of the probe tracenote:control. The comments give the other three. */
enum runtime_call {
	CALL_SUSPEND = 1,       /* 1 or 0 */
	CALL_COUNT_CHANGED = 2, /* count_offset */
	CALL_REQUEST = 3,       /* a socket, a nonce, and a page for the BPF program to touch */
};

/* Found through a note. It has the calls' effects, for a tracer that attaches after them. */
struct tn_runtime_state {
	int64_t count_offset;
	uint32_t suspended;
	uint32_t unused;
};

enum request_kind {
	REQUEST_SET = 1, /* the options follow, with no NUL */
	REQUEST_SNAP = 2,
	REQUEST_REGISTER = 3,
};

#define REQUEST_MAX_TEXT 65536

struct runtime_request {
	uint64_t nonce;
	uint32_t kind;
	uint32_t unused;
};

/* An answer is an int32_t: this at once, and later 0 or a negative errno. */
#define ANSWER_WORKING 1
