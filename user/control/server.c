#include "control/server.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "control/connection.h"
#include "os/file.h"
#include "util/number.h"

#define MAX_CONNECTIONS 256
#define MAX_TAILS 16
#define TAIL_BACKLOG (8 * MIB)

struct control_server {
	struct loop *loop;
	struct recorder *recorder;
	struct watch listener;
	struct connection *connections; /* oldest first */
	size_t count;
	size_t tail_count;
};

static void drop(struct connection *connection)
{
	struct control_server *server = connection->server;

	loop_remove(server->loop, &connection->watch);
	if (connection->tail) {
		recorder_remove_listener(server->recorder, connection->tail);
		/* This fails any write that the stream's thread is stuck in. */
		shutdown(connection->watch.fd, SHUT_RDWR);
		stream_close(connection->tail);
		server->tail_count--;
	}
	close(connection->watch.fd);
	DL_DELETE(server->connections, connection);
	server->count--;
	buffer_free(&connection->bytes);
	control_reply_free(&connection->reply);
	free(connection);
}

static void write_some(struct connection *connection)
{
	const ssize_t sent = send(connection->watch.fd, connection->bytes.data,
				  connection->bytes.length, MSG_NOSIGNAL);

	if (sent > 0)
		buffer_consume(&connection->bytes, sent);
	if (!connection->bytes.length || (sent < 0 && errno != EAGAIN))
		drop(connection);
}

static void encode_reply(struct connection *connection, const struct error *failure)
{
	if (failure) {
		error_render(failure, &connection->reply.errors);
		connection->reply.status =
			connection->reply.status ? connection->reply.status : EXIT_FAILURE;
	}
	connection->bytes.length = 0;
	control_reply_encode(&connection->reply, &connection->bytes);
}

void connection_reply(struct connection *connection, const struct error *failure)
{
	encode_reply(connection, failure);
	connection->state = CONNECTION_WRITING;
	loop_add(connection->server->loop, &connection->watch, EPOLLOUT);
	write_some(connection);
}

void connection_start_tail(struct connection *connection, enum print_style style)
{
	struct control_server *server = connection->server;
	struct error error;

	connection->tail = server->tail_count < MAX_TAILS
				   ? stream_new(connection->watch.fd, style, TAIL_BACKLOG)
				   : NULL;
	if (!connection->tail) {
		error_describe(&error,
			       "a recorder serves at most %d tails at once; end one of the others",
			       MAX_TAILS);
		connection_reply(connection, &error);
		return;
	}
	server->tail_count++;
	encode_reply(connection, NULL);
	stream_add_text(connection->tail, &connection->bytes);
	recorder_add_listener(server->recorder, connection->tail);
	connection->state = CONNECTION_TAILING;
	loop_add(server->loop, &connection->watch, 0);
}

/* One change of selection cannot begin inside another, so it waits for the loop's own turn. */
static void take_request(struct connection *connection)
{
	struct loop *loop = connection->server->loop;
	struct cursor message = cursor_over(connection->bytes.data, connection->bytes.length);
	const uint64_t size = cursor_fixed(&message, sizeof(uint32_t));
	struct control_request request;
	struct error error;

	loop_remove(loop, &connection->watch);
	connection->state = CONNECTION_WORKING;
	connection->watch.may_nest = true;
	if (control_request_decode(cursor_take(&message, size), &request, &error)) {
		connection_reply(connection, &error);
	} else if (request.command == CONTROL_SET && loop_is_nested(loop)) {
		connection->state = CONNECTION_POSTPONED;
		connection->watch.may_nest = false;
		loop_add(loop, &connection->watch, EPOLLOUT);
	} else {
		connection_serve(connection, &request);
	}
}

