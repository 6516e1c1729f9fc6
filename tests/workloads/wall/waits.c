/* Hosts that wait in known ways, and report by their own clocks how long. */
#include "collector/ringprof.h"
#include "tests/workloads/call_filter.h"
#include "tests/workloads/hosts/scenario.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define NOBODY 65534

static uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static uint64_t number(const char *text)
{
	return strtoull(text, NULL, 10);
}

static struct timespec timespec_of(uint64_t time_ns)
{
	return (struct timespec){(time_t)(time_ns / NS_PER_SECOND),
				 (long)(time_ns % NS_PER_SECOND)};
}

#define SLEEPER(name)                                                                              \
	static NAMED void name(uint64_t microseconds)                                              \
	{                                                                                          \
		struct timespec duration = timespec_of(microseconds * 1000);                       \
		CHECK(nanosleep(&duration, NULL) == 0);                                            \
	}

SLEEPER(in_sleep)
SLEEPER(in_red)
SLEEPER(in_blue)

static NAMED void in_work(uint64_t microseconds)
{
	for (uint64_t end_ns = now_ns() + microseconds * 1000; now_ns() < end_ns;)
		spin_rounds(20000);
}

static NAMED void in_mutex(uint64_t microseconds)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct timespec end = timespec_of(clock_ns(CLOCK_REALTIME) + microseconds * 1000);

	CHECK(pthread_mutex_lock(&mutex) == 0);
	CHECK(pthread_mutex_timedlock(&mutex, &end) == ETIMEDOUT);
	CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static NAMED void in_condition(uint64_t microseconds)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	struct timespec end = timespec_of(clock_ns(CLOCK_REALTIME) + microseconds * 1000);

	CHECK(pthread_mutex_lock(&mutex) == 0);
	CHECK(pthread_cond_timedwait(&never, &mutex, &end) == ETIMEDOUT);
	CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static NAMED void in_read(uint64_t microseconds)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct itimerspec times = {.it_value = timespec_of(microseconds * 1000)};
	uint64_t expirations;

	CHECK(timerfd_settime(fd, 0, &times, NULL) == 0);
	CHECK(read(fd, &expirations, sizeof expirations) == sizeof expirations);
	close(fd);
}

static NAMED void in_poll(uint64_t microseconds)
{
	CHECK(poll(NULL, 0, (int)(microseconds / 1000)) == 0);
}

/* split ROUNDS: spends time in each way, with the tag `way` set to that way's name. */
static void split(char **arguments)
{
	static const struct {
		const char *name;
		void (*spend)(uint64_t microseconds);
		uint64_t mean_us;
	} ways[] = {{"in_work", in_work, 60000},   {"in_sleep", in_sleep, 20000},
		    {"in_mutex", in_mutex, 90000}, {"in_condition", in_condition, 40000},
		    {"in_read", in_read, 70000},   {"in_poll", in_poll, 30000}};
	uint64_t spent_ns[COUNT_OF(ways)] = {0};
	unsigned seed = 1;

	for (uint64_t turn = 0; turn < number(arguments[0]) * COUNT_OF(ways); turn++) {
		size_t way = turn % COUNT_OF(ways);
		uint64_t start_ns = now_ns();

		CHECK(ringprof_tag_set("way", ways[way].name) == 0);
		ways[way].spend(ways[way].mean_us / 2 +
				(uint64_t)rand_r(&seed) % ways[way].mean_us);
		spent_ns[way] += now_ns() - start_ns;
	}
	for (size_t way = 0; way < COUNT_OF(ways); way++)
		report(ways[way].name, spent_ns[way]);
}

static void *switch_colors(void *argument)
{
	char padding[400];

	for (unsigned turn = 0; turn < 1500; turn++) {
		char color = turn % 2 ? 'r' : 'b';

		memset(padding, color, sizeof padding);
		padding[100 + turn % 2 * 299] = '\0';
		CHECK(ringprof_tag_set("color", padding) == 0);
		(color == 'r' ? in_red : in_blue)(20 + turn * 37 % 400);
	}
	return argument;
}

/* Sets long tags that change far more often than the wall sampler polls. */
static void colors(char **arguments)
{
	pthread_t other = start_thread(switch_colors, arguments);

	switch_colors(NULL);
	join_thread(other);
}

static _Atomic uint64_t lived_ns;

static NAMED void *live_briefly(void *microseconds)
{
	uint64_t start_ns = now_ns();

	in_sleep((uintptr_t)microseconds);
	lived_ns += now_ns() - start_ns;
	return NULL;
}

/* Most of these threads start and end between two polls of the wall sampler. */
static void brief_threads(char **arguments)
{
	(void)arguments;
	uint64_t start_ns = now_ns();

	for (uintptr_t i = 0; i < 150; i++)
		join_thread(start_thread(live_briefly, (void *)(1000 + i * 131 % 3000)));
	report("inside_ns", lived_ns);
	report("outside_ns", now_ns() - start_ns);
}

static pthread_barrier_t all_started;

static NAMED void *stay_idle(void *unused)
{
	CHECK(prctl(PR_SET_NAME, "idle) R (one") == 0);
	pthread_barrier_wait(&all_started);
	for (;;)
		pause();
	return unused;
}

