#include "store/history.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "store/history_file.h"

#define BLOCK_CAPACITY sizeof(((struct history_block *)NULL)->bytes)
/* With one block, a chain would be empty each time that it wrapped. */
#define MIN_CHAIN_BLOCKS 2

/* What only a living tracer needs to know of a block. */
struct block_notes {
	uint32_t next;
	uint16_t records; /* that start in it */
	bool holds_exceptions;
	uint64_t first_time;
};

struct history {
	int fd;
	size_t size;
	struct history_header *header;
	struct history_block *blocks; /* the header stands in the place of block 0 */
	struct block_notes *notes;
	uint32_t block_end;
	uint32_t never_used; /* the first such block */
	uint32_t chain_limit;
	uint64_t last_chain_id;
	struct chain *chains; /* those with a living writer */
	struct chain exceptions;
	struct chain losses;
	struct chain retired;            /* the blocks of threads that have exited, in that order */
	struct history_totals totals[2]; /* threads, then exceptions */
	struct buffer encoded;
};

int history_new(int fd, uint64_t size, uint64_t chain_size, struct history **made)
{
	const uint64_t chain_blocks = (chain_size + HISTORY_BLOCK_SIZE - 1) / HISTORY_BLOCK_SIZE;
	/* Allocated now, because a full disk would later be a SIGBUS. */
	const int failure = posix_fallocate(fd, 0, (off_t)(size -= size % HISTORY_BLOCK_SIZE));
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
		fd, size, memory, memory, .block_end = size / HISTORY_BLOCK_SIZE, .never_used = 1
	};
	history->notes = memory_zeroed(history->block_end, sizeof(*history->notes));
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
	free(history->notes);
	free(history);
}

static uint32_t take_oldest(struct history *history, struct chain *chain)
{
	const uint32_t block = chain->oldest;
	const struct block_notes *notes = &history->notes[block];
	struct history_totals *totals = &history->totals[notes->holds_exceptions];

	chain->oldest = notes->next;
	if (--chain->block_count == 0)
		chain->newest = 0;
	chain->records -= notes->records;
	totals->records -= notes->records;
	totals->overwritten += notes->records;
	return block;
}

static void link_blocks(struct history *history, struct chain *chain, uint32_t first, uint32_t last,
			uint32_t count)
{
	if (chain->newest)
		history->notes[chain->newest].next = first;
	else
		chain->oldest = first;
	chain->newest = last;
	chain->block_count += count;
}

/* The longest chain gives way, so a busy thread never takes from one that has less. */
static struct chain *choose_victim(struct history *history, struct chain *needy, bool can_wrap)
{
	struct chain *victim = can_wrap ? needy : NULL;

	if (history->retired.block_count)
		return &history->retired;
	for (struct chain *chain = history->chains; chain; chain = chain->next) {
		if (chain != needy &&
		    (!victim || chain->block_count > victim->block_count + (victim == needy)))
			victim = chain;
	}
	return victim ? victim : needy;
}

/* `pinned` is the block in which the record being written starts, or 0. */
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
	history->notes[index] =
		(struct block_notes){ .holds_exceptions = chain == &history->exceptions };
	link_blocks(history, chain, index, index, 1);
	block = &history->blocks[index];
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
		history->notes[chain->newest].first_time = time;
		codec_reset(&chain->codec);
	}
	return block;
}

static void append(struct history *history, struct chain *chain, const struct record *record)
{
	struct history_block *block = start_entry(history, chain, record->time);
	const uint32_t start = chain->newest;

	if (record->site) {
		history->notes[start].records++;
		history->totals[chain == &history->exceptions].records++;
		chain->records++;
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

	history->header->records++;
	/* Most hits follow another in their thread's block, and are encoded in place. */
	if (UNLIKELY(!chain->newest || block->first_entry == NO_ENTRY_STARTS ||
		     block->used + codec_hit_bound(hit) > BLOCK_CAPACITY ||
		     !codec_is_ready_for(&chain->codec, hit, &chain->thread))) {
		append(history, chain, hit);
		return;
	}
	history->notes[chain->newest].records++;
	history->totals[0].records++;
	chain->records++;
	end = codec_store_hit(&chain->codec, hit, 0, block->bytes + block->used);
	atomic_signal_fence(memory_order_seq_cst);
	block->used = end - block->bytes;
}

void history_add(struct history *history, struct chain *chain, const struct record *record,
		 unsigned int destinations)
{
	if (!record->site) {
		history->header->lost += record->loss.count;
		history->totals[0].lost += destinations & TO_BUFFER ? record->loss.count : 0;
		history->totals[1].lost += destinations & TO_EXCEPTION ? record->loss.count : 0;
		append(history, &history->losses, record);
		return;
	}
	if (destinations & TO_MAXIMAL)
		history_add_maximal(history, chain, record);
	else
		history->header->records++;
	if ((destinations & TO_BUFFER) == TO_MINIMAL) {
		const struct record minimal = record_as_minimal(record);

		append(history, chain, &minimal);
	}
	if (destinations & TO_EXCEPTION)
		append(history, &history->exceptions, record);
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

struct history_totals history_totals(const struct history *history, unsigned int destination)
{
	return history->totals[destination == TO_EXCEPTION];
}

uint64_t history_oldest_time(const struct history *history, const struct chain *chain)
{
	uint32_t block = chain->oldest;

	for (uint32_t i = 0; i < chain->block_count; i++, block = history->notes[block].next) {
		if (history->notes[block].first_time)
			return history->notes[block].first_time;
	}
	return 0;
}
