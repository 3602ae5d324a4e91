/*
 * A small service that is worth tracing. A front desk queues carts and three workers check them
 * out. Some cards are declined, and now and then the bank is slow.
 *
 *	shop [SECONDS]		runs until it is interrupted, or for that long
 *
 * It prints "open" once its threads are running. SIGUSR1 makes the next payment slow.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <tracenote.h>
#include <unistd.h>

#define WORKER_COUNT 3
#define QUEUE_SIZE 16
#define SLOW_PAYMENT_EVERY 200
#define DECLINED_CODE 51

struct cart {
	int id;
	const char *customer;
	int items;
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct cart carts[QUEUE_SIZE];
	int head;
	int length;
} queue = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static atomic_bool bank_is_slow;

static void enqueue(struct cart cart)
{
	pthread_mutex_lock(&queue.lock);
	if (queue.length < QUEUE_SIZE)
		queue.carts[(queue.head + queue.length++) % QUEUE_SIZE] = cart;
	else
		TN_EXCEPTION(shop, turned_away, "queue full, cart %d dropped", cart.id);
	/* Level 6 keeps this out of the default selection. */
	TN_POINT(EVENT, shop, queued, 6, "queue", "cart %d queued, %d waiting", cart.id,
		 queue.length);
	pthread_cond_signal(&queue.changed);
	pthread_mutex_unlock(&queue.lock);
}

static struct cart dequeue(void)
{
	struct cart cart;

	pthread_mutex_lock(&queue.lock);
	while (!queue.length)
		pthread_cond_wait(&queue.changed, &queue.lock);
	cart = queue.carts[queue.head];
	queue.head = (queue.head + 1) % QUEUE_SIZE;
	queue.length--;
	pthread_mutex_unlock(&queue.lock);
	return cart;
}

static int pay(int id, double total)
{
	const bool is_slow = atomic_exchange(&bank_is_slow, false) || id % SLOW_PAYMENT_EVERY == 0;

	TN_ENTRY(shop, payment, "charging %.2f", total);
	for (int attempt = 1; is_slow && attempt <= 3; attempt++) {
		TN_POINT(EVENT, shop, retry, 2, "bank", "bank timed out, attempt %d", attempt);
		usleep(50000);
	}
	usleep(500);
	if (id % 7 == 0) {
		TN_EXCEPTION_EXIT(shop, payment, "card declined: %d", DECLINED_CODE);
		return DECLINED_CODE;
	}
	TN_EXIT(shop, payment, "paid");
	return 0;
}

static void check_out(struct cart cart)
{
	const double total = 9.5 * cart.items;
	const char *name = cart.customer;
	const int id = cart.id;
	int code;

	TN_ENTRY(shop, checkout, "cart %d", id);
	TN_EVENT(shop, order, "order %d for %s: %.2f", id, name, total);
	code = pay(id, total);
	if (code)
		TN_EXCEPTION(shop, declined, "%s's card was declined: %d", name, code);
	TN_EXIT(shop, checkout, "rc %d", code);
}

static void *work(void *name)
{
	prctl(PR_SET_NAME, name);
	for (;;)
		check_out(dequeue());
	return NULL;
}

static void slow_down_bank(int signal_number)
{
	(void)signal_number;
	bank_is_slow = true;
}

int main(int argc, char **argv)
{
	static const char *const customers[] = { "ada", "grace", "edsger", "barbara", "ken" };
	static char names[WORKER_COUNT][16] = { "worker-1", "worker-2", "worker-3" };
	const time_t end = argc > 1 ? time(NULL) + strtol(argv[1], NULL, 10) : 0;
	pthread_t worker;

	signal(SIGUSR1, slow_down_bank);
	for (int i = 0; i < WORKER_COUNT; i++) {
		if (pthread_create(&worker, NULL, work, names[i])) {
			fputs("shop: cannot start a thread\n", stderr);
			return EXIT_FAILURE;
		}
	}
	puts("open");
	fflush(stdout);
	for (int id = 1; !end || time(NULL) < end; id++) {
		enqueue((struct cart){ id, customers[id % 5], 1 + id % 4 });
		usleep(50000);
	}
	return EXIT_SUCCESS;
}
