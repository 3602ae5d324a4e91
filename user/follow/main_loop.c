#include "follow/main_loop.h"

#include "helper/call.h"
#include "os/file.h"

/* Soon, as files may have been mapped during the attach; but the first hits are shown before it. */
#define FIRST_TICK MILLISECOND

static void take_signal(void *context)
{
	const struct main_loop *main_loop = context;
	bool from_terminal;
	const int number = loop_take_signal(&main_loop->signal_watch, &from_terminal);

	if (number)
		main_loop->signalled(main_loop->signal_context, number, from_terminal);
}

int main_loop_open(struct main_loop *main_loop, const sigset_t *signals, struct error *error)
{
	main_loop->loop = loop_new();
	main_loop->signals = *signals;
	main_loop->signal_watch = (struct watch){ -1, take_signal, main_loop };
	signal(SIGPIPE, SIG_IGN);
	if (loop_add_signals(main_loop->loop, &main_loop->signal_watch, signals))
		return error_set(error, -EMFILE,
				 "cannot wait for signals: %m; raise the limit with ulimit -n");
	return 0;
}

static bool run_while_blocked(void *context)
{
	struct main_loop *main_loop = context;
	const struct main_loop_client *client = &main_loop->client;
	const uint64_t now = clock_now();

	if (!main_loop->blocked_since)
		main_loop->blocked_since = now;
	if (now - main_loop->blocked_since >= client->nesting_delay)
		loop_run_nested(main_loop->loop);
	client->work_while_blocked(client->context, now);
	return !client->is_done(client->context);
}

void main_loop_set_client(struct main_loop *main_loop, const struct main_loop_client *client)
{
	main_loop->client = client ? *client : (struct main_loop_client){ 0 };
	helper_call_on_wait(client ? run_while_blocked : NULL, main_loop);
}

void main_loop_run(struct main_loop *main_loop, struct follower *follower)
{
	const struct main_loop_client *client = &main_loop->client;
	uint64_t next_tick = clock_now() + FIRST_TICK;

	while (!client->is_done(client->context) && !(follower && follower_is_done(follower))) {
		const uint64_t due = client->next_due(client->context, clock_now());
		uint64_t now;

		main_loop->blocked_since = 0;
		loop_run_once(main_loop->loop, due < next_tick ? due : next_tick);
		now = clock_now();
		client->work(client->context, now);
		if (now < next_tick || client->is_done(client->context))
			continue;
		next_tick = now + FOLLOWER_TICK;
		if (follower)
			follower_tick(follower);
		client->tick(client->context, now);
	}
}

void main_loop_release_signals(struct main_loop *main_loop)
{
	loop_remove(main_loop->loop, &main_loop->signal_watch);
	while (loop_take_signal(&main_loop->signal_watch, &(bool){ false }))
		continue;
	sigprocmask(SIG_UNBLOCK, &main_loop->signals, NULL);
}

void main_loop_close(struct main_loop *main_loop)
{
	file_close(&main_loop->signal_watch.fd);
	loop_free(main_loop->loop);
}
