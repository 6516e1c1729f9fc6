/* What a host might notice of perf events. */
#include "tests/workloads/call_filter.h"
#include "tests/workloads/hosts/scenario.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

SPINNER(work)

static unsigned count_events(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[1024];
	unsigned count = 0;

	CHECK(maps);
	while (fgets(line, sizeof line, maps))
		count += strstr(line, "[perf_event]") != NULL;
	fclose(maps);
	return count;
}

static void block_all(void)
{
	sigset_t all;

	sigfillset(&all);
	CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

/* No interposer sees this, and it takes in libc's reserved signals too. */
static void set_mask_unseen(uint64_t mask)
{
	CHECK(raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask) == 0);
}

/* spins MILLISECONDS [blocked] */
static void spins(char **arguments)
{
	if (arguments[1])
		block_all();
	work(strtoull(arguments[0], NULL, 10));
	report("events", count_events());
	report("descriptors", count_descriptors());
}

/* timed_calls COUNT [blocked]: none of these is restarted after a handler. */
static void timed_calls(char **arguments)
{
	const struct timespec moment = {.tv_nsec = 1000};
	int poller = epoll_create1(EPOLL_CLOEXEC);
	unsigned long interrupted = 0;

	if (arguments[1])
		block_all();
	prctl(PR_SET_TIMERSLACK, 1);
	for (unsigned long i = strtoul(arguments[0], NULL, 10); i > 0; i--) {
		spin_rounds(i % 64 * 200);
		int result = i % 3 == 0   ? ppoll(NULL, 0, &moment, NULL)
			     : i % 3 == 1 ? nanosleep(&moment, NULL)
					  : pselect(0, NULL, NULL, NULL, &moment, NULL);

		interrupted += result < 0;
		interrupted += epoll_wait(poller, &(struct epoll_event){0}, 1, 0) < 0;
	}
	report("interrupted", interrupted);
}

static pthread_barrier_t all_have_worked;
static _Atomic unsigned events_seen;

static NAMED void *works_then_waits(void *milliseconds)
{
	work((uintptr_t)milliseconds);
	if (pthread_barrier_wait(&all_have_worked) != 0)
		events_seen = count_events();
	pthread_barrier_wait(&all_have_worked);
	return NULL;
}

/* threads COUNT MILLISECONDS: meanwhile the first thread checks that the lowest free descriptor
 * stays the same. */
static void threads(char **arguments)
{
	pthread_t started[64];
	unsigned count = (unsigned)strtoul(arguments[0], NULL, 10);
	int lowest = dup(1);

	close(lowest);
	CHECK(count <= COUNT_OF(started));
	pthread_barrier_init(&all_have_worked, NULL, count + 1);
	for (unsigned i = 0; i < count; i++)
		started[i] =
			start_thread(works_then_waits, (void *)strtoul(arguments[1], NULL, 10));
	for (int i = 0; i < 200000; i++)
		CHECK(dup(1) == lowest && close(lowest) == 0);
	works_then_waits(NULL);
	for (unsigned i = 0; i < count; i++)
		join_thread(started[i]);
	report("events", events_seen);
	report("events_left", count_events());
}

/* The new program is not profiled, and dies of any signal that is pending or comes later. */
static void unblocks(char **arguments)
{
	CHECK(strcmp(arguments[0], "a") == 0 && strcmp(arguments[5], "f") == 0 && !arguments[6]);
	set_mask_unseen(0);
	spin_us(2000);
	_exit(0);
}

static int exec_form;

static void exec_unprofiled(int number)
{
	const char *self = "/proc/self/exe";
	char *argv[] = {"high_rate", "unblocks", "a", "b", "c", "d", "e", "f", NULL};

	(void)number;
	spin_us(1000); /* so that a tick is pending, if they are blocked */
	CHECK(execv("/nonexistent", argv) < 0 && errno == ENOENT);
	spin_us(1000);
	switch (exec_form) {
	case 0:
		execve(self, argv, environ);
		break;
	case 1:
		execv(self, argv);
		break;
	case 2:
		execvp(self, argv);
		break;
	case 3:
		execvpe(self, argv, environ);
		break;
	case 4:
		execl(self, argv[0], argv[1], "a", "b", "c", "d", "e", "f", NULL);
		break;
	case 5:
		execlp(self, argv[0], argv[1], "a", "b", "c", "d", "e", "f", NULL);
		break;
	case 6:
		execle(self, argv[0], argv[1], "a", "b", "c", "d", "e", "f", NULL, environ);
		break;
	case 7:
		fexecve(open(self, O_RDONLY | O_CLOEXEC), argv, environ);
		break;
	default:
		syscall(SYS_execve, self, argv, environ);
	}
	CHECK(!"exec failed");
}

static void exec_with_mask(int way)
{
	struct sigaction action = {.sa_handler = exec_unprofiled};

	spin_us(500);
	if (way == 1 || way == 2)
		block_all();
	if (way == 2 || way == 3)
		set_mask_unseen(~UINT64_C(0));
	if (way < 4)
		exec_unprofiled(0);
	/* As a server that restarts itself on SIGHUP. */
	sigfillset(&action.sa_mask);
	sigaction(SIGHUP, &action, NULL);
	raise(SIGHUP);
}

static void execs(char **arguments)
{
	(void)arguments;
	unsetenv("LD_PRELOAD");
	for (exec_form = 0; exec_form < 9; exec_form++) {
		for (int way = 0; way < 5; way++) {
			pid_t child = fork();

			if (child == 0)
				exec_with_mask(way);

			int status = wait_for(child);
			if (status)
				fprintf(stderr, "form %d, way %d: %#x\n", exec_form, way, status);
			CHECK(status == 0);
		}
	}
}

