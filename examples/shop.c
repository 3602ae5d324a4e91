/*
 * A small service that is worth tracing. A front desk queues carts and three workers check them
 * out. Some cards are declined, and now and then the bank is slow.
 *
 *	shop [SECONDS]		runs until it is interrupted, or for that long
 *
 * It prints "open" once its threads are running. SIGUSR1 makes the next payment slow, and SIGUSR2
 * starts a rebuild of the stock's index, which holds up every checkout.
 */
#include <pthread.h>
#include <semaphore.h>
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
#define SAVE_SECONDS 0.3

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

static struct {
	pthread_mutex_t lock;
	sem_t is_stale;
	long reserved;
	char index[1 << 20];
} stock = { PTHREAD_MUTEX_INITIALIZER };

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

static void reserve(int items)
{
	pthread_mutex_lock(&stock.lock);
	stock.reserved += items;
	pthread_mutex_unlock(&stock.lock);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* It stands for a large index, and takes as long on a fast disk as on a slow one. */
static void save_index(void)
{
	const double end = seconds() + SAVE_SECONDS;
	char path[] = "/tmp/shop-index.XXXXXX";
	const int fd = mkstemp(path);

	while (seconds() < end && pwrite(fd, stock.index, sizeof(stock.index), 0) > 0)
		fsync(fd);
	close(fd);
	unlink(path);
}

static void *rebuild(void *name)
{
	prctl(PR_SET_NAME, name);
	for (int shelf = 1;; shelf++) {
		while (sem_wait(&stock.is_stale))
			continue;
		TN_ENTRY(shop, reindex, "shelf %d", shelf);
		pthread_mutex_lock(&stock.lock);
		save_index();
		pthread_mutex_unlock(&stock.lock);
		TN_EXIT(shop, reindex, "saved");
	}
	return NULL;
}

static void check_out(struct cart cart)
{
	const double total = 9.5 * cart.items;
	const char *name = cart.customer;
	const int id = cart.id;
	int code;

	TN_ENTRY(shop, checkout, "cart %d", id);
	TN_EVENT(shop, order, "order %d for %s: %.2f", id, name, total);
	reserve(cart.items);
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

static void make_trouble(int signal_number)
{
	if (signal_number == SIGUSR1)
		bank_is_slow = true;
	else
		sem_post(&stock.is_stale);
}

int main(int argc, char **argv)
{
	static const char *const customers[] = { "ada", "grace", "edsger", "barbara", "ken" };
	static char names[WORKER_COUNT + 1][16] = { "worker-1", "worker-2", "worker-3", "rebuild" };
	const time_t end = argc > 1 ? time(NULL) + strtol(argv[1], NULL, 10) : 0;
	pthread_t worker;

	sem_init(&stock.is_stale, 0, 0);
	signal(SIGUSR1, make_trouble);
	signal(SIGUSR2, make_trouble);
	for (int i = 0; i <= WORKER_COUNT; i++) {
		if (pthread_create(&worker, NULL, i < WORKER_COUNT ? work : rebuild, names[i])) {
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
