/*
 * tracenote-serve, which `tracenote serve` becomes. It reads a feed, and answers HTTP between
 * chunks.
 */
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pwd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "control/message.h"
#include "live/launch.h"
#include "os/loop.h"
#include "serve/metrics.h"
#include "serve/pusher.h"

#define MAX_CONNECTIONS 64
#define IDLE_TIMEOUT_SECONDS 120
#define METRICS_PATH "/metrics"

struct server {
	struct subscription feed;
	struct metrics metrics;
	struct otel_settings settings;
	struct pusher pusher; /* if the settings have a URL; either way, its sink is the feed's */
	void (*push_mark)(struct span_sink *sink, const struct mark *mark); /* its own, or NULL */
	struct MHD_Daemon *http;
	struct watch signals;
	bool was_signalled;
};

static struct server *server_of(struct span_sink *sink)
{
	return container_of(sink, struct server, pusher.sink);
}

static void end_span(struct span_sink *sink, const struct span *span)
{
	metrics_take_span(&server_of(sink)->metrics, span);
}

static void take_mark(struct span_sink *sink, const struct mark *mark)
{
	struct server *server = server_of(sink);

	metrics_take_mark(&server->metrics, mark);
	if (server->push_mark)
		server->push_mark(sink, mark);
}

/* ---- HTTP ---- */

static void add_pushes(const struct server *server, struct buffer *out)
{
	const struct sender_totals totals = pusher_totals(&server->pusher);
	const struct metrics *metrics = &server->metrics;

	metrics_add_single(metrics, "tracenote_otlp_sent_spans_total", "counter",
			   "Spans that the receiver took.", totals.sent, out);
	metrics_add_single(metrics, "tracenote_otlp_dropped_spans_total", "counter",
			   "Spans that were given up, for lack of room or of an answer.",
			   totals.dropped, out);
	metrics_add_single(metrics, "tracenote_otlp_rejected_spans_total", "counter",
			   "Spans that the receiver would not take.", totals.rejected, out);
	metrics_add_single(metrics, "tracenote_otlp_queued_spans", "gauge",
			   "Spans that wait to be sent.", totals.queued, out);
}

/* Returns the status. Old numbers would pass for a quiet service, so then there are none. */
static unsigned int write_page(struct server *server, const char *path, const char *method,
			       struct buffer *out)
{
	if (strcmp(path, METRICS_PATH) != 0) {
		buffer_add_string(out, "The metrics are at " METRICS_PATH "\n");
		return MHD_HTTP_NOT_FOUND;
	}
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
		buffer_add_string(out, "Use GET\n");
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	}
	if (!subscription_catch_up(&server->feed, false)) {
		buffer_add_string(
			out,
			"The recorder does not answer; if its tracer is stopped, continue it\n");
		return MHD_HTTP_SERVICE_UNAVAILABLE;
	}
	metrics_write(&server->metrics, &server->feed, out);
	if (server->settings.url)
		add_pushes(server, out);
	return MHD_HTTP_OK;
}

static enum MHD_Result answer(void *server, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **request)
{
	struct buffer page = { 0 };
	const unsigned int status = write_page(server, path, method, &page);
	struct MHD_Response *response =
		MHD_create_response_from_buffer(page.length, page.data, MHD_RESPMEM_MUST_FREE);
	enum MHD_Result result;

	(void)version, (void)upload, (void)upload_size, (void)request;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static void announce(const struct server *server, int listener)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getsockname(listener, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	notice("serving recorder %s at http://%s%s%s:%s" METRICS_PATH "%s",
	       server->metrics.recorder, strchr(host, ':') ? "[" : "", host,
	       strchr(host, ':') ? "]" : "", port,
	       server->settings.url ? ", and pushing its spans" : "");
}

/* ---- Running ---- */

static int drop_privileges(const char *name, struct error *error)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct passwd *user = geteuid() ? NULL : getpwnam(name);

	if (!geteuid() && !user)
		return error_set(error, -ENOENT,
				 "there is no user %s to run as; name one with --user", name);
	if ((user && (setgroups(0, NULL) || setgid(user->pw_gid) || setuid(user->pw_uid))) ||
	    syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    chdir("/"))
		return error_set(error, errno_code(),
				 "cannot become user %s: %m; name another with --user", name);
	return 0;
}

static void read_feed(void *server)
{
	subscription_read(&((struct server *)server)->feed);
}

static void take_signal(void *context)
{
	struct server *server = context;

	server->was_signalled |= loop_take_signal(&server->signals, &(bool){ false }) != 0;
}

