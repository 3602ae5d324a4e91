/*
 * Answers the tracer's requests about debug information. This folder is the only user of libdw, and
 * runs in a child process: see dwarf/reader.h.
 */
#pragma once

#include "dwarf/child/protocol.h"
#include "os/ipc.h"
#include "util/buffer.h"

struct dwarf_server;

struct dwarf_server *dwarf_server_new(void);
/* Its files must have been closed. */
void dwarf_server_free(struct dwarf_server *server);
/*
 * Takes over `fds`, and appends to `reply`. Fails for a file whose descriptors it has never been
 * given.
 */
bool dwarf_server_answer(struct dwarf_server *server, const struct dwarf_request *request,
			 const struct ipc_fds *fds, struct buffer *reply);
/* The child's main function. Its standard input is the socket to the tracer. */
_Noreturn void dwarf_server_main(void);
