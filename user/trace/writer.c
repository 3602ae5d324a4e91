#include "trace/writer.h"

#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "os/clock.h"
#include "os/file.h"
#include "records/codec.h"
#include "trace/backlog.h"
#include "trace/chunk.h"
#include "trace/index.h"
#include "trace/site_entry.h"

#define CHUNK_TARGET_SIZE (256 << 10)
#define COMPRESSION_LEVEL 1
/*
 * When chunks fill within this time, the usual level would take a twentieth of a core. The settings
 * below, whose table fits the L1 cache, take little over half of that, and make a larger file.
 */
#define FLOOD_CHUNK_TIME (20 * MILLISECOND)
#define FLOOD_COMPRESSION_LEVEL (-7)
#define FLOOD_HASH_BITS 10
#define FLOOD_SHORTEST_MATCH 7
/*
 * At the lane's rates even those take a fifth of a core, and records would be lost for it. So
 * unless they halve the size, only one chunk in so many is compressed, to see if that has changed.
 */
#define PEAK_CHUNK_TIME (4 * MILLISECOND)
#define PEAK_TRIAL_INTERVAL 32

struct trace_writer {
	int fd;
	int (*send)(void *context, struct buffer *chunk);
	void *context;
	bool may_write_behind;
	bool has_filled_chunk;  /* since the last trace_writer_flush */
	bool compresses_poorly; /* as of the last trial */
	struct backlog backlog;
	int failure;
	uint64_t size;
	uint32_t sequence;
	uint64_t records; /* in the file or in `entries` */
	uint64_t failed_records;
	struct buffer session; /* encoded, for the first chunk */
	struct buffer entries;
	struct buffer chunk; /* `entries`, compressed and with a header */
	uint64_t chunk_records;
	uint64_t chunk_lost; /* the sum of the losses in `entries` */
	struct kernel_tally chunk_kernel;
	struct kernel_tally kernel;  /* as `records` and `failed_records` */
	struct record latest;        /* for its time */
	uint64_t chunk_start;        /* its time when `entries` was last empty */
	uint32_t attempt;            /* counts chunks, written or not, from 1 */
	VECTOR(uint32_t) defined_in; /* the attempt that last defined each site */
	VECTOR(uint32_t) frame_defined_in;
	struct chunk_run run; /* of `entries` alone */
	trace_index index;
	struct codec codec;
	struct thread threads[CODEC_MAX_THREADS];
	ZSTD_CCtx *compressor;
};

static void start_chunk(struct trace_writer *writer)
{
	writer->entries.length = 0;
	writer->chunk_records = 0;
	writer->chunk_lost = 0;
	writer->chunk_kernel = (struct kernel_tally){ 0 };
	writer->chunk_start = writer->latest.time;
	writer->attempt++;
	writer->run = EMPTY_CHUNK_RUN;
	codec_reset(&writer->codec);
	if (!writer->sequence)
		buffer_add(&writer->entries, writer->session.data, writer->session.length);
}

struct trace_writer *trace_writer_new(int fd, const struct session *session)
{
	struct trace_writer *writer = memory_zeroed(1, sizeof(*writer));

	writer->fd = fd;
	writer->codec =
		(struct codec){ .threads = writer->threads, .thread_count = CODEC_MAX_THREADS };
	writer->compressor = ZSTD_createCCtx();
	session_encode(session, &writer->session);
	start_chunk(writer);
	return writer;
}

void trace_writer_divert(struct trace_writer *writer, int (*send)(void *context, struct buffer *),
			 void *context)
{
	writer->send = send;
	writer->context = context;
}

void trace_writer_allow_delay(struct trace_writer *writer)
{
	writer->may_write_behind = true;
}

void trace_writer_free(struct trace_writer *writer)
{
	if (!writer)
		return;
	backlog_wait(&writer->backlog, writer->fd, writer->size, &(struct chunk_tally){ 0 });
	ZSTD_freeCCtx(writer->compressor);
	buffer_free(&writer->session);
	buffer_free(&writer->entries);
	buffer_free(&writer->chunk);
	vector_free(&writer->defined_in);
	vector_free(&writer->index);
	vector_free(&writer->frame_defined_in);
	free(writer);
}

static void choose_compression(const struct trace_writer *writer)
{
	const uint64_t time = writer->latest.time - writer->chunk_start;
	const bool is_flood = writer->chunk_records &&
			      writer->entries.length >= CHUNK_TARGET_SIZE &&
			      time < FLOOD_CHUNK_TIME;
	const bool skips = is_flood && time < PEAK_CHUNK_TIME && writer->may_write_behind &&
			   writer->compresses_poorly && writer->sequence % PEAK_TRIAL_INTERVAL;

	ZSTD_CCtx_reset(writer->compressor, ZSTD_reset_session_and_parameters);
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel,
			       skips      ? ZSTD_minCLevel()
			       : is_flood ? FLOOD_COMPRESSION_LEVEL
					  : COMPRESSION_LEVEL);
	if (is_flood) {
		ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_hashLog, FLOOD_HASH_BITS);
		ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_minMatch, FLOOD_SHORTEST_MATCH);
	}
}

