/* What the Python workloads call through ctypes, which releases the GIL. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

void native_spin(long milliseconds);
void native_call_back(void (*function)(void));
int native_spin_in_generated_code(long milliseconds);
int native_thread(long milliseconds, void (*function)(void));
int fast_ticks_start(timer_t *timer, void *value, long period_ns);

struct job {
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

/* As a JIT compiler would: through code that has no file, no unwind table and no frame pointer. */
int native_spin_in_generated_code(long milliseconds)
{
#if defined(__x86_64__)
	/* push %rbp; xor %ebp, %ebp; call *%rsi; pop %rbp; ret */
	static const uint8_t code[] = {0x55, 0x31, 0xed, 0xff, 0xd6, 0x5d, 0xc3};
#else
	/* stp x29, x30, [sp, #-16]!; mov x29, #0; blr x1; ldp x29, x30, [sp], #16; ret */
	static const uint32_t code[] = {0xa9bf7bfd, 0xd280001d, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
	char *page =
		mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return -1;
	memcpy(page, code, sizeof code);
	__builtin___clear_cache(page, page + sizeof code);
	if (mprotect(page, sizeof code, PROT_READ | PROT_EXEC) == 0)
		((void (*)(long, void (*)(long)))(uintptr_t)page)(milliseconds, native_spin);
	return munmap(page, sizeof code);
}

static void *run_errand(void *argument)
{
	const struct job *job = argument;

	native_spin(job->milliseconds);
	native_call_back(job->function);
	return NULL;
}

int native_thread(long milliseconds, void (*function)(void))
{
	struct job job = {milliseconds, function};
	pthread_t thread;

	return pthread_create(&thread, NULL, run_errand, &job) || pthread_join(thread, NULL);
}

/* Starts a second timer for the calling thread, which the collector mistakes for its own because it
 * sends `value`. Unlike a CPU timer, it is not limited by the kernel's tick. */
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
