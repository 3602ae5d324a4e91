#include "trace/overlap.h"

#include "util/hash.h"

/* Past this, all threads are taken for new, which cuts their open spans. */
#define MAX_THREADS 262144
/* Of more records than this in one nanosecond, a repeat may get through. */
#define MAX_SIMULTANEOUS 1024

struct file_thread {
	struct {
		const struct trace_reader *file;
		uint32_t pid;
		uint32_t tid;
	} key;
	UT_hash_handle hh;
};

struct given_record {
	const struct trace_reader *file;
	enum record_kind kind;
	const struct site *site; /* NULL unless it is a hit */
	uint64_t number;         /* a loss's count, or else the tid of any thread */
};

struct overlap {
	struct trace_reader *first;
	struct file_thread *threads; /* that each file has had a hit of */
	uint64_t time;
	VECTOR(struct given_record) given; /* at that time */
};

bool facts_share_recording(const struct trace_facts *a, const struct trace_facts *b)
{
	const struct session *one = &a->session, *other = &b->session;

	return one->host && other->host && one->start_time &&
	       one->start_time == other->start_time && strcmp(one->host, other->host) == 0 &&
	       strcmp(one->recorder, other->recorder) == 0;
}

struct overlap *overlap_new(struct trace_reader *first)
{
	return memory_copy(&(struct overlap){ first }, sizeof(struct overlap));
}

void overlap_free(struct overlap *overlap)
{
	hash_release_all(overlap->threads, free);
	vector_free(&overlap->given);
	free(overlap);
}

static bool is_repeat(struct overlap *overlap, const struct trace_reader *file,
		      const struct record *record)
{
	const struct given_record own = { file, record->kind, record->site,
					  record->thread ? record->thread->tid
							 : record->loss.count };

	if (record->time != overlap->time || overlap->given.count == MAX_SIMULTANEOUS)
		overlap->given.count = 0;
	overlap->time = record->time;
	vector_for_each(given, &overlap->given) {
		if (given->file != file && given->kind == own.kind && given->site == own.site &&
		    given->number == own.number)
			return true;
	}
	vector_push(&overlap->given, own);
	return false;
}

static bool is_first_of_thread(struct overlap *overlap, const struct trace_reader *file,
			       const struct thread *thread)
{
	struct file_thread wanted, *found;

	memset(&wanted, 0, sizeof(wanted));
	wanted.key = (typeof(wanted.key)){ file, thread->pid, thread->tid };
	HASH_FIND(hh, overlap->threads, &wanted.key, sizeof(wanted.key), found);
	if (found)
		return false;
	if (HASH_COUNT(overlap->threads) == MAX_THREADS)
		hash_release_all(overlap->threads, free);
	found = memory_copy(&wanted, sizeof(wanted));
	HASH_ADD(hh, overlap->threads, key, sizeof(found->key), found);
	return true;
}

bool overlap_take(struct overlap *overlap, const struct trace_reader *file, struct record *record)
{
	if (record->kind == RECORD_HIT) {
		record->site = trace_reader_share_site(overlap->first, file);
		/* What the thread did just before may have been overwritten, and be in no file. */
		if (is_first_of_thread(overlap, file, record->thread))
			record->flags |= RECORD_AFTER_BREAK;
	}
	return !is_repeat(overlap, file, record);
}
