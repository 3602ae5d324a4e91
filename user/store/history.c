#include "store/history.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "store/history_file.h"

#define BLOCK_CAPACITY sizeof(((struct history_block *)NULL)->bytes)
/* With one block, a chain would be empty each time that it wrapped. */
#define MIN_CHAIN_BLOCKS 2
/* Threads share these by tid, so that one which waits often pushes out few others' records. */
#define ACTIVITY_CHAINS 256

/* What is kept for each block outside the file, since `recover` does not need it. */
struct block_info {
	uint32_t next;
	uint16_t records; /* that start in it */
	uint16_t kernel_records[KERNEL_SOURCE_COUNT];
	bool holds_exceptions;
	uint64_t first_time;
	struct keyed_overwrites keyed; /* what overwriting it would lose */
};

struct history {
	int fd;
	uint64_t size_limit;
	size_t size; /* that, rounded down to whole blocks */
	struct history_header *header;
	struct history_block *blocks; /* the header stands in the place of block 0 */
	struct block_info *info;
	uint32_t block_end;   /* one past the last block */
	uint32_t never_used;  /* the first block that no chain has had yet */
	uint32_t chain_limit; /* in blocks */
	uint64_t last_chain_id;
	struct chain *chains; /* those that are still written to */
	struct chain exceptions;
	struct chain losses;
	struct chain crashes;
	struct chain *activities; /* NULL until the first wait or sample */
	uint64_t kernel_overwritten[KERNEL_SOURCE_COUNT];
	struct chain retired; /* the blocks of threads that have exited, in that order */
	struct record_totals thread_totals;
	struct record_totals exception_totals;
	struct buffer encoded;
};

int history_new(int fd, uint64_t size_limit, uint64_t chain_size, struct history **made)
{
	const uint64_t chain_blocks = (chain_size + HISTORY_BLOCK_SIZE - 1) / HISTORY_BLOCK_SIZE;
	const size_t size = size_limit - size_limit % HISTORY_BLOCK_SIZE;
	/* Allocated up front, because a write to the mapping on a full disk would be a SIGBUS. */
	const int failure = posix_fallocate(fd, 0, (off_t)size);
	void *memory = failure ? MAP_FAILED
			       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
				      fd, 0);
	struct history *history;

	if (memory == MAP_FAILED) {
		const int result = failure ? -failure : errno_code();

		close(fd);
		return result;
	}
	history = *made = memory_zeroed(1, sizeof(*history));
	*history = (struct history){
		.fd = fd,
		.size_limit = size_limit,
		.size = size,
		.header = memory,
		.blocks = memory,
		.block_end = size / HISTORY_BLOCK_SIZE,
		.never_used = 1,
	};
	history->info = memory_zeroed(history->block_end, sizeof(*history->info));
	history->chain_limit =
		chain_blocks < history->block_end ? chain_blocks : history->block_end;
	if (history->chain_limit < MIN_CHAIN_BLOCKS)
		history->chain_limit = MIN_CHAIN_BLOCKS;
	memcpy(history->header->magic, HISTORY_MAGIC, sizeof(history->header->magic));
	return 0;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	munmap(history->header, history->size);
	close(history->fd);
	buffer_free(&history->encoded);
	free(history->activities);
	free(history->info);
	free(history);
}

static struct record_totals *totals_of(struct history *history, bool of_exceptions)
{
	return of_exceptions ? &history->exception_totals : &history->thread_totals;
}

static uint32_t take_oldest(struct history *history, struct chain *chain)
{
	const uint32_t block = chain->oldest;
	const struct block_info *info = &history->info[block];
	struct record_totals *totals = totals_of(history, info->holds_exceptions);
	struct keyed_overwrites *overwrites = &history->header->overwrites;

	overwrites->any = MAX(overwrites->any, info->keyed.any);
	overwrites->entry = MAX(overwrites->entry, info->keyed.entry);
	chain->oldest = info->next;
	if (--chain->block_count == 0)
		chain->newest = 0;
	chain->records -= info->records;
	totals->records -= info->records;
	totals->overwritten += info->records;
	for (size_t i = 0; i < KERNEL_SOURCE_COUNT; i++)
		history->kernel_overwritten[i] += info->kernel_records[i];
	return block;
}

