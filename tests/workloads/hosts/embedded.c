/* A host that starts and stops the profiler itself. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define SUCCEEDS(call)                                                                             \
	((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", ringprof_last_error()), CHECK(!#call)))

SPINNER(work)
SPINNER(unwatched_work)
SPINNER(old_thread_work)
SPINNER(child_work)

static pthread_barrier_t started;

static void *old_thread(void *unused)
{
	unwatched_work(50);
	pthread_barrier_wait(&started);
	pthread_barrier_wait(&started);
	old_thread_work(200);
	return unused;
}

static void *starting_thread(void *options)
{
	SUCCEEDS(ringprof_start(options));
	return NULL;
}

/* basic OUTPUT [NAME=VALUE]... */
static void basic(char **arguments)
{
	struct ringprof_options options = {
		.size = sizeof options,
		.app = "shop",
		.output = arguments[0],
		.tags = "region=eu, tier=web",
		.rate_hz = 200,
		.settings = (const char *const *)arguments + 1,
	};
	struct ringprof_counters counters = {.size = sizeof counters};

	CHECK(!ringprof_unwinder() && ringprof_stop() == -ESRCH &&
	      ringprof_counters(&counters) == -ESRCH);
	pthread_barrier_init(&started, NULL, 2);
	pthread_t old = start_thread(old_thread, NULL);
	pthread_barrier_wait(&started);
	uint64_t before_ns = usage_ns(RUSAGE_SELF);
	/* The exporter must outlive the thread that started it. */
	join_thread(start_thread(starting_thread, &options));
	CHECK(ringprof_start(&options) == -EALREADY);
	printf("unwinder %s\n", ringprof_unwinder());

	uint64_t start_ns = usage_ns(RUSAGE_SELF);
	pthread_barrier_wait(&started);
	work(200);
	join_thread(old);
	SUCCEEDS(ringprof_flush());
	CHECK(access(arguments[0], F_OK) == 0);
	SUCCEEDS(ringprof_pause());
	uint64_t paused_ns = unwatched_work(200);
	SUCCEEDS(ringprof_resume());
	work(100);
	SUCCEEDS(ringprof_counters(&counters));
	CHECK(counters.records >= 10 && counters.threads == 1 && counters.dropped_records == 0);
	report("watched_ns", usage_ns(RUSAGE_SELF) - start_ns - paused_ns);
	SUCCEEDS(ringprof_stop());
	report("with_start_and_stop_ns", usage_ns(RUSAGE_SELF) - before_ns - paused_ns);
	CHECK(!ringprof_unwinder());
	unwatched_work(50);
}

/* Starts with settings from the environment alone, and prints what each call returned. */
static void from_environment(char **arguments)
{
	(void)arguments;
	printf("start %d\n", ringprof_start(NULL));
	printf("tag %d\n", ringprof_tag_set("key", "value"));
	work(200);
	printf("children %d\n", waitpid(-1, NULL, WNOHANG | __WALL) == 0);
	printf("stop %d\n", ringprof_stop());
	printf("error %s\n", ringprof_last_error());
}

static void without_stop(char **arguments)
{
	(void)arguments;
	SUCCEEDS(ringprof_start(NULL));
	work(200);
}

static bool has_handler_for_sigprof(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	unsigned long long caught = 0;
	char line[256];

	while (fgets(line, sizeof line, status))
		if (strncmp(line, "SigCgt:", 7) == 0)
			caught = strtoull(line + 7, NULL, 16);
	fclose(status);
	return caught >> (SIGPROF - 1) & 1;
}

/* refused [NAME=VALUE]... */
static void refused(char **arguments)
{
	struct ringprof_options options = {.size = sizeof options,
					   .settings = (const char *const *)arguments};
	unsigned descriptors = count_descriptors();

	CHECK(ringprof_start(&options) < 0);
	printf("error %s\n", ringprof_last_error());
	CHECK(!ringprof_unwinder() && !has_handler_for_sigprof() &&
	      count_descriptors() == descriptors);
	CHECK(count_lines("/proc/self/timers", "ID:") == 0);
	CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
}

