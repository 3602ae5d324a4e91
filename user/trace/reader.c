#include "trace/reader.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "trace/chunk.h"
#include "trace/site_entry.h"

#define SEARCH_SIZE 65536
/* What definitions may add up to, so that a small hostile file cannot use up the memory. */
#define MAX_DEFINITION_BYTES (256 << 20)

struct trace_reader {
	char *path;
	int fd;
	int read_failure;
	uint64_t bytes_read;
	struct buffer input; /* read, and used up to `position` */
	size_t position;
	struct buffer entries;
	struct cursor stream;
	uint32_t next_sequence;
	size_t definition_bytes;
	uint64_t damaged_places;
	bool in_damage;
	struct record first;
	bool has_first;
	struct catalog *catalog;
	VECTOR(const struct site *) sites; /* by their index in the file */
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

/* The next `size` bytes, or NULL if the file ends first. */
static const char *peek(struct trace_reader *reader, size_t size)
{
	if (available(reader) < size && !reader->read_failure) {
		const size_t missing = size - available(reader);
		ssize_t got;

		buffer_consume(&reader->input, reader->position);
		reader->position = 0;
		got = file_read_fully(reader->fd, buffer_reserve(&reader->input, missing), missing);
		if (got < 0)
			reader->read_failure = (int)got;
		else
			reader->input.length += got;
		reader->bytes_read += got > 0 ? got : 0;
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
			peek(reader, SEARCH_SIZE);
	}
	if (available(reader) && reader->facts.has_summary)
		note_damage(reader);
	return false;
}

static bool unpack_chunk(struct trace_reader *reader, const struct chunk_header *header,
			 const char *stored)
{
	char *raw = buffer_reserve(&reader->entries, header->raw_size);

	if (crc32(0, (const Bytef *)stored, header->stored_size) != header->stored_checksum ||
	    !reader->decompressor ||
	    ZSTD_decompressDCtx(reader->decompressor, raw, header->raw_size, stored,
				header->stored_size) != header->raw_size)
		return false;
	reader->stream = cursor_over(raw, header->raw_size);
	codec_reset(&reader->codec);
	return true;
}

/*
 * After a bad chunk the search starts inside it, in case bytes were taken out and the next one
 * moved up.
 */
static bool next_chunk(struct trace_reader *reader)
{
	struct chunk_header header;

	while (find_chunk_header(reader, &header)) {
		const char *stored;

		reader->position += sizeof(header);
		stored = peek(reader, header.stored_size);
		if (stored && unpack_chunk(reader, &header, stored)) {
			if (header.sequence != reader->next_sequence)
				note_damage(reader);
			reader->next_sequence = header.sequence + 1;
			reader->position += header.stored_size;
			reader->in_damage = false;
			return true;
		}
		if (stored)
			note_damage(reader);
		else
			reader->in_damage = true; /* a cut, which the missing summary reports */
	}
	return false;
}

size_t trace_reader_site_end(const struct trace_reader *reader)
{
	return reader->sites.count;
}

const struct site *trace_reader_site(const struct trace_reader *reader, uint64_t index)
{
	return index < reader->sites.count ? reader->sites.items[index] : NULL;
}

static bool may_define(struct trace_reader *reader, const struct entry *entry)
{
	reader->definition_bytes += cursor_left(&entry->fields);
	if (reader->definition_bytes > MAX_DEFINITION_BYTES)
		note_damage(reader);
	return reader->definition_bytes <= MAX_DEFINITION_BYTES;
}

static void define_site(struct trace_reader *reader, struct entry *entry)
{
	const uint64_t index = cursor_number(&entry->fields);

	if (index >= CATALOG_MAX_SITES || trace_reader_site(reader, index) ||
	    !may_define(reader, entry))
		return;
	vector_reach(&reader->sites, index);
	reader->sites.items[index] = site_entry_decode(&entry->fields, reader->catalog);
}

static void define_frame(struct trace_reader *reader, struct entry *entry)
{
	const uint64_t index = cursor_number(&entry->fields);

	if (frame_at(&reader->frames.frames, index) || !may_define(reader, entry))
		return;
	if (index >= MAX_FRAMES || !frame_table_define(&reader->frames, index, &entry->fields))
		note_damage(reader);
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
		} else if (entry.kind == ENTRY_LOSS) {
			return true;
		} else if (entry.kind == ENTRY_SITE) {
			define_site(reader, &entry);
		} else if (entry.kind == ENTRY_FRAME) {
			define_frame(reader, &entry);
		} else if (may_define(reader, &entry)) {
			facts_decode(&reader->facts, &entry);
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
		return header.major == TRACE_MAJOR_VERSION
			       ? 0
			       : error_set(
					 error, -EPROTONOSUPPORT,
					 "%s has trace format %u, and this tracenote reads format %d; upgrade tracenote",
					 reader->path, header.major, TRACE_MAJOR_VERSION);
	}
	/* A trace whose start is cut or damaged still shows a magic number soon. */
	if (memcmp(reader->input.data, TRACE_MAGIC,
		   available(reader) < 4 ? available(reader) : 4) == 0)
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
	reader->decompressor = ZSTD_createDCtx();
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
