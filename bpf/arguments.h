/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Reads a site's arguments into the thread's message. */
#pragma once

#include "thread.h"

#define PAGE_SIZE 4096 /* or a divisor of it, since it only keeps a read within one page */
/* A long string is read so many bytes at a time. A step that ends a page is shorter. */
#define STRING_STEP 128
#define SPARE_STRING_STEPS 4
#define MAX_STRING_STEPS (STRING_MAX_LENGTH / STRING_STEP + SPARE_STRING_STEPS)
#define DEFAULT_STRING_LIMIT 256
/* A single read takes a byte past the limit, to tell if there is more, and a NUL. */
#define STRING_READ_EXTRA 2
#define STRING_AT_ONCE (DEFAULT_STRING_LIMIT + STRING_READ_EXTRA)

/* The registers are copied to the end of the body, where they can be indexed by number. */
#ifdef __TARGET_ARCH_x86
#define REGISTER_COUNT 20
#else
#define REGISTER_COUNT 33
#endif
#define FIRST_REGISTER (BODY_SIZE / WORD_SIZE - REGISTER_COUNT)
_Static_assert(FIRST_REGISTER >= WIRE_MAX_ARGUMENTS,
	       "the registers must not overlap the arguments");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_SLOTS);
	__type(key, uint32_t);
	__type(value, struct site_config);
} sites SEC(".maps");

static __always_inline uint64_t register_value(const struct thread_state *thread, uint64_t number)
{
	KEEP_CHECKS(number);
	return number < REGISTER_COUNT ? thread->body.words[FIRST_REGISTER + number] : 0;
}

/* bpf_copy_from_user is slower, but can fault the page in. */
static __always_inline long load(uint64_t *value, uint64_t size, uint64_t address)
{
	*value = 0;
	KEEP_CHECKS(size);
	if (size > sizeof(*value))
		return -1;
	if (bpf_probe_read_user(value, size, (const void *)address) == 0)
		return 0;
	return bpf_copy_from_user(value, size, (const void *)address);
}

/* Cutting the value to its size, and extending it, is left to the tracer. */
__noinline int fetch_argument(struct thread_state *thread, const struct site_config *site,
			      uint64_t number)
{
	const struct fetch *fetch;
	uint64_t *value, index;
	bool failed;

	if (!thread || !site || number >= WIRE_MAX_ARGUMENTS)
		return 0;
	fetch = &site->fetches[number];
	value = &thread->body.words[number];
	index = register_value(thread, fetch->index);
	if (fetch->flags & FETCH_INDEX_UNSIGNED_32)
		index = (uint32_t)index;
	if (fetch->flags & FETCH_INDEX_SIGNED_32)
		index = (int64_t)(int32_t)index;
	*value = (register_value(thread, fetch->base) >> fetch->base_shift) +
		 (index << fetch->index_shift) + fetch->displacement;
	if (fetch->flags & FETCH_THREAD_LOCAL)
		*value += read_thread_pointer(current_task());
	failed = fetch->flags & FETCH_UNREADABLE;
	if (!failed && (fetch->flags & FETCH_MEMORY))
		failed = load(value, fetch->size, *value);
	if (!failed && (fetch->flags & FETCH_FOLLOW))
		failed = load(value, fetch->follow_size, *value + fetch->follow_offset);
	if (failed)
		thread->message.unreadable |= 1 << number;
	return 0;
}

__noinline int fetch_indirect_arguments(struct thread_state *thread, const struct site_config *site)
{
	for (uint64_t i = 0; site && i < WIRE_MAX_ARGUMENTS; i++) {
		if (site->indirect & (1 << i))
			fetch_argument(thread, site, i);
	}
	return 0;
}