static void link_blocks(struct history *history, struct chain *chain, uint32_t first, uint32_t last,
			uint32_t count)
{
	if (chain->newest)
		history->info[chain->newest].next = first;
	else
		chain->oldest = first;
	chain->newest = last;
	chain->block_count += count;
}

/*
 * The chain that gives up a block when none is free: exited threads first, and then the longest.
 * So a busy thread never takes from a thread that has less.
 */
static struct chain *choose_victim(struct history *history, struct chain *growing, bool can_wrap)
{
	struct chain *victim = can_wrap ? growing : NULL;

	if (history->retired.block_count)
		return &history->retired;
	for (struct chain *chain = history->chains; chain; chain = chain->next) {
		if (chain != growing &&
		    (!victim || chain->block_count > victim->block_count + (victim == growing)))
			victim = chain;
	}
	return victim ? victim : growing;
}

/* Adds a block. `pinned` is where the record being written starts, or 0. It is not reused. */
static struct history_block *extend(struct history *history, struct chain *chain, uint32_t pinned)
{
	const bool can_wrap = chain->block_count && chain->oldest != pinned;
	struct history_block *block;
	uint32_t index;

	if (can_wrap && chain->block_count >= history->chain_limit)
		index = take_oldest(history, chain);
	else if (history->never_used < history->block_end)
		index = history->never_used++;
	else
		index = take_oldest(history, choose_victim(history, chain, can_wrap));
	history->info[index] =
		(struct block_info){ .holds_exceptions = chain == &history->exceptions };
	link_blocks(history, chain, index, index, 1);
	block = &history->blocks[index];
	/* The block is marked free while it is reset, in case the tracer dies in between. */
	block->chain = 0;
	atomic_signal_fence(memory_order_seq_cst);
	block->sequence = chain->next_sequence++;
	block->used = 0;
	block->first_entry = NO_ENTRY_STARTS;
	atomic_signal_fence(memory_order_seq_cst);
	block->chain = chain->id;
	return block;
}

static struct history_block *start_entry(struct history *history, struct chain *chain,
					 uint64_t time)
{
	struct history_block *block = &history->blocks[chain->newest];

	if (!chain->id) {
		chain->id = ++history->last_chain_id;
		chain->codec = (struct codec){ .threads = &chain->thread, .thread_count = 1 };
		DL_APPEND(history->chains, chain);
	}
	if (!chain->newest || block->used == BLOCK_CAPACITY)
		block = extend(history, chain, 0);
	if (block->first_entry == NO_ENTRY_STARTS) {
		block->first_entry = block->used;
		history->info[chain->newest].first_time = time;
		codec_reset(&chain->codec);
	}
	return block;
}

static void append(struct history *history, struct chain *chain, const struct record *record)
{
	struct history_block *block = start_entry(history, chain, record->time);
	const uint32_t start = chain->newest;

	if (record->kind == RECORD_HIT) {
		history->info[start].records++;
		totals_of(history, chain == &history->exceptions)->records++;
		chain->records++;
		if (record->site->is_keyed)
			history->info[start].keyed.any = record->time;
		if (record->site->is_keyed && record->site->type == TYPE_ENTRY)
			history->info[start].keyed.entry = record->time;
	} else if (!record_is_loss(record) && record_kernel_source(record) < KERNEL_SOURCE_COUNT) {
		history->info[start].kernel_records[record_kernel_source(record)]++;
	}
	history->encoded.length = 0;
	codec_encode(&chain->codec, record, &history->encoded);
	for (size_t done = 0;; block = extend(history, chain, start)) {
		const size_t left = history->encoded.length - done,
			     room = BLOCK_CAPACITY - block->used;
		const size_t size = left < room ? left : room;

		memcpy(block->bytes + block->used, history->encoded.data + done, size);
		atomic_signal_fence(memory_order_seq_cst);
		block->used += size;
		done += size;
		if (size == left)
			return;
	}
}

