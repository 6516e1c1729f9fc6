/*
 * A host that takes steps such as "wait_a:300", from its arguments or else a line at a time from
 * its input. It prints the name, start and end of each step of its arguments, by the time of day.
 */
#include "collector/ringprof.h"
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static pthread_mutex_t config_lock = PTHREAD_MUTEX_INITIALIZER;

#define SLEEPER(name, unit_ns)                                                                     \
	static NAMED void name(uint64_t amount)                                                    \
	{                                                                                          \
		uint64_t length_ns = amount * (unit_ns);                                           \
		struct timespec length = {(time_t)(length_ns / NS_PER_SECOND),                     \
					  (long)(length_ns % NS_PER_SECOND)};                      \
		CHECK(nanosleep(&length, NULL) == 0);                                              \
	}

SLEEPER(wait_a, NS_PER_MS)
SLEEPER(wait_b, NS_PER_MS)
SLEEPER(wait_c, NS_PER_MS)
SLEEPER(wait_d, NS_PER_MS)
SLEEPER(wait_e, NS_PER_MS)
SLEEPER(brief_a, 1000)
SLEEPER(brief_b, 1000)

static NAMED void spin(uint64_t milliseconds)
{
	spin_us(milliseconds * 1000);
}

static NAMED void *stay_idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void idlers(uint64_t count)
{
	pthread_attr_t small;

	CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 18) == 0);
	while (count-- > 0)
		CHECK(pthread_create(&(pthread_t){0}, &small, stay_idle, NULL) == 0);
}

static void *spin_for(void *milliseconds)
{
	spin((uintptr_t)milliseconds);
	return NULL;
}

static void crowd(uint64_t milliseconds)
{
	pthread_t threads[8];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(spin_for, (void *)milliseconds);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
}

static void *beat(void *milliseconds)
{
	for (;;)
		wait_e((uintptr_t)milliseconds);
	return NULL;
}

static _Atomic bool is_calm;

static void *hog(void *unused)
{
	while (!is_calm)
		spin_rounds(1000);
	return unused;
}

/* Keeps this thread to one CPU, for which it must compete with that many others. */
static void hogs(uint64_t count)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
	while (count-- > 0)
		start_thread(hog, NULL);
}

static void calm(uint64_t unused)
{
	(void)unused;
	is_calm = true;
}

/* From now on, this thread runs last. */
static void give_way(uint64_t unused)
{
	(void)unused;
	CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
}

/* Starts an idle thread in a way that the collector does not see. */
static void stranger(uint64_t unused)
{
	__typeof__(pthread_create) *create = dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_create");

	(void)unused;
	CHECK(create(&(pthread_t){0}, NULL, beat, (void *)600000) == 0);
}

static NAMED void *serve(void *unused)
{
	for (;;) {
		CHECK(pthread_mutex_lock(&config_lock) == 0);
		CHECK(pthread_mutex_unlock(&config_lock) == 0);
		wait_a(5);
	}
	return unused;
}

static void servers(uint64_t count)
{
	while (count-- > 0)
		start_thread(serve, NULL);
}

static NAMED void reload(uint64_t milliseconds)
{
	CHECK(pthread_mutex_lock(&config_lock) == 0);
	wait_b(milliseconds);
	CHECK(pthread_mutex_unlock(&config_lock) == 0);
}

/* One system call, in which the kernel fills this many mebibytes with zeros. */
static NAMED void long_call(uint64_t mebibytes)
{
	void *block = mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(block != MAP_FAILED);
}

/* Spins where no tick can reach it. */
static NAMED void unsampled(uint64_t milliseconds)
{
	uint64_t all = ~UINT64_C(0), earlier;

	CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &earlier, sizeof all) == 0);
	spin(milliseconds);
	CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &earlier, NULL, sizeof all) == 0);
}

static uint64_t timed(void (*step)(uint64_t), uint64_t amount)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	step(amount);
	return clock_ns(CLOCK_MONOTONIC) - start_ns;
}

/* Waits that are far shorter than a period, between bursts of work and now and then a long wait. */
static void flood(uint64_t milliseconds)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + milliseconds * NS_PER_MS;
	uint64_t a_ns = 0, b_ns = 0, long_ns = 0;

	for (unsigned turn = 0; clock_ns(CLOCK_MONOTONIC) < end_ns; turn++) {
		spin_us(300);
		a_ns += timed(brief_a, 100);
		b_ns += timed(brief_b, 400);
		if (turn % 16 == 0)
			long_ns += timed(wait_c, 5);
	}
	printf("brief_a 0 %lu\nbrief_b 0 %lu\nwait_c 0 %lu\n", a_ns, b_ns, long_ns);
}

static void heartbeat(uint64_t milliseconds)
{
	start_thread(beat, (void *)milliseconds);
}

static void span(uint64_t id)
{
	CHECK(ringprof_span_set(id ? (const uint8_t *)&id : NULL, NULL) == 0);
}

static void pause_and_resume(uint64_t unused)
{
	(void)unused;
	CHECK(ringprof_pause() == 0 && ringprof_resume() == 0);
}

static void exec(uint64_t unused)
{
	(void)unused;
	CHECK(execl("/proc/self/exe", "moments", "wait_d:100", NULL) == 0);
}

static void die(uint64_t unused)
{
	(void)unused;
	raise(SIGKILL);
}

static void take_step(const char *text)
{
#define STEP(name)                                                                                 \
	{                                                                                          \
#name, name                                                                        \
	}
	static const struct {
		const char *name;
		void (*take)(uint64_t amount);
	} steps[] = {STEP(wait_a),   STEP(wait_b),    STEP(wait_c),    STEP(wait_d),
		     STEP(wait_e),   STEP(spin),      STEP(idlers),    STEP(crowd),
		     STEP(servers),  STEP(reload),    STEP(long_call), STEP(unsampled),
		     STEP(flood),    STEP(heartbeat), STEP(span),      STEP(pause_and_resume),
		     STEP(exec),     STEP(die),       STEP(hogs),      STEP(calm),
		     STEP(give_way), STEP(stranger)};
	size_t length = strcspn(text, ":\n");

	for (size_t i = 0; i < COUNT_OF(steps); i++)
		if (strlen(steps[i].name) == length && memcmp(text, steps[i].name, length) == 0)
			steps[i].take(text[length] == ':' ? strtoull(text + length + 1, NULL, 10)
							  : 0);
}

int main(int argc, char **argv)
{
	char line[64];

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++) {
		uint64_t start_ns = clock_ns(CLOCK_REALTIME);

		take_step(argv[i]);
		printf("%.*s %lu %lu\n", (int)strcspn(argv[i], ":"), argv[i], start_ns,
		       clock_ns(CLOCK_REALTIME));
	}
	while (argc == 1 && fgets(line, sizeof line, stdin)) {
		take_step(line);
		puts("ok");
	}
	return 0;
}