/* The verifier allows only constant offsets into `registers`, hence the copy. */
static __always_inline void read_arguments_inline(struct thread_state *thread,
						  const struct site_config *site,
						  const uint64_t *registers)
{
	const uint32_t groups = site->register_groups;

#pragma unroll
	for (int first = 0; first < REGISTER_COUNT; first += REGISTER_GROUP_SIZE) {
		if (!(groups & 1 << first / REGISTER_GROUP_SIZE))
			continue;
#pragma unroll
		for (int i = first; i < first + REGISTER_GROUP_SIZE && i < REGISTER_COUNT; i++)
			thread->body.words[FIRST_REGISTER + i] = READ_ONCE(registers[i]);
	}
#pragma unroll
	for (uint32_t i = 0; i < WIRE_MAX_ARGUMENTS; i++) {
		if (i >= site->argument_count)
			break;
		thread->body.words[i] = register_value(thread, site->registers[i]);
	}
	thread->used = site->argument_count * sizeof(uint64_t);
	if (UNLIKELY(site->indirect))
		fetch_indirect_arguments(thread, site);
}

static __noinline void read_arguments(struct thread_state *thread, const struct site_config *site,
				      const uint64_t *registers)
{
	read_arguments_inline(thread, site, registers);
}

/* A continuation starts with the arguments again, as the strings still to be read need them. */
__noinline int send_piece(struct thread_state *thread)
{
	if (!thread)
		return 0;
	thread->message.flags |= HIT_CONTINUES;
	if (!thread->has_lost_piece && send(thread, thread->used))
		thread->has_lost_piece = true;
	thread->message.flags = (thread->message.flags & ~HIT_CONTINUES) | HIT_IS_CONTINUATION;
	thread->used = WIRE_MAX_ARGUMENTS * sizeof(uint64_t);
	return 0;
}

/*
 * Appends up to `size` bytes, all from one page, and stops at a NUL. Returns how many came before
 * it, or a negative number. There is always room for the string's end afterwards.
 */
__noinline int append_text(struct thread_state *thread, uint64_t address, uint64_t size)
{
	uint64_t offset;
	uint8_t *out;
	long length;

	if (!thread)
		return -1;
	if (thread->used > BODY_SIZE - STRING_STEP - STRING_END_SIZE)
		send_piece(thread);
	offset = thread->used;
	KEEP_CHECKS(offset);
	if (offset > BODY_SIZE - STRING_STEP - STRING_END_SIZE || size > STRING_STEP)
		return -1;
	KEEP_CHECKS(size);
	if (size < 1)
		return -1;
	out = &thread->body.bytes[offset];
	length = bpf_probe_read_user_str(out, size, (const void *)address);
	/* That fails on a page that the process has not touched yet. This faults it in. */
	if (length < 0 && bpf_copy_from_user(out, 1, (const void *)address) == 0)
		length = bpf_probe_read_user_str(out, size, (const void *)address);
	if (length < 0)
		return -1;
	/* Older kernels leave the NUL out of the count when nothing comes before it. */
	if (length == 0)
		length = 1;
	/* With the buffer full, the last byte was replaced by a NUL, which it may not have been. */
	if ((uint64_t)length == size) {
		uint64_t last = size - 1;

		KEEP_CHECKS(last);
		if (last >= STRING_STEP ||
		    bpf_copy_from_user(out + last, 1, (const void *)(address + last)))
			return -1;
		length += out[last] != '\0';
	}
	thread->used = offset + length - 1;
	return (int)length - 1;
}

static __always_inline void end_string(struct thread_state *thread, enum string_status status)
{
	uint64_t offset;

	if (thread->used > BODY_SIZE - STRING_END_SIZE)
		send_piece(thread);
	offset = thread->used;
	KEEP_CHECKS(offset);
	if (offset > BODY_SIZE - STRING_END_SIZE)
		return;
	thread->body.bytes[offset] = '\0';
	thread->body.bytes[offset + 1] = status;
	thread->used = offset + STRING_END_SIZE;
}

/*
 * Returns an enum string_status, or -1 if there is no NUL in the first `most` bytes. It reads no
 * byte past either, as the next page may not be mapped.
 */