static void read_some(struct connection *connection)
{
	struct buffer *bytes = &connection->bytes;
	const ssize_t got = read(connection->watch.fd, buffer_reserve(bytes, 16 * KIB), 16 * KIB);
	struct cursor message;
	uint64_t size;

	if (got == 0 || (got < 0 && errno != EAGAIN)) {
		drop(connection);
		return;
	}
	bytes->length += got > 0 ? got : 0;
	message = cursor_over(bytes->data, bytes->length);
	size = cursor_fixed(&message, sizeof(uint32_t));
	if (!message.failed && (cursor_left(&message) >= size || size > CONTROL_MAX_REQUEST))
		take_request(connection);
}

static void handle_connection(void *context)
{
	struct connection *connection = context;

	if (connection->state == CONNECTION_READING)
		read_some(connection);
	else if (connection->state == CONNECTION_POSTPONED)
		take_request(connection);
	else if (connection->state == CONNECTION_WRITING)
		write_some(connection);
	else
		drop(connection);
}

/* Clients that hang must not use up the places, so the oldest of them makes way. */
static void make_room(struct control_server *server)
{
	for (struct connection *connection = server->connections;
	     connection && server->count >= MAX_CONNECTIONS; connection = connection->next) {
		if (connection->state == CONNECTION_READING ||
		    connection->state == CONNECTION_WRITING) {
			drop(connection);
			return;
		}
	}
}

static const char *find_objection(const struct control_server *server, int fd)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
	    (peer.uid != 0 && peer.uid != geteuid()))
		return "no permission to control this recorder; run as root, or as the user who started it";
	return server->count > MAX_CONNECTIONS
		       ? "this recorder has too many requests in progress; try again"
		       : NULL;
}

static void accept_connection(void *context)
{
	struct control_server *server = context;
	const int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct connection *connection;
	const char *objection;
	struct error error;

	if (fd < 0)
		return;
	make_room(server);
	connection = memory_zeroed(1, sizeof(*connection));
	*connection = (struct connection){
		server, server->recorder, { fd, handle_connection, connection, .may_nest = true }
	};
	DL_APPEND(server->connections, connection);
	server->count++;
	objection = find_objection(server, fd);
	if (objection) {
		error_describe(&error, "%s", objection);
		connection_reply(connection, &error);
	} else if (loop_add(server->loop, &connection->watch, EPOLLIN)) {
		drop(connection);
	}
}

int control_server_new(struct loop *loop, struct recorder *recorder, struct control_server **made,
		       struct error *error)
{
	const struct runtime_dir *home = recorder_home(recorder);
	const struct sockaddr_un address = control_address(home);
	struct control_server *server = memory_zeroed(1, sizeof(*server));
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	*server = (struct control_server){ loop, recorder, { fd, accept_connection, server } };
	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, 0600) || listen(fd, SOMAXCONN) ||
	    loop_add(loop, &server->listener, EPOLLIN)) {
		const int result = error_set(
			error, errno_code(),
			"cannot make a socket in %s: %m; set TRACENOTE_RUNTIME_DIR to another folder",
			home->path);

		file_close(&server->listener.fd);
		free(server);
		return result;
	}
	*made = server;
	return 0;
}

void control_server_begin(struct control_server *server)
{
	server->listener.may_nest = true;
}

void control_server_close(struct control_server *server, const struct error *failure)
{
	struct connection *connection, *next;

	if (!server)
		return;
	loop_remove(server->loop, &server->listener);
	close(server->listener.fd);
	for (connection = server->connections; connection; connection = next) {
		next = connection->next;
		if (connection->state == CONNECTION_DETACHING) {
			encode_reply(connection, failure);
			send(connection->watch.fd, connection->bytes.data, connection->bytes.length,
			     MSG_NOSIGNAL);
		} else if (connection->tail && stream_wait(connection->tail, SECOND)) {
			stream_add_text(connection->tail,
					&(struct buffer){ (char[]){ TAIL_END }, 1 });
			stream_wait(connection->tail, SECOND);
		}
		drop(connection);
	}
	free(server);
}
