#include "dwarf/child/server.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dwarf/child/frames.h"
#include "dwarf/child/handlers.h"
#include "dwarf/child/inlined.h"
#include "dwarf/child/parameters.h"
#include "dwarf/child/places.h"
#include "dwarf/child/rows.h"
#include "os/child.h"
#include "os/file.h"

struct served_file {
	struct ipc_fds fds;
	struct debug_info *info;
	struct line_index *lines; /* made at first use */
	struct definitions definitions;
};

struct dwarf_server {
	VECTOR(struct served_file *) files; /* by the requests' numbers; may hold NULL */
};

struct dwarf_server *dwarf_server_new(void)
{
	return memory_zeroed(1, sizeof(struct dwarf_server));
}

void dwarf_server_free(struct dwarf_server *server)
{
	vector_free(&server->files);
	free(server);
}

static void close_file(struct served_file *file)
{
	line_index_free(file->lines);
	definitions_free(&file->definitions);
	debug_info_close(file->info);
	ipc_close_fds(&file->fds);
	free(file);
}

static struct line_index *lines_of(struct served_file *file)
{
	return file->lines = file->lines ?: line_index_new(file->info);
}

bool dwarf_server_answer(struct dwarf_server *server, const struct dwarf_request *request,
			 const struct ipc_fds *fds, struct buffer *reply)
{
	struct served_file *file;
	Dwarf_Die function;

	vector_reach(&server->files, request->file);
	if (fds->count > DWARF_FD_DEBUG)
		server->files.items[request->file] = memory_copy(
			&(struct served_file){ *fds, debug_info_open(fds, request->root) },
			sizeof(*file));
	file = server->files.items[request->file];
	if (!file)
		return false;
	switch (request->kind) {
	case DWARF_REQUEST_PLACES:
		line_index_answer(lines_of(file), request->address, reply);
		break;
	case DWARF_REQUEST_UNWIND_ROWS:
		rows_answer(file->info, request, reply);
		break;
	case DWARF_REQUEST_INLINED:
		inlined_answer(file->info, reply);
		break;
	case DWARF_REQUEST_PROTOTYPE:
		if (line_index_find_function(lines_of(file), request->address, &function))
			parameters_answer(type_table_start(file->info, &file->definitions),
					  &function, request, reply);
		break;
	case DWARF_REQUEST_FRAME:
		frames_answer(file->info, request->address, reply);
		break;
	case DWARF_REQUEST_HANDLERS:
		handlers_answer(debug_info_code(file->info), request, reply);
		break;
	case DWARF_REQUEST_CLOSE:
		close_file(file);
		server->files.items[request->file] = NULL;
		break;
	}
	return true;
}

/*
 * The tracer enforces DWARF_MAX_MEMORY, but not while it is stopped, so the kernel enforces twice
 * that. The limit is on top of what is mapped already, which under ASan is terabytes.
 */
static void limit_memory(void)
{
	const rlim_t most = child_sample(getpid()).data_size + 2 * DWARF_MAX_MEMORY;

	setrlimit(RLIMIT_DATA, &(struct rlimit){ most, most });
}

static bool serve_request(struct dwarf_server *server, int channel, struct buffer *reply)
{
	struct dwarf_request request;
	struct ipc_fds fds;
	uint64_t size;

	reply->length = 0;
	buffer_fill(reply, 0, sizeof(size));
	if (ipc_receive(channel, &request, sizeof(request), &fds) ||
	    !dwarf_server_answer(server, &request, &fds, reply))
		return false;
	size = reply->length - sizeof(size);
	memcpy(reply->data, &size, sizeof(size));
	return ipc_send(channel, reply->data, reply->length, NULL) == 0;
}

_Noreturn void dwarf_server_main(void)
{
	struct dwarf_server server = { 0 };
	struct buffer reply = { 0 };
	int channel = STDIN_FILENO;

	child_stand_apart(DWARF_CHILD_NAME, &channel, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* The tracer may have died before that, and left a request that never ends. */
	if (poll(&(struct pollfd){ channel }, 1, 0) > 0)
		_exit(EXIT_FAILURE);
	/* A crash is handled by the tracer, and needs no core dump. */
	prctl(PR_SET_DUMPABLE, 0);
	limit_memory();
	file_raise_limit();
	while (serve_request(&server, channel, &reply))
		continue;
	_exit(EXIT_SUCCESS);
}
