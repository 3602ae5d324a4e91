#include "os/job.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "os/file.h"
#include "util/memory.h"

struct job {
	struct loop *loop;
	struct watch finished;
	pthread_t thread;
	void (*work)(void *context);
	void (*done)(void *context);
	void *context;
};

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
	sigset_t all, before;
	int result;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	result = -pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

static void *run(void *context)
{
	const struct job *job = context;

	job->work(job->context);
	eventfd_write(job->finished.fd, 1);
	return NULL;
}

static void complete(struct job *job)
{
	loop_remove(job->loop, &job->finished);
	file_close(&job->finished.fd);
	job->done(job->context);
	free(job);
}

static void join(void *context)
{
	struct job *job = context;

	pthread_join(job->thread, NULL);
	complete(job);
}

void job_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context),
	       void *context)
{
	struct job *job = memory_zeroed(1, sizeof(*job));

	*job = (struct job){ .loop = loop, .work = work, .done = done, .context = context };
	job->finished = (struct watch){ eventfd(0, EFD_CLOEXEC), join, job, .may_nest = true };
	if (loop_add(loop, &job->finished, EPOLLIN) || thread_start(&job->thread, run, job)) {
		work(context);
		complete(job);
	}
}
