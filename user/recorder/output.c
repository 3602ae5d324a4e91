#include "recorder/output.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

/* Room for the headers, and for what a record needs defined before it. */
#define SIZE_MARGIN 384
/* A file is full once less than this part of it is left, which spares a run of tiny chunks. */
#define LAST_PART 16

/* The caller frees it. */
static char *current_path(const struct output *output)
{
	char *path = string_copy(output->path);

	if (output->generations)
		*strchr(path, '#') = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[output->generation];
	return path;
}

static int describe_failure(const struct output *output, int failure, struct error *error)
{
	char *path = current_path(output);

	error_describe(error, "cannot write %s: %s; %s", path, strerror(-failure),
		       output->was_opened
			       ? "what did not fit is counted as lost, so free some space"
			       : "choose another file, or check its folder");
	free(path);
	return failure;
}

int output_open(struct output *output, const struct output_setting *setting, uint32_t pid,
		const struct output_source *source, struct error *error)
{
	/* A name that the user did not spell out could have been planted as a link. */
	const int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
			  (setting->size || strchr(setting->path, '%') ? O_NOFOLLOW : 0);
	struct stat status;
	char *path;
	int result = 0;

	*output = (struct output){ *source, .generations = setting->generations, .fd = -1 };
	if (!setting->path[0])
		return 0;
	output->path = output_expand_path(setting->path, pid, clock_wall());
	output->file_size = setting->generations ? setting->size : setting->size / 2;
	path = current_path(output);
	output->fd = open(path, flags | O_CREAT | O_EXCL, 0600);
	output->was_created = output->fd >= 0;
	if (output->fd < 0 && errno == EEXIST)
		output->fd = open(path, flags | O_CREAT, 0600);
	if (output->fd < 0 && errno == ENXIO)
		result = error_set(error, -ENXIO, "nothing is reading %s; start its reader first",
				   path);
	else if (output->fd < 0 || fstat(output->fd, &status))
		result = describe_failure(output, errno_code(), error);
	else if (setting->size && !S_ISREG(status.st_mode))
		result = error_set(
			error, -EINVAL,
			"%s is not a regular file, so it cannot have a size; leave the size out",
			path);
	else if (S_ISREG(status.st_mode) && !file_take_for_writing(output->fd))
		result = error_set(error, -EBUSY,
				   "%s is being written by a recorder; choose another file", path);
	output->was_opened = true;
	free(path);
	return result;
}

static void note_failure(struct output *output, int failure)
{
	if (!output->failure)
		output->failure = failure;
}

static uint64_t measure_summary(const struct output *output)
{
	struct summary summary = { 0 };
	uint64_t size = 0;

	output->source.count(output->source.context, &summary);
	vector_for_each(count, &summary.counts)
		size += strlen(count->name) + VARINT_MAX_SIZE;
	summary_free(&summary);
	return size;
}

void output_begin(struct output *output)
{
	if (!output->path || output->writer)
		return;
	if (ftruncate(output->fd, 0) && errno != EINVAL)
		note_failure(output, errno_code());
	output->writer = trace_writer_new(output->fd, output->source.session);
	output->source.describe(output->source.context, output->writer);
	output->summary_size = measure_summary(output);
	note_failure(output, trace_writer_flush(output->writer));
}

static void finish_file(struct output *output)
{
	struct summary summary = { .end_time = clock_wall(),
				   .lost = output->lost,
				   .overwritten = output->earlier_records };

	output->source.count(output->source.context, &summary);
	note_failure(output, trace_writer_finish(output->writer, &summary));
	output->earlier_records += summary.records;
	output->lost = summary.lost;
	summary_free(&summary);
	trace_writer_free(output->writer);
	output->writer = NULL;
}

/* If the next file cannot be made, the writer fails, and so counts what it is given as lost. */
static void rotate(struct output *output)
{
	char *path;

	finish_file(output);
	file_close(&output->fd);
	if (output->generations) {
		output->generation = (output->generation + 1) % output->generations;
	} else {
		path = string_format("%s.1", output->path);
		if (rename(output->path, path))
			note_failure(output, errno_code());
		free(path);
	}
	path = current_path(output);
	if (output->generations)
		unlink(path);
	output->fd = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0600);
	if (output->fd < 0)
		note_failure(output, errno_code());
	file_take_for_writing(output->fd);
	free(path);
	output_begin(output);
}

/*
 * After the record, so that the counts in a file's summary take in just the hits that it accounts
 * for.
 */
static void rotate_if_full(struct output *output, const struct record *record)
{
	const uint64_t reserved = output->summary_size + SIZE_MARGIN + 2 * record->payload_size;

	if (trace_writer_size(output->writer) + reserved <= output->file_size)
		return;
	note_failure(output, trace_writer_flush(output->writer));
	if (trace_writer_size(output->writer) + reserved + output->file_size / LAST_PART >
	    output->file_size)
		rotate(output);
}

void output_add(struct output *output, const struct record *record)
{
	if (!output->writer)
		output_begin(output);
	trace_writer_add(output->writer, record);
	if (!record->site)
		output->lost += record->loss.count;
	else if (output->file_size)
		rotate_if_full(output, record);
}

void output_declare(struct output *output, const struct site *site)
{
	if (output->writer) {
		trace_writer_declare(output->writer, site);
		output->summary_size += strlen(site->tracepoint->full_name) + VARINT_MAX_SIZE;
	}
}

void output_add_process(struct output *output, uint32_t pid, const char *command)
{
	if (!output->writer)
		return;
	trace_writer_add_process(output->writer, pid, command);
	if (output->file_size)
		rotate_if_full(output, &(struct record){ 0 });
}

int output_flush(struct output *output, struct error *error)
{
	if (output->writer)
		note_failure(output, trace_writer_flush(output->writer));
	return output->failure ? describe_failure(output, output->failure, error) : 0;
}

int output_finish(struct output *output, struct error *error)
{
	output_begin(output);
	if (output->writer)
		finish_file(output);
	output->was_created = false;
	return output_flush(output, error);
}

uint64_t output_records(const struct output *output)
{
	return output->earlier_records +
	       (output->writer ? trace_writer_records(output->writer) : 0);
}

uint64_t output_lost(const struct output *output)
{
	return output->lost + (output->writer ? trace_writer_failed_records(output->writer) : 0);
}

void output_close(struct output *output)
{
	if (!output->path)
		return;
	if (output->was_created && !output->writer) {
		char *path = current_path(output);

		unlink(path);
		free(path);
	}
	trace_writer_free(output->writer);
	file_close(&output->fd);
	string_replace(&output->path, NULL);
}
