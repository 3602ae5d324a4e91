#include "trace/reader.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "os/file.h"
#include "records/codec.h"
#include "trace/chunk.h"
#include "trace/site_entry.h"

#define READ_SIZE 65536
#define MAX_BAD_OVERLAP 64
#define MAGIC_PREFIX_SIZE 4
/* What definitions may add up to, so that a small hostile file cannot use up the memory. */
#define MAX_DEFINITION_BYTES (256 << 20)
#define LISTED_NAME_OVERHEAD 48 /* its block of the heap, and its place in a vector */

struct trace_reader {
	char *path;
	int fd;
	int read_failure;
	uint64_t bytes_read;
	uint64_t bad_bytes;  /* in the chunks that turned out to be damaged */
	struct buffer input; /* read, and used up to `position` */
	size_t position;
	struct buffer entries;
	struct cursor stream;
	uint32_t next_sequence;
	size_t definition_bytes;
	uint64_t damaged_places;
	bool in_damage;
	bool is_joined; /* another trace has begun in the same file */
	struct record first;
	bool has_first;
	struct catalog *catalog;
	VECTOR(const struct site *) sites; /* by their index in the file, plus `first_site` */
	size_t first_site;
	struct frame_table frames;
	struct origin origin;
	struct trace_facts facts;
	struct codec codec;
	struct thread threads[CODEC_MAX_THREADS];
	ZSTD_DCtx *decompressor;
};

static size_t available(const struct trace_reader *reader)
{
	return reader->input.length - reader->position;
}

/* Returns false if the file ends first. */
static bool read_more(struct trace_reader *reader, size_t size)
{
	ssize_t got;

	if (reader->position) {
		buffer_consume(&reader->input, reader->position);
		reader->position = 0;
	}
	got = file_read_fully(reader->fd, buffer_reserve(&reader->input, size), size);
	if (got < 0) {
		reader->read_failure = (int)got;
		return false;
	}
	reader->input.length += got;
	reader->bytes_read += got;
	return (size_t)got == size;
}

/* The next `size` bytes, or NULL if the file ends first. Room is made only as they come. */
static const char *peek(struct trace_reader *reader, size_t size)
{
	while (available(reader) < size && !reader->read_failure) {
		const size_t missing = size - available(reader);

		if (!read_more(reader, missing < READ_SIZE ? missing : READ_SIZE))
			break;
	}
	return available(reader) >= size ? reader->input.data + reader->position : NULL;
}

static void note_damage(struct trace_reader *reader)
{
	reader->damaged_places += !reader->in_damage;
	reader->in_damage = true;
}

static bool find_chunk_header(struct trace_reader *reader, struct chunk_header *header)
{
	for (const char *bytes; (bytes = peek(reader, sizeof(*header))); reader->position++) {
		memcpy(header, bytes, sizeof(*header));
		if (memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) == 0 &&
		    header->checksum == header_checksum(header) &&
		    header->raw_size <= CHUNK_MAX_SIZE && header->stored_size <= CHUNK_MAX_SIZE)
			return true;
		note_damage(reader);
		if (available(reader) == sizeof(*header))
			peek(reader, READ_SIZE);
	}
	if (available(reader) && reader->facts.has_summary)
		note_damage(reader);
	return false;
}

static bool unpack_chunk(struct trace_reader *reader, const struct chunk_header *header,
			 const char *stored)
{
	char *raw;

	if (crc32(0, (const Bytef *)stored, header->stored_size) != header->stored_checksum)
		return false;
	raw = buffer_reserve(&reader->entries, header->raw_size);
	if (!reader->decompressor)
		reader->decompressor = ZSTD_createDCtx();
	if (!reader->decompressor ||
	    ZSTD_decompressDCtx(reader->decompressor, raw, header->raw_size, stored,
				header->stored_size) != header->raw_size)
		return false;
	reader->stream = cursor_over(raw, header->raw_size);
	codec_reset(&reader->codec);
	return true;
}

/* As after `cat`. The later trace's indexes start again, and no summary covers both. */
static void begin_joined_trace(struct trace_reader *reader)
{
	reader->is_joined = true;
	reader->first_site = reader->sites.count;
	reader->origin.first = reader->frames.frames.count;
	reader->facts.has_summary = false;
}

static void follow_sequence(struct trace_reader *reader, uint32_t sequence)
{
	if (sequence != reader->next_sequence)
		note_damage(reader);
	if (sequence < reader->next_sequence)
		begin_joined_trace(reader);
	reader->next_sequence = sequence + 1;
}

/*
 * Bad chunks can overlap, so trying them all could take quadratic time. Once they add up to many
 * times the file, only a chunk that costs little more than its header is tried.
 */
