#include "os/cpu_timer.h"

#include <unistd.h>

void cpu_timer_start(struct cpu_timer *timer, int signal_number, uint64_t period,
		     void (*handler)(int number, siginfo_t *signal, void *context))
{
	const struct sigaction action = { .sa_sigaction = handler,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	const struct itimerspec times = { { 0, (long)period }, { 0, (long)period } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number };
	sigset_t ours;

	event._sigev_un._tid = gettid();
	timer->signal_number = signal_number;
	timer->is_running = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer->timer) == 0;
	if (!timer->is_running)
		return;
	sigemptyset(&ours);
	sigaddset(&ours, signal_number);
	sigaction(signal_number, &action, &timer->old_action);
	pthread_sigmask(SIG_UNBLOCK, &ours, &timer->old_mask);
	timer_settime(timer->timer, 0, &times, NULL);
}

/* Ignoring the signal throws away one that is still pending. */
void cpu_timer_stop(struct cpu_timer *timer)
{
	if (!timer->is_running)
		return;
	timer_delete(timer->timer);
	sigaction(timer->signal_number, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
	sigaction(timer->signal_number, &timer->old_action, NULL);
	pthread_sigmask(SIG_SETMASK, &timer->old_mask, NULL);
	timer->is_running = false;
}
