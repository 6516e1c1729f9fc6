/* What the Python workloads call through ctypes, which releases the GIL. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

void native_spin(long milliseconds);
void native_call_back(void (*function)(void));
int native_thread(long milliseconds, void (*function)(void));
int fast_ticks_start(timer_t *timer, void *value, long period_ns);

struct errand {
	long milliseconds;
	void (*function)(void);
};

static volatile long turns;

static long thread_time_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noinline)) void native_spin(long milliseconds)
{
	for (long end = thread_time_ms() + milliseconds; thread_time_ms() < end;)
		for (int i = 0; i < 20000; i++)
			turns++;
}

__attribute__((noinline)) void native_call_back(void (*function)(void))
{
	function();
	turns++;
}

static void *run_errand(void *argument)
{
	const struct errand *errand = argument;

	native_spin(errand->milliseconds);
	native_call_back(errand->function);
	return NULL;
}

int native_thread(long milliseconds, void (*function)(void))
{
	struct errand errand = {milliseconds, function};
	pthread_t thread;

	return pthread_create(&thread, NULL, run_errand, &errand) || pthread_join(thread, NULL);
}

/* A second timer for the calling thread, which the collector takes for its own by `value`. It is
 * not bound to the kernel's tick. */
int fast_ticks_start(timer_t *timer, void *value, long period_ns)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
				 .sigev_signo = SIGPROF,
				 .sigev_value.sival_ptr = value};
	const struct itimerspec times = {{0, period_ns}, {0, period_ns}};

	event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
	return timer_create(CLOCK_MONOTONIC, &event, timer) ||
	       timer_settime(*timer, 0, &times, NULL);
}