static int build_chunk(struct trace_writer *writer)
{
	const size_t bound = ZSTD_compressBound(writer->entries.length);
	struct chunk_header header = { CHUNK_MAGIC, writer->sequence, writer->entries.length };
	char *start;
	size_t size;

	writer->chunk.length = 0;
	if (!writer->sequence) {
		struct file_header file = { TRACE_MAGIC, TRACE_MAJOR_VERSION, TRACE_MINOR_VERSION };

		file.checksum = header_checksum(&file);
		buffer_add(&writer->chunk, &file, sizeof(file));
	}
	if (!writer->compressor)
		return -ENOMEM;
	choose_compression(writer);
	start = buffer_reserve(&writer->chunk, sizeof(header) + bound);
	size = ZSTD_compress2(writer->compressor, start + sizeof(header), bound,
			      writer->entries.data, writer->entries.length);
	if (ZSTD_isError(size))
		return -ENOMEM;
	if (writer->sequence % PEAK_TRIAL_INTERVAL == 0)
		writer->compresses_poorly = writer->sequence && size > writer->entries.length / 2;
	header.stored_size = size;
	header.stored_checksum = crc32(0, (const Bytef *)start + sizeof(header), size);
	header.checksum = header_checksum(&header);
	memcpy(start, &header, sizeof(header));
	writer->chunk.length += sizeof(header) + size;
	return 0;
}

static ALWAYS_INLINE void encode_hit(struct trace_writer *writer, const struct record *hit)
{
	const uint32_t slot = codec_slot(&writer->codec, hit->thread);

	if (LIKELY(codec_is_ready_for(&writer->codec, hit, &writer->threads[slot])))
		codec_add_hit(&writer->codec, hit, slot, &writer->entries);
	else
		codec_encode(&writer->codec, hit, &writer->entries);
	writer->records++;
	writer->chunk_records++;
}

static void encode_other(struct trace_writer *writer, const struct record *record)
{
	codec_encode(&writer->codec, record, &writer->entries);
	if (record->kind == RECORD_LOSS)
		writer->chunk_lost += record->loss.count;
	kernel_tally_count(&writer->chunk_kernel, record);
	if (record->kind != RECORD_KERNEL_LOSS)
		kernel_tally_count(&writer->kernel, record);
}

/* Cuts the file back to its last whole chunk, and counts the rest as a loss in the next one. */
static void undo_write(struct trace_writer *writer, struct chunk_tally unwritten, int failure)
{
	struct record loss = writer->latest;

	/* A pipe cannot be cut, and its reader skips the partial chunk. */
	if (ftruncate(writer->fd, (off_t)writer->size) == 0)
		lseek(writer->fd, (off_t)writer->size, SEEK_SET);
	if (!writer->failure)
		writer->failure = failure;
	writer->records -= unwritten.records;
	writer->failed_records += unwritten.records;
	loss.kind = RECORD_LOSS;
	loss.loss = (struct loss){ .count = unwritten.records + unwritten.lost,
				   .cause = "write failed" };
	if (loss.loss.count)
		encode_other(writer, &loss);
	loss.kind = RECORD_KERNEL_LOSS;
	for (enum kernel_source source = 0; source < KERNEL_SOURCE_COUNT; source++) {
		const struct record_totals *missing = &unwritten.kernel.of[source];

		writer->kernel.of[source].records -= missing->records;
		writer->kernel.of[source].lost += missing->records;
		loss.loss.source = source;
		loss.loss.count = missing->records + missing->lost;
		if (loss.loss.count)
			encode_other(writer, &loss);
	}
}

static void wait_for_backlog(struct trace_writer *writer)
{
	struct chunk_tally unwritten;
	const int failure = backlog_wait(&writer->backlog, writer->fd, writer->size, &unwritten);

	writer->size -= unwritten.size;
	writer->sequence -= unwritten.chunks;
	if (failure)
		undo_write(writer, unwritten, failure);
}

/* The first chunk is never delayed: if it fails, the next must carry the file's header. */
static void write_chunk(struct trace_writer *writer, bool is_busy)
{
	const bool delays = is_busy && writer->may_write_behind && writer->sequence;
	struct chunk_tally tally;
	int result;

	if (!delays || backlog_is_stuck(&writer->backlog))
		wait_for_backlog(writer);
	if (!writer->entries.length)
		return;
	result = build_chunk(writer);
	tally = (struct chunk_tally){ writer->chunk.length, 1, writer->chunk_records,
				      writer->chunk_lost, writer->chunk_kernel };
	if (!result && writer->send)
		result = writer->send(writer->context, &writer->chunk);
	else if (!result &&
		 !(delays && backlog_add(&writer->backlog, writer->fd, &writer->chunk, tally)))
		result = file_write_all(writer->fd, writer->chunk.data, tally.size);
	if (!result) {
		writer->size += tally.size;
		writer->sequence++;
		writer->run.size = tally.size;
		writer->run.chunks = 1;
		index_add(&writer->index, writer->run);
	}
	start_chunk(writer);
	if (result) {
		wait_for_backlog(writer);
		undo_write(writer, tally, result);
	}
}