static bool is_worth_trying(const struct trace_reader *reader, const struct chunk_header *header)
{
	return reader->bad_bytes <= MAX_BAD_OVERLAP * reader->bytes_read ||
	       header->stored_size <= MAX_BAD_OVERLAP * sizeof(*header);
}

/*
 * After a bad chunk the search goes on from inside it, because if bytes are missing from it, the
 * next chunk starts before its stated end.
 */
static bool next_chunk(struct trace_reader *reader)
{
	struct chunk_header header;
	bool seemed_cut = false;

	while (find_chunk_header(reader, &header)) {
		const char *stored;

		reader->position += sizeof(header);
		if (!is_worth_trying(reader, &header)) {
			note_damage(reader);
			continue;
		}
		stored = peek(reader, header.stored_size);
		if (stored && unpack_chunk(reader, &header, stored)) {
			reader->damaged_places += seemed_cut;
			follow_sequence(reader, header.sequence);
			reader->position += header.stored_size;
			reader->in_damage = false;
			return true;
		}
		reader->bad_bytes += stored ? header.stored_size : available(reader);
		if (stored || reader->facts.has_summary)
			note_damage(reader);
		/* A cut shows as a missing summary. It was damage only if a chunk follows. */
		seemed_cut |= !reader->in_damage;
		reader->in_damage = true;
	}
	return false;
}

size_t trace_reader_site_end(const struct trace_reader *reader)
{
	return reader->sites.count - reader->first_site;
}

const struct site *trace_reader_site(const struct trace_reader *reader, uint64_t index)
{
	return index < trace_reader_site_end(reader)
		       ? reader->sites.items[reader->first_site + index]
		       : NULL;
}

static bool may_define(struct trace_reader *reader, const struct entry *entry)
{
	reader->definition_bytes += cursor_left(&entry->fields);
	if (reader->definition_bytes > MAX_DEFINITION_BYTES)
		note_damage(reader);
	return reader->definition_bytes <= MAX_DEFINITION_BYTES;
}

/* The memory that a tracepoint needs beyond the size of its entry, less any fixed amount. */
static size_t tracepoint_overhead(const struct tracepoint *tracepoint)
{
	return (tracepoint->groups.count + tracepoint->spans.count) * LISTED_NAME_OVERHEAD +
	       strlen(tracepoint->full_name);
}

static void define_site(struct trace_reader *reader, struct entry *entry)
{
	const uint64_t index = cursor_number(&entry->fields);
	const struct site *site;

	if (index >= CATALOG_MAX_SITES - reader->first_site || trace_reader_site(reader, index) ||
	    !may_define(reader, entry))
		return;
	vector_reach(&reader->sites, reader->first_site + index);
	site = site_entry_decode(&entry->fields, reader->catalog);
	reader->sites.items[reader->first_site + index] = site;
	if (site && site->tracepoint->sites.count == 1)
		reader->definition_bytes += tracepoint_overhead(site->tracepoint);
}

static void define_frame(struct trace_reader *reader, struct entry *entry)
{
	const uint64_t index = cursor_number(&entry->fields);
	const size_t first = reader->origin.first;

	if (index >= MAX_FRAMES - first ||
	    (!frame_at(&reader->frames.frames, first + index) && may_define(reader, entry) &&
	     !frame_table_define(&reader->frames, first + index, &entry->fields)))
		note_damage(reader);
}

static void define_fact(struct trace_reader *reader, struct entry *entry)
{
	if (!reader->is_joined &&
	    (!facts_grow_with(&reader->facts, entry->kind) || may_define(reader, entry)))
		facts_decode(&reader->facts, entry);
}

const frame_vector *trace_reader_frames(const struct trace_reader *reader)
{
	return &reader->frames.frames;
}

static bool read_record(struct trace_reader *reader, struct record *record)
{
	for (struct entry entry;;) {
		if (!codec_decode(&reader->codec, &reader->stream, &entry, record)) {
			if (reader->stream.failed)
				note_damage(reader);
			if (!next_chunk(reader))
				return false;
		} else if (entry.kind >= ENTRY_FIRST_HIT) {
			record->site = trace_reader_site(reader, entry.kind - ENTRY_FIRST_HIT);
			if (record->site)
				return true;
			note_damage(reader);
		} else if (entry_is_record(&entry)) {
			return true;
		} else if (entry.kind == ENTRY_SITE) {
			define_site(reader, &entry);
		} else if (entry.kind == ENTRY_FRAME) {
			define_frame(reader, &entry);
		} else {
			define_fact(reader, &entry);
		}
	}
}

bool trace_reader_next(struct trace_reader *reader, struct record *record)
{
	if (!reader->has_first)
		return read_record(reader, record);
	reader->has_first = false;
	*record = reader->first;
	return true;
}