__noinline int append_string(struct thread_state *thread, uint64_t address, uint64_t most)
{
	const uint64_t start = address, end = address + most;

	for (int step = 0; step < MAX_STRING_STEPS && address != end; step++) {
		uint64_t size = STRING_STEP - address % STRING_STEP;
		int length;

		if (address % PAGE_SIZE <= PAGE_SIZE - STRING_STEP)
			size = STRING_STEP;
		if (size > end - address)
			size = end - address;
		length = append_text(thread, address, size);
		if (length < 0)
			return address == start ? STRING_UNREADABLE : STRING_CUT;
		if ((uint64_t)length < size)
			return STRING_OK;
		address += size;
	}
	return -1;
}

__noinline int read_string(struct thread_state *thread, const struct site_config *site,
			   uint64_t number)
{
	const uint64_t limit = state.max_string_length;
	int32_t precision;
	uint64_t address, most;
	int status;

	if (!thread || !site || number >= WIRE_MAX_ARGUMENTS)
		return 0;
	address = thread->body.words[number];
	precision = site->fetches[number].precision;
	if (precision == PRECISION_FROM_ARGUMENT) {
		uint64_t before = number - 1;

		KEEP_CHECKS(before);
		if (before < WIRE_MAX_ARGUMENTS) {
			const uint32_t size = site->fetches[before].size;

			precision = (int32_t)thread->body.words[before];
			/* The rest of a narrow length's register may hold anything. */
			if (size < sizeof(precision))
				precision &= (1 << 8 * size) - 1;
		}
		/* With its length unknown, a string cannot be read either. */
		thread->message.unreadable |= (thread->message.unreadable << 1) & (1 << number);
	}
	/* One byte past the limit tells a string that was cut from one that just fits. */
	most = precision >= 0 && (uint64_t)precision <= limit ? (uint64_t)precision : limit + 1;
	if (thread->message.unreadable & (1 << number))
		status = STRING_UNREADABLE;
	else
		status = address ? append_string(thread, address, most) : STRING_NULL;
	if (status < 0) {
		thread->used -= most > limit;
		status = most > limit ? STRING_CUT : STRING_OK;
	}
	end_string(thread, status);
	return 0;
}

/* The fast path, for a string with no precision. Returns false, appending nothing, on failure. */
static __always_inline bool read_string_at_once(struct thread_state *thread, uint64_t number)
{
	uint64_t offset = thread->used, limit = state.max_string_length,
		 size = limit + STRING_READ_EXTRA, length;
	const void *address = (const void *)thread->body.words[number];
	uint8_t status = STRING_OK, *text;

	KEEP_CHECKS(offset);
	if (UNLIKELY(offset > BODY_SIZE - STRING_AT_ONCE || !address || thread->message.unreadable))
		return false;
	text = &thread->body.bytes[offset];
	KEEP_CHECKS(size);
	if (size > STRING_AT_ONCE)
		size = STRING_AT_ONCE;
	/* An error turns into a large length, as does the 0 that Linux 6.1 gives for "". */
	length = bpf_probe_read_user_str(text, size, address) - 1;
	if (UNLIKELY(length > limit && length < STRING_AT_ONCE)) {
		length = limit;
		status = STRING_CUT;
	}
	KEEP_CHECKS(length);
	if (UNLIKELY(length > STRING_AT_ONCE - STRING_END_SIZE))
		return false;
	text[length] = '\0';
	text[length + 1] = status;
	thread->used += length + STRING_END_SIZE;
	return true;
}

__noinline int read_each_string(struct thread_state *thread, const struct site_config *site)
{
	for (uint64_t i = 0; thread && site && i < WIRE_MAX_ARGUMENTS && site->strings >> i; i++) {
		if (!(site->strings & (1 << i)))
			continue;
		if (i == site->only_string || site->fetches[i].precision != PRECISION_NONE ||
		    !read_string_at_once(thread, i))
			read_string(thread, site, i);
	}
	return 0;
}

/* A site's only string is tried here, which saves a call. */
static __always_inline void read_strings(struct thread_state *thread,
					 const struct site_config *site)
{
	uint64_t only = site->only_string;

	KEEP_CHECKS(only);
	if (only >= WIRE_MAX_ARGUMENTS || !read_string_at_once(thread, only))
		read_each_string(thread, site);
}
