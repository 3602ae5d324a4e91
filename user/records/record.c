#include "records/record.h"

#include <inttypes.h>
#include <stdio.h>

#define STATUS_BITS 2

void record_copy(struct record *copy, const struct record *hit, struct buffer *storage)
{
	const size_t stack_size = hit->stack_depth * sizeof(void *);

	/* The stack goes first, where it is aligned. */
	storage->length = 0;
	if (stack_size)
		buffer_add(storage, hit->stack, stack_size);
	buffer_add(storage, hit->payload, hit->payload_size);
	*copy = *hit;
	copy->stack = (const struct frame *const *)storage->data;
	copy->payload = storage->data + stack_size;
}

size_t payload_pack(const struct site *site, const struct value *values, char *out)
{
	const size_t count = site->argument_count;
	uint32_t statuses = 0;
	char *end;

	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++)
		statuses |= (uint32_t)values[i].status << (STATUS_BITS * i);
	end = varint_store(out, statuses);
	for (size_t i = 0; i < count; i++) {
		const enum argument_class class = kind_class(site->arguments[i].kind);
		const struct value *value = &values[i];

		if (!value_is_known(value))
			continue;
		if (class == CLASS_STRING)
			end = mempcpy(varint_store(end, value->length), value->text, value->length);
		else if (class == CLASS_FLOAT)
			end = mempcpy(end, &value->real, sizeof(value->real));
		else
			end = varint_store(end, class == CLASS_SIGNED
							? zigzag_encode((int64_t)value->bits)
							: value->bits);
	}
	return end - out;
}

void value_set_name(struct value *value, const char *names, char *digits, size_t size)
{
	const size_t length = snprintf(digits, size, "%" PRId64, (int64_t)value->bits);

	value->text = digits;
	value->length = length;
	for (const char *entry = names; *entry; entry += strcspn(entry, ",")) {
		entry += *entry == ',';
		if (strncmp(entry, digits, length) == 0 && entry[length] == '=') {
			value->text = entry + length + 1;
			value->length = strcspn(value->text, ",");
			return;
		}
	}
}

static void unpack_value(struct cursor *payload, enum argument_class class, struct value *value)
{
	if (class == CLASS_STRING) {
		const struct cursor text = cursor_bytes(payload);

		value->text = (const char *)text.next;
		value->length = cursor_left(&text);
	} else if (class == CLASS_FLOAT) {
		value->bits = cursor_fixed(payload, sizeof(value->real));
	} else {
		value->bits = cursor_number(payload);
		if (class == CLASS_SIGNED)
			value->bits = zigzag_decode(value->bits);
	}
}

const struct value *record_unpack(const struct record *record, struct record_values *storage)
{
	struct cursor payload = cursor_over(record->payload, record->payload_size);
	uint64_t statuses = cursor_number(&payload);

	if (record->flags & RECORD_MINIMAL)
		return NULL;
	for (size_t i = 0; i < record->site->argument_count; i++, statuses >>= STATUS_BITS) {
		const struct argument *argument = &record->site->arguments[i];
		struct value *value = &storage->items[i];

		*value =
			(struct value){ .status = statuses & ((1 << STATUS_BITS) - 1), .text = "" };
		if (value_is_known(value))
			unpack_value(&payload, kind_class(argument->kind), value);
		if (payload.failed)
			value->status = VALUE_UNREADABLE;
		else if (argument->value_names)
			value_set_name(value, argument->value_names, storage->unnamed[i],
				       sizeof(storage->unnamed[i]));
	}
	return storage->items;
}

bool record_unpack_time(const struct record *record, int64_t *time)
{
	struct record_values storage;
	const struct value *values = record_unpack(record, &storage);

	if (!values || values[record->site->parsed.argument_count].status != VALUE_OK)
		return false;
	*time = (int64_t)values[record->site->parsed.argument_count].bits;
	return true;
}

uint64_t record_hidden_argument(const struct record *record)
{
	struct record_values storage;
	const struct value *values = record_unpack(record, &storage);

	return values ? values[record->site->parsed.argument_count].bits : 0;
}

/* A minimal record's payload is the id alone. */
bool record_span_id(const struct record *hit, uint64_t *id)
{
	struct cursor payload = cursor_over(hit->payload, hit->payload_size);
	struct record_values storage;
	const struct value *values;

	if (!hit->site->is_keyed)
		return false;
	values = record_unpack(hit, &storage);
	*id = values ? values[hit->site->parsed.argument_count].bits : cursor_number(&payload);
	return values ? values[hit->site->parsed.argument_count].status == VALUE_OK
		      : !payload.failed;
}

struct record record_as_minimal(const struct record *hit)
{
	struct record minimal = *hit;
	char packed[VARINT_MAX_SIZE];
	uint64_t id;

	minimal.flags |= RECORD_MINIMAL;
	minimal.payload_size = 0;
	if (hit->kind == RECORD_HIT && record_span_id(hit, &id)) {
		minimal.payload_size = varint_store(packed, id) - packed;
		minimal.payload += hit->payload_size - minimal.payload_size;
	}
	return minimal;
}

void record_add_text(const struct record *record, struct buffer *out)
{
	struct record_values storage;

	template_format(&record->site->parsed, record_unpack(record, &storage), out);
}
