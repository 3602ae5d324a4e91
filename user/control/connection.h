/* What the control server's files share. */
#pragma once

#include "control/server.h"

enum connection_state {
	CONNECTION_READING,
	CONNECTION_POSTPONED,
	CONNECTION_WORKING, /* something will call connection_reply, so it must not be freed */
	CONNECTION_DETACHING,
	CONNECTION_WRITING,
	CONNECTION_TAILING,
};

struct connection {
	struct control_server *server;
	struct recorder *recorder;
	struct watch watch;
	enum connection_state state;
	struct buffer bytes; /* the request so far, and later what is left of the reply */
	struct control_reply reply;
	struct line_stream *tail;
	struct connection *prev, *next;
};

/* Sends connection.reply, with `failure` added if there is one. The connection may be freed. */
void connection_reply(struct connection *connection, const struct error *failure);
void connection_start_tail(struct connection *connection, enum print_style style);
/* Carries the request out, and replies now or later. */
void connection_serve(struct connection *connection, const struct control_request *request);
