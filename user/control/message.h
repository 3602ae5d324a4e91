/*
 * What a command and a recorder say to each other: one request and one reply, each after its size.
 */
#pragma once

#include <sys/un.h>

#include "recorder/recorder.h"
#include "util/varint.h"

#define CONTROL_VERSION 1
#define CONTROL_MAX_REQUEST (SETTINGS_MAX_TEXT + 1024)
/* After its reply, `tail` gets lines, and this last if it got them all. */
#define TAIL_END '\0'

#define EXIT_USAGE 2

enum control_command {
	CONTROL_SET,
	CONTROL_SUSPEND,
	CONTROL_RESUME,
	CONTROL_SNAP,
	CONTROL_COUNTS,
	CONTROL_STATUS,
	CONTROL_TAIL,
	CONTROL_DETACH,
	CONTROL_COMMAND_COUNT,
};

struct control_request {
	enum control_command command;
	enum report_format format;
	bool per_cpu;
	uint32_t tid;
	uint64_t last;
	const char *text;   /* the options, or a snap's absolute path; may be NULL */
	const char *reason; /* for a snap; may be NULL */
};

/* What the command should print and exit with. */
struct control_reply {
	int status;
	struct buffer output;
	struct buffer errors;
};

void control_request_encode(const struct control_request *request, struct buffer *out);
/* The strings point into the message. */
int control_request_decode(struct cursor message, struct control_request *request,
			   struct error *error);
void control_reply_encode(const struct control_reply *reply, struct buffer *out);
bool control_reply_decode(struct cursor message, struct control_reply *reply);
void control_reply_free(struct control_reply *reply);

/* It goes through /proc, so the runtime directory's path can be of any length. */
struct sockaddr_un control_address(const struct runtime_dir *home);
