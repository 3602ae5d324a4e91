/* <tracenote/reader.h>'s functions on a record. */
#include "os/clock.h"
#include "records/activity_line.h"
#include "trace/merge.h"

_Static_assert((int)TN_PARAMETER_NULL == VALUE_NULL &&
		       (int)TN_PARAMETER_UNREADABLE == VALUE_UNREADABLE &&
		       (int)TN_PARAMETER_CUT == VALUE_CUT,
	       "a status is passed on as it is");

#define TIME_DIGITS 9

static bool is_hit(const struct tn_record *record)
{
	return record->record->kind == RECORD_HIT;
}

static bool is_loss(const struct tn_record *record)
{
	return record_is_loss(record->record);
}

static const struct site *site_of(const struct tn_record *record)
{
	return record->record->site;
}

const char *tn_record_type(const struct tn_record *record)
{
	if (is_loss(record))
		return record_is_kernel(record->record) ? "kernel_lost" : "lost";
	return is_hit(record) ? type_name(site_of(record)->type)
			      : activity_type_name(record->record->kind);
}

const char *tn_record_component(const struct tn_record *record)
{
	return is_hit(record) ? site_of(record)->tracepoint->component : NULL;
}

const char *tn_record_container(const struct tn_record *record)
{
	return is_hit(record) ? site_of(record)->container : NULL;
}

const char *tn_record_name(const struct tn_record *record)
{
	return is_hit(record) ? site_of(record)->tracepoint->name : NULL;
}

int tn_record_id(const struct tn_record *record)
{
	return is_hit(record) ? (int)site_of(record)->tracepoint->id : -1;
}

bool tn_record_span_id(const struct tn_record *record, uint64_t *id)
{
	return is_hit(record) && record_span_id(record->record, id);
}

int tn_record_level(const struct tn_record *record)
{
	return is_hit(record) ? site_of(record)->tracepoint->level : -1;
}

const char *const *tn_record_groups(const struct tn_record *record, size_t *count)
{
	const string_vector *groups = is_hit(record) ? &site_of(record)->tracepoint->groups : NULL;

	*count = groups ? groups->count : 0;
	return *count ? (const char *const *)groups->items : NULL;
}

uint64_t tn_record_time_ns(const struct tn_record *record)
{
	return record_wall_time(record->record);
}

uint64_t tn_record_timestamp_millis(const struct tn_record *record)
{
	return record_wall_time(record->record) / MILLISECOND;
}

uint64_t tn_record_micros(const struct tn_record *record)
{
	return record->record->time / MICROSECOND;
}

const char *tn_record_formatted_time(const struct tn_record *record)
{
	struct buffer *time = &record->storage->time;

	time->length = 0;
	clock_add_time_of_day(time, record_wall_time(record->record), TIME_DIGITS);
	return buffer_string(time);
}

bool tn_record_at_ns(const struct tn_record *record, uint64_t *time)
{
	int64_t explicit;

	if (!record_explicit_time(record->record, &explicit))
		return false;
	*time = (uint64_t) explicit + (uint64_t)record->record->wall_offset;
	return true;
}

uint32_t tn_record_pid(const struct tn_record *record)
{
	return is_loss(record) ? record->record->loss.pid : record->record->thread->pid;
}

uint32_t tn_record_thread_id(const struct tn_record *record)
{
	return is_loss(record) ? 0 : record->record->thread->tid;
}

const char *tn_record_thread_name(const struct tn_record *record)
{
	return is_loss(record) ? NULL : record->record->thread->name;
}

int tn_record_cpu(const struct tn_record *record)
{
	return is_hit(record) ? (int)record->record->cpu : -1;
}

const char *tn_record_trace(const struct tn_record *record)
{
	return record->source->path;
}

const char *tn_record_host(const struct tn_record *record)
{
	return record->source->facts->session.host;
}

const char *tn_record_template(const struct tn_record *record)
{
	return is_hit(record) ? site_of(record)->text : NULL;
}

const char *tn_record_text(const struct tn_record *record)
{
	struct buffer *text = &record->storage->text;

	if (is_loss(record))
		return NULL;
	text->length = 0;
	(is_hit(record) ? record_add_text : activity_add_words)(record->record, text);
	return buffer_string(text);
}

static enum tn_parameter_type type_of(uint8_t kind)
{
	switch (kind_class(kind)) {
	case CLASS_SIGNED:
		return TN_PARAMETER_SIGNED;
	case CLASS_FLOAT:
		return TN_PARAMETER_DOUBLE;
	case CLASS_POINTER:
		return TN_PARAMETER_POINTER;
	case CLASS_STRING:
		return TN_PARAMETER_STRING;
	default:
		return TN_PARAMETER_UNSIGNED;
	}
}

const struct tn_parameter *tn_record_parameters(const struct tn_record *record, size_t *count)
{
	const struct site *site = site_of(record);
	struct record_storage *storage = record->storage;
	struct record_values unpacked;
	const struct value *values =
		is_hit(record) ? record_unpack(record->record, &unpacked) : NULL;
	char *strings;

	*count = values ? site->parsed.argument_count : 0;
	/* Reserved at once, so that the strings do not move. */
	strings = buffer_reserve(&storage->strings, record->record->payload_size + *count);
	for (size_t i = 0; i < *count; i++) {
		struct tn_parameter *parameter = &storage->parameters[i];

		*parameter =
			(struct tn_parameter){ site->arguments[i].name,
					       type_of(site->arguments[i].kind), values[i].status };
		if (!value_is_known(&values[i]))
			continue;
		parameter->as.natural = values[i].bits;
		if (parameter->type == TN_PARAMETER_STRING) {
			parameter->as.string = strings;
			strings = mempcpy(strings, values[i].text, values[i].length);
			*strings++ = '\0';
		}
	}
	return *count ? storage->parameters : NULL;
}

bool tn_record_frame(const struct tn_record *record, size_t index, const char **function,
		     const char **file, uint32_t *line)
{
	const struct frame *frame =
		index < record->record->stack_depth ? record->record->stack[index] : NULL;

	if (!frame)
		return false;
	*function = frame->function;
	*file = frame->file;
	*line = frame->line;
	return true;
}

static const struct activity *activity_of(const struct tn_record *record)
{
	return is_hit(record) ? NULL : record->record->activity;
}

const char *tn_record_activity(const struct tn_record *record, uint64_t *duration_ns)
{
	const struct activity *activity =
		record->record->kind == RECORD_CRASH ? NULL : activity_of(record);

	*duration_ns = activity ? activity->duration : 0;
	return activity ? cause_name(activity->cause) : NULL;
}

uint64_t tn_record_lost_count(const struct tn_record *record)
{
	return is_loss(record) ? record->record->loss.count : 0;
}

uint64_t tn_record_gap_ns(const struct tn_record *record)
{
	return is_loss(record) ? record->record->loss.gap : 0;
}

const char *tn_record_loss_cause(const struct tn_record *record)
{
	return is_loss(record) ? record->record->loss.cause : NULL;
}