/* A scrape reads the feed too, so HTTP is served outside the loop's round, which this only ends. */
static void wake(void *unused)
{
	(void)unused;
}

static void run(struct server *server, struct loop *loop)
{
	struct watch feed = { server->feed.socket, read_feed, server };
	struct watch http = { MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
			      wake };

	loop_add(loop, &feed, EPOLLIN);
	loop_add(loop, &http, EPOLLIN);
	while (!server->was_signalled && !server->feed.has_ended) {
		MHD_UNSIGNED_LONG_LONG millis = SECOND / MILLISECOND;

		MHD_get_timeout(server->http, &millis);
		loop_run_once(loop, MIN(clock_now() + millis * MILLISECOND, server->pusher.due));
		MHD_run(server->http);
		pusher_tick(&server->pusher, clock_now());
	}
	loop_remove(loop, &feed);
	loop_remove(loop, &http);
}

static int start(struct server *server, char **arguments, struct error *error)
{
	const uint64_t slower_than = strtoull(arguments[SERVE_SLOWER_THAN], NULL, 10);
	const int listener = (int)strtol(arguments[SERVE_LISTENER], NULL, 10);
	int result = drop_privileges(arguments[SERVE_USER], error);

	if (!result && server->settings.url &&
	    !pusher_start(&server->pusher, &server->settings, slower_than))
		result = error_set(error, -EAGAIN,
				   "cannot start a thread; raise the limit with ulimit -u");
	server->push_mark = server->pusher.sink.marked;
	server->pusher.sink.marked = take_mark;
	server->pusher.sink.ended = end_span;
	result = result
			 ?: subscription_open(&server->feed,
					      (int)strtol(arguments[SERVE_FEED], NULL, 10),
					      &server->pusher.sink, error);
	if (result)
		return result;
	server->metrics = (struct metrics){ server->feed.source.facts->session.recorder ?: "",
					    strtoull(arguments[SERVE_MOST_NAMES], NULL, 10) };
	server->http = MHD_start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, answer, server, MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_TIMEOUT_SECONDS, MHD_OPTION_END);
	if (!server->http)
		return error_set(error, -EIO,
				 "cannot start the HTTP server; raise the limit with ulimit -n");
	announce(server, listener);
	return 0;
}

static void finish(struct server *server)
{
	struct sender_totals totals;

	if (server->http)
		MHD_stop_daemon(server->http);
	subscription_finish(&server->feed);
	if (server->pusher.sender) {
		totals = pusher_finish(&server->pusher);
		notice("%" PRIu64 " spans pushed, %" PRIu64 " dropped, %" PRIu64 " rejected",
		       totals.sent, totals.dropped, totals.rejected);
	}
	if (server->feed.unseen || server->feed.gaps)
		notice("warning: it missed %" PRIu64 " hits, and had %" PRIu64
		       " gaps; see `tracenote status`",
		       server->feed.unseen, server->feed.gaps);
	subscription_close(&server->feed);
	metrics_free(&server->metrics);
}

static int serve(struct server *server, char **arguments, struct error *error)
{
	struct loop *loop = loop_new();
	sigset_t signals;
	int result;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	signal(SIGPIPE, SIG_IGN);
	server->signals = (struct watch){ .ready = take_signal, .context = server };
	if (!loop || loop_add_signals(loop, &server->signals, &signals))
		return error_set(error, -EMFILE,
				 "cannot wait for events; raise the limit with ulimit -n");
	result = start(server, arguments, error);
	if (!result)
		run(server, loop);
	if (!result && server->was_signalled)
		subscription_catch_up(&server->feed, false);
	else if (!result)
		result = subscription_check_end(&server->feed, error);
	finish(server);
	loop_free(loop);
	return result;
}

int main(int count, char **arguments)
{
	struct server server = { .pusher.due = UINT64_MAX };
	struct error error;
	int status = EXIT_USAGE;

	if (count != SERVE_ARGUMENT_COUNT)
		error_describe(&error, "this program is not run by itself; use `tracenote serve`");
	else if (otel_settings_read(&server.settings,
				    *arguments[SERVE_URL] ? arguments[SERVE_URL] : NULL, &error))
		status = EXIT_USAGE;
	else if (!server.settings.url && strcmp(arguments[SERVE_SLOWER_THAN], "0") != 0)
		error_describe(
			&error,
			"--slower-than chooses the spans to push, and none are; give --otlp URL");
	else
		status = serve(&server, arguments, &error) ? EXIT_FAILURE : EXIT_SUCCESS;
	if (status)
		error_print(&error);
	otel_settings_free(&server.settings);
	return status;
}
