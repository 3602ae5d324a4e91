/*
 * A photo service that has something for every report: nested spans, tags, links from uploads to
 * the workers that make their thumbnails, allocations and counters.
 *
 *	gallery [PHOTOS]	takes that many uploads, 200 by default, and exits
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <tracenote.h>
#include <unistd.h>

#define WORKER_COUNT 2

struct photo {
	int id;
	unsigned int kilobytes;
};

TN_COUNTER_DEFINE(gallery, received, "bytes", 1024, TN_COUNTER_INCREMENTAL);

static int queue[2]; /* a pipe of photos */
static int waiting;

static void query(const char *table, unsigned int microseconds)
{
	TN_SCOPE(gallery, query, "table %s", table);
	usleep(microseconds);
}

static void check_session(int id)
{
	TN_SCOPE(gallery, session, "");
	usleep(60);
	if (id % 4 == 0)
		query("sessions", 400);
}

static void count_waiting(int change)
{
	const int now = __atomic_add_fetch(&waiting, change, __ATOMIC_RELAXED);

	TN_COUNTER(gallery, waiting, now);
}

static void upload(struct photo photo, const char *user)
{
	TN_SCOPE(gallery, upload, "photo %d, %u KiB", photo.id, photo.kilobytes);
	TN_TAG(gallery, user, "%s", user);
	TN_COUNTER(gallery, received, photo.kilobytes);
	check_session(photo.id);
	usleep(photo.kilobytes);
	query("photos", 300);
	TN_LINK_OUT(gallery, job, photo.id);
	count_waiting(1);
	if (write(queue[1], &photo, sizeof(photo)) < 0)
		perror("gallery");
}

static void decode(unsigned int kilobytes)
{
	const size_t size = (size_t)kilobytes * 12 * 1024;

	TN_SCOPE(gallery, decode, "%u KiB", kilobytes);
	TN_ALLOC(gallery, pixels, size);
	usleep(2 * kilobytes);
}

static void encode(unsigned int width)
{
	TN_SCOPE(gallery, encode, "width %u", width);
	TN_ALLOC(gallery, output, width * 100);
	usleep(width / 2);
}

static void resize(unsigned int width)
{
	TN_SCOPE(gallery, resize, "width %u", width);
	TN_ALLOC(gallery, scaled, width * width * 3);
	usleep(width);
	encode(width);
}

static void make_thumbnails(struct photo photo)
{
	TN_SCOPE(gallery, thumbnails, "photo %d", photo.id);
	TN_LINK_IN(gallery, job, photo.id);
	count_waiting(-1);
	decode(photo.kilobytes);
	resize(160);
	resize(640);
	/* Now and then the table is locked. */
	query("thumbnails", photo.id % 50 == 25 ? 30000 : 300);
}

static void *work(void *unused)
{
	prctl(PR_SET_NAME, "thumbnailer");
	for (struct photo photo; read(queue[0], &photo, sizeof(photo)) > 0;)
		make_thumbnails(photo);
	return unused;
}

int main(int argc, char **argv)
{
	static const char *const users[] = { "ada", "grace", "edsger" };
	const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 200;
	pthread_t workers[WORKER_COUNT];
	int failure = pipe(queue);

	for (int i = 0; !failure && i < WORKER_COUNT; i++)
		failure = pthread_create(&workers[i], NULL, work, NULL);
	if (failure) {
		fputs("gallery: cannot start the workers\n", stderr);
		return EXIT_FAILURE;
	}
	for (int id = 1; id <= count; id++) {
		const unsigned int spread = id * 37U % 41;

		upload((struct photo){ id, 200 + spread * spread }, users[id % 3]);
		usleep(id % 40 < 20 ? 100 : 1500);
	}
	close(queue[1]);
	for (int i = 0; i < WORKER_COUNT; i++)
		pthread_join(workers[i], NULL);
	return EXIT_SUCCESS;
}