static void forks(char **arguments)
{
	(void)arguments;
	pid_t child = fork();

	if (child == 0) {
		work(200);
		_exit((int)count_events());
	}
	report("events_of_child", (uint64_t)WEXITSTATUS(wait_for(child)));
}

static _Atomic unsigned received;

static void count_signal(int number)
{
	(void)number;
	received++;
}

static void handles_sigprof(char **arguments)
{
	(void)arguments;
	work(20);
	signal(SIGPROF, count_signal);
	for (int i = 0; i < 1000; i++) {
		raise(SIGPROF);
		spin_rounds(100000);
	}
	report("received", received);
}

/* Real-time signals queue up while they are blocked, and at the limit the kernel sends SIGIO. */
static void blocks_unseen(char **arguments)
{
	uint64_t pending = 0;

	(void)arguments;
	block_all();
	work(20);
	set_mask_unseen(~UINT64_C(0));
	work(1200);
	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	CHECK(!(pending >> (SIGIO - 1) & 1));
	set_mask_unseen(0);
	work(100);
}

static void block_sigprof_and_a_real_time_signal(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPROF);
	sigaddset(&set, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void lowers_the_limit(char **arguments)
{
	(void)arguments;
	block_sigprof_and_a_real_time_signal();
	work(20);
	CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
	work(20);
}

static void queue_signal(const char *call)
{
	if (strcmp(call, "sigqueue") == 0)
		sigqueue(getpid(), SIGRTMIN, (union sigval){0});
	else if (strcmp(call, "raise") == 0)
		raise(SIGRTMIN);
	else if (strcmp(call, "kill") == 0)
		kill(getpid(), SIGRTMIN);
	else if (strcmp(call, "pthread_kill") == 0)
		pthread_kill(pthread_self(), SIGRTMIN);
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 30
	else if (strcmp(call, "tgkill") == 0)
		tgkill(getpid(), getpid(), SIGRTMIN);
#endif
	else
		syscall(SYS_tgkill, getpid(), getpid(), SIGRTMIN);
}

/* fills_the_queue CALL: by count, since kill does not fail at the limit. */
static void fills_the_queue(char **arguments)
{
	struct rlimit limit;

	CHECK(getrlimit(RLIMIT_SIGPENDING, &limit) == 0);
	block_sigprof_and_a_real_time_signal();
	work(20);
	for (rlim_t i = 0; i < limit.rlim_cur; i++)
		queue_signal(arguments[0]);
	work(20);
}

#ifdef __GLIBC__
int old_pthread_kill(pthread_t thread, int number);
#ifdef __x86_64__
__asm__(".symver old_pthread_kill, pthread_kill@GLIBC_2.2.5");
#else
__asm__(".symver old_pthread_kill, pthread_kill@GLIBC_2.17");
#endif
#else
#define old_pthread_kill pthread_kill
#endif

static void *do_nothing(void *unused)
{
	return unused;
}

/* glibc's two versions of pthread_kill differ for a thread that has ended. */
static void signals_an_ended_thread(char **arguments)
{
	pthread_t thread;

	(void)arguments;
	CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
	for (int i = 0; i < 2000 && old_pthread_kill(thread, 0) == 0; i++)
		usleep(1000);
	report("old", (uint64_t)old_pthread_kill(thread, 0));
	report("current", (uint64_t)pthread_kill(thread, 0));
	pthread_join(thread, NULL);
}

/* filters_later seen|unseen: a thread that starts afterwards would die of opening an event. */
static void filters_later(char **arguments)
{
	work(20);
	CHECK(filter_call(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS,
			  strcmp(arguments[0], "seen") == 0 ? FILTER_THIS_THREAD
							    : FILTER_WITHOUT_LIBC));
	threads((char *[]){"2", "50"});
}

/* Uses up the user's allowance of locked pages for perf events, as many threads would. */
static void has_no_locked_memory(char **arguments)
{
	struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
					.size = sizeof event,
					.config = PERF_COUNT_SW_DUMMY,
					.exclude_kernel = 1,
					.exclude_hv = 1};
	size_t page_bytes = (size_t)getpagesize();

	(void)arguments;
	CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}) == 0);
	for (void *page = NULL; page != MAP_FAILED;) {
		int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);

		CHECK(fd >= 0);
		page = mmap(NULL, page_bytes, PROT_READ, MAP_SHARED, fd, 0);
		close(fd);
	}
	threads((char *[]){"4", "50"});
}

/* Returns the CPU time that fixed work takes at this depth. */
static NAMED uint64_t descend(unsigned long depth)
{
	uint64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (depth) {
		spent_ns = descend(depth - 1);
		KEEP_FRAME();
		return spent_ns;
	}
	spin_rounds(200000000);
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - spent_ns;
}

static void recurses(char **arguments)
{
	report("shallow_ns", descend(0));
	report("deep_ns", descend(strtoul(arguments[0], NULL, 10)));
}

/* Reports its events after each line of input. */
static void spins_on_request(char **arguments)
{
	(void)arguments;
	while (getchar() == '\n') {
		work(50);
		report("events", count_events());
	}
}

SCENARIO_MAIN(SCENARIO(spins), SCENARIO(timed_calls), SCENARIO(threads), SCENARIO(unblocks),
	      SCENARIO(execs), SCENARIO(forks), SCENARIO(handles_sigprof), SCENARIO(blocks_unseen),
	      SCENARIO(fills_the_queue), SCENARIO(lowers_the_limit), SCENARIO(filters_later),
	      SCENARIO(has_no_locked_memory), SCENARIO(recurses), SCENARIO(spins_on_request),
	      SCENARIO(signals_an_ended_thread))
