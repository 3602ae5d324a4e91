/*
 * A recorder's control socket. It admits root and the tracer's own user, and never waits for a
 * client.
 */
#pragma once

#include "recorder/recorder.h"

struct control_server;

int control_server_new(struct loop *loop, struct recorder *recorder, struct control_server **server,
		       struct error *error);
/* Call it once the recorder has started. Clients are then served even while a link is made. */
void control_server_allow_nesting(struct control_server *server);
/* After recorder_finish, whose failure, or NULL, goes to the clients that asked it to detach. */
void control_server_close(struct control_server *server, const struct error *failure);