void history_add_maximal(struct history *history, struct chain *chain, const struct record *hit)
{
	struct history_block *block = &history->blocks[chain->newest];
	const char *end;

	/* Most hits follow another in their thread's block, and are encoded in place. */
	if (UNLIKELY(!chain->newest || block->first_entry == NO_ENTRY_STARTS ||
		     block->used + codec_hit_bound(hit) > BLOCK_CAPACITY ||
		     !codec_is_ready_for(&chain->codec, hit, &chain->thread))) {
		history->header->records++;
		append(history, chain, hit);
		return;
	}
	history->info[chain->newest].records++;
	history->thread_totals.records++;
	chain->records++;
	end = codec_store_hit(&chain->codec, hit, 0, block->bytes + block->used);
	/*
	 * This store comes after the loads from the block's header. The two are at the same offset
	 * in their pages, so the CPU would make those loads wait for it (4K aliasing).
	 */
	history->header->records++;
	atomic_signal_fence(memory_order_seq_cst);
	block->used = end - block->bytes;
}

static struct chain *own_chain_for(struct history *history, const struct record *record)
{
	if (record_is_thread_state(record))
		return &history->crashes;
	if (record->kind != RECORD_WAIT && record->kind != RECORD_SAMPLE)
		return &history->losses;
	if (!history->activities)
		history->activities = memory_zeroed(ACTIVITY_CHAINS, sizeof(struct chain));
	return &history->activities[record->thread->tid % ACTIVITY_CHAINS];
}

void history_add(struct history *history, struct chain *chain, const struct record *record,
		 unsigned int destinations)
{
	if (record->kind == RECORD_LOSS) {
		history->header->lost += record->loss.count;
		history->thread_totals.lost += destinations & TO_BUFFER ? record->loss.count : 0;
		history->exception_totals.lost +=
			destinations & TO_EXCEPTION ? record->loss.count : 0;
	}
	if (record->kind != RECORD_HIT) {
		kernel_tally_count(&history->header->kernel, record);
		append(history, own_chain_for(history, record), record);
		return;
	}
	if ((destinations & TO_MAXIMAL) && !record->site->is_keyed)
		history_add_maximal(history, chain, record);
	else
		history->header->records++;
	if ((destinations & TO_MAXIMAL) && record->site->is_keyed)
		append(history, chain, record);
	if ((destinations & TO_BUFFER) == TO_MINIMAL) {
		const struct record minimal = record_as_minimal(record);

		append(history, chain, &minimal);
	}
	if (destinations & TO_EXCEPTION)
		append(history, &history->exceptions, record);
}

void history_count_overwritten(struct history *history, uint64_t count, unsigned int destinations)
{
	history->header->records += destinations & TO_HISTORY ? count : 0;
	history->thread_totals.overwritten += destinations & TO_BUFFER ? count : 0;
	history->exception_totals.overwritten += destinations & TO_EXCEPTION ? count : 0;
}

void history_retire(struct history *history, struct chain *chain)
{
	if (chain->block_count)
		link_blocks(history, &history->retired, chain->oldest, chain->newest,
			    chain->block_count);
	if (chain->id)
		DL_DELETE(history->chains, chain);
	*chain = (struct chain){ 0 };
}

const void *history_memory(const struct history *history, size_t *size)
{
	*size = history_bytes_used(history);
	return history->header;
}

size_t history_bytes_used(const struct history *history)
{
	return (size_t)history->never_used * HISTORY_BLOCK_SIZE;
}

uint64_t history_size_limit(const struct history *history)
{
	return history->size_limit;
}

struct record_totals history_totals(const struct history *history, unsigned int destination)
{
	return destination == TO_EXCEPTION ? history->exception_totals : history->thread_totals;
}

struct kernel_tally history_kernel_tally(const struct history *history)
{
	struct kernel_tally tally = history->header->kernel;

	for (size_t i = 0; i < KERNEL_SOURCE_COUNT; i++) {
		tally.of[i].overwritten = history->kernel_overwritten[i];
		tally.of[i].records -= tally.of[i].overwritten;
	}
	return tally;
}

uint64_t history_oldest_time(const struct history *history, const struct chain *chain)
{
	uint32_t block = chain->oldest;

	for (uint32_t i = 0; i < chain->block_count; i++, block = history->info[block].next) {
		if (history->info[block].first_time)
			return history->info[block].first_time;
	}
	return 0;
}
