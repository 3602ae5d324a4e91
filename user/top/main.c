/* tracenote-top, which `tracenote top` becomes. */
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "control/message.h"
#include "live/launch.h"
#include "os/file.h"
#include "top/screen.h"

#define PLAIN_OPEN_SPANS 5

enum {
	FEED,
	SIGNALS,
	KEYS,
	SUBCOMMAND,
	INPUT_COUNT
};

struct top {
	struct subscription feed;
	struct recent recent;
	struct table table;
	struct screen screen; /* used if it has a terminal */
	int signals;
	bool is_done;
	int write_failure;
};

static void print_table(struct top *top)
{
	struct buffer text = { 0 };

	table_fill(&top->table, &top->feed, PLAIN_OPEN_SPANS);
	vector_for_each(line, &top->table.lines)
		buffer_printf(&text, "%s\n", line->text);
	buffer_add_char(&text, '\n');
	top->write_failure = file_write_all(STDOUT_FILENO, text.data, text.length);
	top->is_done |= top->write_failure != 0;
	buffer_free(&text);
}

static void update(struct top *top)
{
	subscription_catch_up(&top->feed, true);
	recent_advance(&top->recent, clock_now(), &top->table.rows);
	top->table.cut = top->recent.cut;
	if (top->screen.terminal)
		screen_draw(&top->screen);
	else
		print_table(top);
}

/* A resized terminal interrupts the wait, and is then a key. */
static void wait_until(struct top *top, uint64_t due)
{
	struct screen *screen = &top->screen;
	struct pollfd inputs[INPUT_COUNT] = {
		[FEED] = { top->feed.socket, POLLIN },
		[SIGNALS] = { top->signals, POLLIN },
		[KEYS] = { screen->terminal ? STDIN_FILENO : -1, POLLIN },
		[SUBCOMMAND] = { screen->terminal ? screen->subcommand.fd : -1, POLLIN },
	};
	const uint64_t now = clock_now();
	const bool was_interrupted =
		poll(inputs, INPUT_COUNT, due > now ? (int)((due - now) / MILLISECOND) + 1 : 0) < 0;

	if (inputs[FEED].revents)
		subscription_read(&top->feed);
	if (inputs[SUBCOMMAND].revents)
		subcommand_read(&screen->subcommand);
	top->is_done |= inputs[SIGNALS].revents || (inputs[KEYS].revents & ~POLLIN);
	if (screen->terminal &&
	    (was_interrupted || inputs[KEYS].revents || inputs[SUBCOMMAND].revents)) {
		top->is_done |= !screen_take_keys(screen);
		screen_draw(screen);
	}
}

static void run(struct top *top, uint64_t duration)
{
	const uint64_t start = clock_now(), end = duration ? start + duration : UINT64_MAX;
	uint64_t due = start + SECOND < end ? start + SECOND : end;

	if (top->screen.terminal)
		update(top);
	while (!top->is_done) {
		wait_until(top, due);
		if (clock_now() < due && !top->feed.has_ended)
			continue;
		update(top);
		top->is_done |= due == end || top->feed.has_ended;
		while (due <= clock_now())
			due += SECOND;
		due = due < end ? due : end;
	}
}

static int watch_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	/* Only these, as ncurses needs SIGWINCH even if the parent had it blocked. */
	sigprocmask(SIG_SETMASK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int show(struct top *top, char **arguments, struct error *error)
{
	const int result = subscription_open(&top->feed, (int)strtol(arguments[TOP_FEED], NULL, 10),
					     &top->recent.sink, error);

	if (result)
		return result;
	top->signals = watch_signals();
	top->screen = (struct screen){ &top->table, &top->feed, arguments[TOP_COMMAND] };
	/* A job in the background would be stopped as it set the terminal up. */
	if (tcgetpgrp(STDIN_FILENO) == getpgrp() && isatty(STDOUT_FILENO))
		screen_open(&top->screen);
	run(top, strtoull(arguments[TOP_DURATION], NULL, 10));
	if (top->screen.terminal)
		screen_close(&top->screen);
	if (top->write_failure)
		return error_set(error, top->write_failure,
				 "cannot write the output: %s; send it somewhere else",
				 strerror(-top->write_failure));
	if (!top->feed.has_ended)
		return 0;
	if (subscription_check_end(&top->feed, error))
		return -ECONNRESET;
	notice("the recorder has ended");
	return 0;
}

int main(int count, char **arguments)
{
	struct top top = { 0 };
	struct error error;
	int result;

	if (count != TOP_ARGUMENT_COUNT) {
		notice("this program is not run by itself; use `tracenote top`");
		return EXIT_USAGE;
	}
	recent_init(&top.recent, clock_now());
	result = show(&top, arguments, &error);
	if (result)
		error_print(&error);
	subscription_close(&top.feed);
	table_free(&top.table);
	recent_free(&top.recent);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
