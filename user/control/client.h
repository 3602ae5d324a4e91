/* Talks to a running recorder. */
#pragma once

#include "control/message.h"

/*
 * Sends a request and waits for the reply, for `timeout` or with 0 for ever. Returns the socket,
 * which the caller closes; `tail` reads on from it.
 */
int control_ask(const struct runtime_dir *dir, const struct control_request *request,
		uint64_t timeout, struct control_reply *reply, struct error *error);
/* The same, for the recorder that `who` names, with no limit on the wait. */
int control_ask_who(const struct who *who, const struct control_request *request,
		    struct control_reply *reply, struct error *error);
