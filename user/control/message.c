#include "control/message.h"

#include <stdio.h>
#include <sys/socket.h>

#include "os/file.h"

static size_t begin_message(struct buffer *out)
{
	buffer_fill(out, 0, sizeof(uint32_t));
	return out->length;
}

static void end_message(struct buffer *out, size_t start)
{
	const uint32_t size = out->length - start;

	memcpy(out->data + start - sizeof(size), &size, sizeof(size));
}

void control_request_encode(const struct control_request *request, struct buffer *out)
{
	const size_t start = begin_message(out);

	wire_add_number(out, CONTROL_VERSION);
	wire_add_number(out, request->command);
	wire_add_number(out, request->format);
	wire_add_number(out, request->per_cpu);
	wire_add_number(out, request->tid);
	wire_add_number(out, request->last);
	wire_add_terminated(out, request->text);
	wire_add_terminated(out, request->reason);
	wire_add_number(out, request->thread_display);
	wire_add_number(out, request->wants_kernel);
	wire_add_number(out, request->wants_raw_path);
	end_message(out, start);
}

int control_request_decode(struct cursor message, struct control_request *request,
			   struct error *error)
{
	const uint64_t version = cursor_number(&message), command = cursor_number(&message),
		       format = cursor_number(&message);

	request->per_cpu = cursor_number(&message);
	request->tid = cursor_number(&message);
	request->last = cursor_number(&message);
	request->text = cursor_optional_terminated(&message);
	request->reason = cursor_optional_terminated(&message);
	/* Older commands do not send these. */
	request->thread_display = cursor_left(&message) ? cursor_number(&message) : 0;
	request->wants_kernel = cursor_left(&message) && cursor_number(&message);
	request->wants_raw_path = cursor_left(&message) && cursor_number(&message);
	if (message.failed || version != CONTROL_VERSION || command >= CONTROL_COMMAND_COUNT ||
	    format >= REPORT_FORMAT_COUNT)
		return error_set(
			error, -EPROTO,
			"this recorder, of version %s, does not understand the request; use that version's command",
			TRACENOTE_VERSION);
	request->command = command;
	request->format = format;
	return 0;
}

void control_reply_encode(const struct control_reply *reply, struct buffer *out)
{
	const size_t start = begin_message(out);

	wire_add_number(out, reply->status);
	wire_add_bytes(out, reply->output.data, reply->output.length);
	wire_add_bytes(out, reply->errors.data, reply->errors.length);
	end_message(out, start);
}

static void take_bytes(struct cursor *message, struct buffer *out)
{
	const struct cursor bytes = cursor_bytes(message);

	buffer_add(out, bytes.next, cursor_left(&bytes));
}

bool control_reply_decode(struct cursor message, struct control_reply *reply)
{
	reply->status = (uint8_t)cursor_number(&message);
	take_bytes(&message, &reply->output);
	take_bytes(&message, &reply->errors);
	return !message.failed;
}

void control_reply_free(struct control_reply *reply)
{
	buffer_free(&reply->output);
	buffer_free(&reply->errors);
}

struct sockaddr_un control_address(const struct runtime_dir *dir)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s",
		 file_descriptor_path(dir->fd).text, SOCKET_FILE);
	return address;
}