int trace_writer_flush(struct trace_writer *writer)
{
	write_chunk(writer, writer->has_filled_chunk);
	writer->has_filled_chunk = false;
	return writer->failure;
}

static void flush_if_full(struct trace_writer *writer)
{
	if (UNLIKELY(writer->entries.length >= CHUNK_TARGET_SIZE)) {
		writer->has_filled_chunk = true;
		write_chunk(writer, true);
	}
}

static bool is_defined(const struct trace_writer *writer, const struct site *site)
{
	return site->index < writer->defined_in.count &&
	       writer->defined_in.items[site->index] == writer->attempt;
}

static void define(struct trace_writer *writer, const struct site *site)
{
	vector_reach(&writer->defined_in, site->index);
	writer->run.has_facts |= !writer->defined_in.items[site->index];
	writer->defined_in.items[site->index] = writer->attempt;
	site_entry_encode(site, &writer->entries);
}

static void define_frame(struct trace_writer *writer, const struct frame *frame)
{
	vector_reach(&writer->frame_defined_in, frame->index);
	if (writer->frame_defined_in.items[frame->index] != writer->attempt) {
		writer->frame_defined_in.items[frame->index] = writer->attempt;
		frame_encode(frame, &writer->entries);
	}
}

static void define_origin(struct trace_writer *writer, const struct record *record)
{
	if (record->caller)
		define_frame(writer, record->caller);
	for (size_t i = 0; i < record->stack_depth; i++)
		define_frame(writer, record->stack[i]);
}

void trace_writer_declare_frame(struct trace_writer *writer, const struct frame *frame)
{
	define_frame(writer, frame);
	flush_if_full(writer);
}

void trace_writer_add(struct trace_writer *writer, const struct record *record)
{
	if (UNLIKELY(record->kind == RECORD_HIT && !is_defined(writer, record->site)))
		define(writer, record->site);
	if (UNLIKELY(record_has_origin(record)))
		define_origin(writer, record);
	if (LIKELY(record->kind == RECORD_HIT))
		encode_hit(writer, record);
	else
		encode_other(writer, record);
	writer->latest.time = record->time;
	writer->latest.wall_offset = record->wall_offset;
	writer->run.earliest = MIN(writer->run.earliest, record_wall_time(record));
	writer->run.latest = MAX(writer->run.latest, record_wall_time(record));
	flush_if_full(writer);
}

void trace_writer_declare(struct trace_writer *writer, const struct site *site)
{
	if (site->index >= writer->defined_in.count || !writer->defined_in.items[site->index])
		define(writer, site);
	flush_if_full(writer);
}

static void end_fact(struct trace_writer *writer)
{
	writer->run.has_facts = true;
	flush_if_full(writer);
}

void trace_writer_add_process(struct trace_writer *writer, uint32_t pid, const char *command)
{
	process_encode(pid, command, &writer->entries);
	end_fact(writer);
}

static int write_summary(struct trace_writer *writer, struct summary *summary, bool has_index)
{
	writer->may_write_behind = false;
	trace_writer_flush(writer);
	vector_for_each(count, &summary->counts) {
		count_encode(count, &writer->entries);
		end_fact(writer);
	}
	vector_for_each(span, &summary->open_spans) {
		open_span_encode(span, &writer->entries);
		end_fact(writer);
	}
	summary->records = writer->records;
	summary->lost += writer->failed_records;
	kernel_tally_add(&summary->kernel, &writer->kernel);
	/* A failed write may have taken chunks back out of the file. */
	if (has_index && !writer->failure)
		index_encode(&writer->index, &writer->entries);
	totals_encode(summary, &writer->entries);
	return trace_writer_flush(writer);
}

int trace_writer_finish(struct trace_writer *writer, struct summary *summary)
{
	return write_summary(writer, summary, true);
}

int trace_writer_add_summary(struct trace_writer *writer, struct summary *summary)
{
	return write_summary(writer, summary, false);
}

uint64_t trace_writer_size(const struct trace_writer *writer)
{
	return writer->size + sizeof(struct chunk_header) + writer->entries.length;
}

uint64_t trace_writer_records(const struct trace_writer *writer)
{
	return writer->records;
}

uint64_t trace_writer_failed_records(const struct trace_writer *writer)
{
	return writer->failed_records;
}

const struct kernel_tally *trace_writer_kernel_tally(const struct trace_writer *writer)
{
	return &writer->kernel;
}