/* idle THREADS MILLISECONDS exit|_exit|flush: `flush` flushes, and then raises SIGKILL. */
static void idle(char **arguments)
{
	CHECK(pthread_barrier_init(&all_started, NULL, (unsigned)number(arguments[0]) + 1) == 0);
	for (uint64_t i = 0; i < number(arguments[0]); i++)
		start_thread(stay_idle, NULL);
	pthread_barrier_wait(&all_started);

	uint64_t started_ns = now_ns();
	in_sleep(number(arguments[1]) * 1000);
	report("inside_ns", now_ns() - started_ns);
	if (strcmp(arguments[2], "_exit") == 0)
		_exit(0);
	if (strcmp(arguments[2], "flush") == 0)
		CHECK(ringprof_flush() == 0 && raise(SIGKILL) == 0);
}

static void timed(const char *name, void (*spend)(uint64_t), uint64_t microseconds)
{
	uint64_t start_ns = now_ns();

	spend(microseconds);
	report(name, now_ns() - start_ns);
}

static void pausing(char **arguments)
{
	(void)arguments;
	timed("in_red", in_red, 300000);
	CHECK(ringprof_pause() == 0);
	in_sleep(300000);
	CHECK(ringprof_resume() == 0);
	timed("in_blue", in_blue, 300000);
}

static void process_tag(char **arguments)
{
	(void)arguments;
	CHECK(pthread_barrier_init(&all_started, NULL, 2) == 0);
	CHECK(ringprof_process_tag_set("phase", "first") == 0);
	start_thread(stay_idle, NULL);
	pthread_barrier_wait(&all_started);
	timed("first", in_sleep, 400000);
	CHECK(ringprof_process_tag_set("phase", "second") == 0);
	timed("second", in_sleep, 400000);
}

static void workers(char **arguments)
{
	pid_t children[2];

	(void)arguments;
	timed("in_sleep", in_sleep, 300000);
	for (size_t i = 0; i < COUNT_OF(children); i++) {
		children[i] = fork();
		if (children[i] != 0)
			continue;
		timed(i ? "in_red" : "in_blue", i ? in_red : in_blue, 400000);
		_exit(0);
	}
	for (size_t i = 0; i < COUNT_OF(children); i++)
		CHECK(wait_for(children[i]) == 0);
}

static void stop_self(uint64_t unused)
{
	(void)unused;
	CHECK(kill(getpid(), SIGSTOP) == 0);
}

static void stopped(char **arguments)
{
	(void)arguments;
	report("pid", (uint64_t)getpid());
	timed("in_red", in_red, 200000);
	timed("stopped", stop_self, 0);
	timed("in_blue", in_blue, 200000);
}

static NAMED void *compete(void *unused)
{
	uint64_t start_ns = now_ns();

	spin_us(200000);
	lived_ns += now_ns() - start_ns;
	return unused;
}

/* Three threads want one CPU. */
static void crowded(char **arguments)
{
	pthread_t threads[3];
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(compete, arguments);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	report("inside_ns", lived_ns);
}

/* busy MILLISECONDS */
static void busy(char **arguments)
{
	uint64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);

	in_work(number(arguments[0]) * 1000);
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	report("others_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns - start_ns);
}

static void *outlive(void *unused)
{
	in_sleep(100000);
	uint64_t start_ns = now_ns();
	in_red(400000);
	/* Left in the buffer, for whichever thread ends last to flush. */
	printf("in_red %llu\n", (unsigned long long)(now_ns() - start_ns));
	return unused;
}

static void first_thread_ends(char **arguments)
{
	start_thread(outlive, arguments);
	pthread_exit(NULL);
}

/* Changing user makes the process undumpable, so its files in /proc then belong to root. */
static void other_user(char **arguments)
{
	(void)arguments;
	CHECK(geteuid() == 0 ? setuid(NOBODY) == 0 : prctl(PR_SET_DUMPABLE, 0) == 0);
	pthread_t thread = start_thread(live_briefly, (void *)400000);
	timed("in_red", in_red, 400000);
	join_thread(thread);
	report("inside_ns", lived_ns);
}

/* filtered pread64|process_vm_readv: installs a filter on all threads that kills for that call. */
static void filtered(char **arguments)
{
	unsigned call = strcmp(arguments[0], "pread64") == 0 ? SYS_pread64 : SYS_process_vm_readv;
	CHECK(filter_call(call, SECCOMP_RET_KILL_PROCESS, FILTER_ALL_THREADS));
	CHECK(ringprof_tag_set("way", "in_red") == 0);
	timed("in_red", in_red, 400000);
}

SCENARIO_MAIN(SCENARIO(split), SCENARIO(colors), SCENARIO(brief_threads), SCENARIO(idle),
	      SCENARIO(pausing), SCENARIO(process_tag), SCENARIO(workers), SCENARIO(stopped),
	      SCENARIO(crowded), SCENARIO(other_user), SCENARIO(filtered), SCENARIO(busy),
	      SCENARIO(first_thread_ends))