static int check_version(const struct trace_reader *reader, uint16_t major, struct error *error)
{
	if (major == TRACE_MAJOR_VERSION)
		return 0;
	return error_set(
		error, -EPROTONOSUPPORT,
		"%s has trace format %u, and this tracenote reads format %d; upgrade tracenote",
		reader->path, major, TRACE_MAJOR_VERSION);
}

static int read_file_header(struct trace_reader *reader, struct error *error)
{
	const char *bytes = peek(reader, sizeof(struct file_header));
	struct file_header header = { 0 };

	if (reader->read_failure)
		return error_set(error, reader->read_failure,
				 "cannot read %s: %s; name a trace file", reader->path,
				 strerror(-reader->read_failure));
	if (!reader->input.data || !available(reader))
		return error_set(error, -EINVAL, "%s is empty, so it holds no trace; record again",
				 reader->path);
	if (bytes)
		memcpy(&header, bytes, sizeof(header));
	if (bytes && header.checksum == header_checksum(&header) &&
	    memcmp(bytes, TRACE_MAGIC, sizeof(header.magic)) == 0) {
		reader->position += sizeof(header);
		return check_version(reader, header.major, error);
	}
	/* A trace whose start is cut or damaged still shows a magic number soon. */
	if (memcmp(reader->input.data, TRACE_MAGIC, MIN(available(reader), MAGIC_PREFIX_SIZE)) == 0)
		return 0;
	peek(reader, CHUNK_MAX_SIZE);
	if (memmem(reader->input.data, available(reader), CHUNK_MAGIC, strlen(CHUNK_MAGIC)) &&
	    find_chunk_header(reader, &(struct chunk_header){ 0 }))
		return 0;
	return error_set(
		error, -EINVAL,
		"%s is not a trace; name a .tn file that `tracenote run`, `attach` or `snap` wrote",
		reader->path);
}

int trace_reader_open(const char *path, struct trace_reader **opened, struct error *error)
{
	const int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					      : open(path, O_RDONLY | O_CLOEXEC);
	struct trace_reader *reader;
	int result;

	if (fd < 0)
		return error_set(error, errno_code(), "cannot open %s: %m; %s", path,
				 errno == EACCES ? "read it as the user who recorded it"
				 : errno == EMFILE
					 ? "merge fewer files, or raise the limit with ulimit -n"
					 : "check the path");
	reader = memory_zeroed(1, sizeof(*reader));
	reader->fd = fd;
	reader->path = string_copy(path);
	reader->catalog = catalog_new();
	reader->stream = cursor_over(NULL, 0);
	reader->codec =
		(struct codec){ .threads = reader->threads, .thread_count = CODEC_MAX_THREADS };
	reader->codec.origin = &reader->origin;
	reader->origin.known = &reader->frames.frames;
	result = read_file_header(reader, error);
	if (result) {
		trace_reader_close(reader);
		return result;
	}
	reader->has_first = read_record(reader, &reader->first);
	*opened = reader;
	return 0;
}

void trace_reader_close(struct trace_reader *reader)
{
	if (!reader)
		return;
	close(reader->fd);
	ZSTD_freeDCtx(reader->decompressor);
	buffer_free(&reader->input);
	buffer_free(&reader->entries);
	vector_free(&reader->sites);
	frame_table_free(&reader->frames);
	vector_free(&reader->origin.stack);
	facts_free(&reader->facts);
	catalog_free(reader->catalog);
	free(reader->path);
	free(reader);
}

const struct catalog *trace_reader_catalog(const struct trace_reader *reader)
{
	return reader->catalog;
}

const struct trace_facts *trace_reader_facts(const struct trace_reader *reader)
{
	return &reader->facts;
}

const char *trace_reader_path(const struct trace_reader *reader)
{
	return reader->path;
}

uint64_t trace_reader_damage(const struct trace_reader *reader)
{
	return reader->damaged_places;
}

uint64_t trace_reader_bytes(const struct trace_reader *reader)
{
	return reader->bytes_read;
}

int trace_reader_check(const struct trace_reader *reader, struct error *error)
{
	if (reader->read_failure)
		return error_set(error, reader->read_failure,
				 "%s is incomplete: reading it failed: %s; check the disk",
				 reader->path, strerror(-reader->read_failure));
	if (reader->is_joined)
		return error_set(
			error, -EBADMSG,
			"%s is several traces joined, or is damaged; every intact record was read, but name each file to have them merged and summarised",
			reader->path);
	if (reader->damaged_places)
		return error_set(
			error, -EBADMSG,
			"%s is incomplete: it is damaged in %llu place%s; every intact record was read, so copy it again for the rest",
			reader->path, (unsigned long long)reader->damaged_places,
			reader->damaged_places == 1 ? "" : "s");
	if (!reader->facts.has_summary)
		return error_set(
			error, -ENODATA,
			"%s is incomplete: it was cut short, or is still being written; every intact record was read",
			reader->path);
	return 0;
}
