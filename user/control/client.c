#include "control/client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/file.h"
#include "util/number.h"

#define MAX_REPLY_SIZE (256 * MIB)
/* With no timeout, the user is told after this long that the command is still waiting. */
#define NOTICE_DELAY (10 * SECOND)

static int send_request(int socket, const struct control_request *request)
{
	struct buffer message = { 0 };
	int result = 0;

	control_request_encode(request, &message);
	/* A recorder that refuses a client sends the reason and closes, so EPIPE has a reply. */
	if (send(socket, message.data, message.length, MSG_NOSIGNAL) < 0 && errno != EPIPE)
		result = errno_code();
	buffer_free(&message);
	return result;
}

static int receive_reply(int socket, struct control_reply *reply)
{
	struct buffer message = { 0 };
	uint32_t size;
	bool is_whole;

	if (file_read_fully(socket, &size, sizeof(size)) != sizeof(size) || size > MAX_REPLY_SIZE)
		return -ECONNRESET;
	is_whole = file_read_fully(socket, buffer_reserve(&message, size), size) == size &&
		   control_reply_decode(cursor_over(message.data, size), reply);
	buffer_free(&message);
	return is_whole ? 0 : -ECONNRESET;
}

static int wait_for_reply(int socket, const struct runtime_dir *dir, uint64_t timeout)
{
	struct pollfd readable = { socket, POLLIN };

	if (poll(&readable, 1, (int)((timeout ? timeout : NOTICE_DELAY) / MILLISECOND)) != 0)
		return 0;
	if (timeout)
		return -ETIMEDOUT;
	notice("still waiting for recorder %s; if its tracer is stopped, continue it", dir->name);
	return 0;
}

static int explain(int code, const struct runtime_dir *dir, struct error *error)
{
	if (code == -EACCES)
		return error_set(
			error, code,
			"no permission to reach recorder %s; run as root, or as the user who started it",
			dir->name);
	if (code == -ECONNRESET)
		return error_set(
			error, code,
			"recorder %s ended before it answered; `tracenote status` shows if it left history to recover",
			dir->name);
	if (code == -ETIMEDOUT)
		return error_set(
			error, code,
			"recorder %s does not answer; if its tracer is stopped, continue it",
			dir->name);
	return error_set(error, code,
			 "cannot reach recorder %s: %s; it may be starting or ending, so try again",
			 dir->name, strerror(-code));
}

int control_ask(const struct runtime_dir *dir, const struct control_request *request,
		uint64_t timeout, struct control_reply *reply, struct error *error)
{
	const struct sockaddr_un address = control_address(dir);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int result = fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address))
			     ? errno_code()
			     : 0;

	result = result ? result : send_request(fd, request);
	result = result ? result : wait_for_reply(fd, dir, timeout);
	result = result ? result : receive_reply(fd, reply);
	if (!result)
		return fd;
	file_close(&fd);
	return explain(result, dir, error);
}

int control_ask_who(const struct who *who, const struct control_request *request,
		    struct control_reply *reply, struct error *error)
{
	struct runtime_dir dir;
	int result = runtime_dir_find(who, true, &dir, error);

	if (result)
		return result;
	result = control_ask(&dir, request, 0, reply, error);
	runtime_dir_close(&dir);
	return result;
}
