#include "os/cpu_timer.h"

#include <unistd.h>

void cpu_timer_start(struct cpu_timer *timer, uint64_t period,
		     void (*handler)(int number, siginfo_t *signal, void *context), void *value)
{
	const struct sigaction action = { .sa_sigaction = handler,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	const struct itimerspec times = { { 0, (long)period }, { 0, (long)period } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = SIGVTALRM,
				  .sigev_value.sival_ptr = value };
	sigset_t ours;

	event._sigev_un._tid = gettid();
	timer->is_running = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer->timer) == 0;
	if (!timer->is_running)
		return;
	sigemptyset(&ours);
	sigaddset(&ours, SIGVTALRM);
	sigaction(SIGVTALRM, &action, &timer->old_action);
	pthread_sigmask(SIG_UNBLOCK, &ours, &timer->old_mask);
	timer_settime(timer->timer, 0, &times, NULL);
}

/* Ignoring the signal throws away one that is still pending. */
void cpu_timer_stop(struct cpu_timer *timer)
{
	if (!timer->is_running)
		return;
	timer_delete(timer->timer);
	sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigaction(SIGVTALRM, &timer->old_action, NULL);
	pthread_sigmask(SIG_SETMASK, &timer->old_mask, NULL);
	timer->is_running = false;
}