static void other_releases(char **arguments)
{
	struct {
		struct ringprof_options known;
		uint64_t from_the_future;
	} newer = {{.size = sizeof newer, .output = arguments[0]}, 1};
	struct ringprof_options older = {.size = offsetof(struct ringprof_options, tags),
					 .output = arguments[0],
					 .rate_hz = 999999};

	CHECK(ringprof_start(&(struct ringprof_options){0}) == -EINVAL);
	CHECK(ringprof_start(&newer.known) == -E2BIG);
	newer.from_the_future = 0;
	SUCCEEDS(ringprof_start(&newer.known));
	SUCCEEDS(ringprof_stop());
	SUCCEEDS(ringprof_start(&older));
	SUCCEEDS(ringprof_stop());
}

static volatile sig_atomic_t child_signals;

static void on_child_signal(int number)
{
	(void)number;
	child_signals++;
}

/* Checks that the host never sees the exporter as a child, even as a subreaper, which adopts
 * orphans as PID 1 does. It waits for a line of input while it is profiled.
 */
static void unaware_parent(char **arguments)
{
	const size_t size = 64 << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	int ends[2];
	char byte;

	(void)arguments;
	CHECK(memory != MAP_FAILED && pipe(ends) == 0 &&
	      prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0);
	signal(SIGCHLD, on_child_signal);
	SUCCEEDS(ringprof_start(NULL));
	CHECK(wait(NULL) < 0 && errno == ECHILD);
	close(ends[1]);
	CHECK(read(ends[0], &byte, 1) == 0);
	work(100);
	report("ready", 1);
	CHECK(getchar() == '\n');
	work(100);
	SUCCEEDS(ringprof_stop());
	CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD && child_signals == 0);
}

static atomic_bool is_over;

static void *brief_thread(void *unused)
{
	RINGPROF_SCOPED_TAG("key", "value");
	spin_us(500);
	return unused;
}

static void *busy_thread(void *churns)
{
	while (!is_over)
		if (churns)
			join_thread(start_thread(brief_thread, NULL));
		else
			spin_rounds(100000);
	return NULL;
}

/* restarts COUNT */
static void restarts(char **arguments)
{
	pthread_t load[] = {start_thread(busy_thread, NULL), start_thread(busy_thread, arguments)};
	unsigned descriptors = count_descriptors();
	unsigned mappings = 0;

	for (unsigned long i = 0; i < strtoul(arguments[0], NULL, 10); i++) {
		SUCCEEDS(ringprof_start(NULL));
		for (int toggles = 0; toggles < 20; toggles++) {
			spin_us(500);
			SUCCEEDS(toggles % 2 ? ringprof_resume() : ringprof_pause());
		}
		SUCCEEDS(ringprof_stop());
		if (i == 2)
			mappings = count_lines("/proc/self/maps", "");
	}
	CHECK(count_lines("/proc/self/maps", "") <= mappings + 8 &&
	      count_descriptors() == descriptors);
	CHECK(count_lines("/proc/self/timers", "ID:") == 0);
	CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
	is_over = true;
	join_thread(load[0]);
	join_thread(load[1]);
}

/* A forked worker that starts its work only after its parent has stopped profiling and exited. */
static void worker_outlives(char **arguments)
{
	int parent_lives[2];
	int child_is_ready[2];
	char byte;

	(void)arguments;
	SUCCEEDS(ringprof_start(NULL));
	CHECK(pipe(parent_lives) == 0 && pipe(child_is_ready) == 0);
	if (fork() == 0) {
		close(parent_lives[1]);
		CHECK(write(child_is_ready[1], "", 1) == 1 && read(parent_lives[0], &byte, 1) == 0);
		child_work(200);
		exit(0);
	}
	CHECK(read(child_is_ready[0], &byte, 1) == 1);
	work(100);
	SUCCEEDS(ringprof_stop());
}

SCENARIO_MAIN(SCENARIO(basic), SCENARIO(from_environment), SCENARIO(without_stop),
	      SCENARIO(refused), SCENARIO(other_releases), SCENARIO(unaware_parent),
	      SCENARIO(restarts), SCENARIO(worker_outlives))
