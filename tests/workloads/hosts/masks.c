/* Threads that block SIGPROF, in every way that can happen. They print their signal masks, which
 * must be the same as when unprofiled. */
#include "shm/base/raw_syscall.h"
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <ringprof.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/signalfd.h>
#include <ucontext.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define WORK_MS 200
#define EVERY_BIT (~UINT64_C(0))

SPINNER(work)
SPINNER(other_work)

static sigset_t every_signal(void)
{
	sigset_t all;

	sigfillset(&all);
	return all;
}

static uint64_t first_word(sigset_t set)
{
	uint64_t word;

	memcpy(&word, &set, sizeof word);
	return word;
}

static void block_all(void)
{
	sigset_t all = every_signal();

	CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

static void report_mask(const char *place)
{
	uint64_t raw = 0;
	sigset_t mask;
	sigset_t pending;

	CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigpending(&pending) == 0);
	CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &raw, sizeof raw) == 0);
	printf("%s %d %llx %llx\n", place, sigismember(&mask, SIGPROF), (unsigned long long)raw,
	       (unsigned long long)first_word(pending));
	fflush(stdout);
}

static NAMED void *work_and_report(void *unused)
{
	work(WORK_MS);
	report_mask("thread");
	return unused;
}

static void by_pthread_sigmask(void)
{
	block_all();
}

static void by_sigprocmask_alone(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPROF);
	CHECK(sigprocmask(-1, &set, NULL) < 0 && errno == EINVAL);
	CHECK(sigprocmask(SIG_SETMASK, &set, NULL) == 0);
}

static void by_sighold(void)
{
	CHECK(sighold(SIGPROF) == 0 && sighold(-1) < 0 && errno == EINVAL);
}

static void by_sigset(void)
{
	CHECK(sigset(SIGPROF, SIG_HOLD) == SIG_DFL);
}

#ifdef __GLIBC__
static void by_sigblock(void)
{
	CHECK(sigsetmask(1 << (SIGUSR1 - 1)) == 0 && sigblock(~0) == 1 << (SIGUSR1 - 1));
}
#else
#define by_sigblock by_sighold
#endif

static void by_syscall(void)
{
	uint64_t all = EVERY_BIT;

	CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 1, NULL, sizeof all) < 0 && errno == EFAULT);
	CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all) == 0);
}

static void by_longjmp(void)
{
	sigset_t all = every_signal();
	sigjmp_buf blocked;

	block_all();
	if (sigsetjmp(blocked, 1))
		return;
	pthread_sigmask(SIG_UNBLOCK, &all, NULL);
	other_work(30);
	siglongjmp(blocked, 1);
}

static void by_signalfd(void)
{
	struct signalfd_siginfo received;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPROF);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	int fd = signalfd(-1, &set, SFD_NONBLOCK);
	other_work(30);
	CHECK(read(fd, &received, sizeof received) < 0 && errno == EAGAIN);
}

/* Resets every action by system call, as a child does before it runs another program. */
static void by_resetting_actions(void)
{
	uint64_t action[4] = {0};

	block_all();
	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, action, NULL, sizeof(uint64_t));
}

static const struct way {
	const char *name;
	void (*block)(void);
} ways[] = {
	{"pthread_sigmask", by_pthread_sigmask},
	{"sigprocmask", by_sigprocmask_alone},
	{"sighold", by_sighold},
	{"sigset", by_sigset},
	{"sigblock", by_sigblock},
	{"syscall", by_syscall},
	{"longjmp", by_longjmp},
	{"signalfd", by_signalfd},
	{"reset", by_resetting_actions},
};

static void *blocking_thread(void *name)
{
	size_t i = 0;

	while (strcmp(ways[i].name, name) != 0)
		CHECK(++i < COUNT_OF(ways));
	ways[i].block();
	return work_and_report(NULL);
}

/* blocks WAY first|other: blocks by WAY, in the main thread or in another. */
static void blocks(char **arguments)
{
	if (strcmp(arguments[1], "first") == 0)
		blocking_thread(arguments[0]);
	else
		join_thread(start_thread(blocking_thread, arguments[0]));
}

static void inherited(char **arguments)
{
	(void)arguments;
	work_and_report(NULL);
}

/* hands_down thread|fork|exec|spawn */
static void hands_down(char **arguments)
{
	char *argv[] = {program_invocation_name, "inherited", NULL};
	pid_t child;

	block_all();
	if (strcmp(arguments[0], "thread") == 0) {
		join_thread(start_thread(work_and_report, NULL));
		return;
	}
	if (strcmp(arguments[0], "exec") == 0)
		CHECK(execv(argv[0], argv) == 0);
	if (strcmp(arguments[0], "spawn") == 0)
		CHECK(posix_spawn(&child, argv[0], NULL, NULL, argv, environ) == 0);
	else if ((child = fork()) == 0)
		exit(work_and_report(NULL) != NULL); /* NOLINT(concurrency-mt-unsafe) */
	CHECK(wait_for(child) == 0);
}

static sem_t done;

static NAMED void on_timer(union sigval value)
{
	CHECK(value.sival_ptr == &done);
	work_and_report(NULL);
	sem_post(&done);
}

static void notify_after_a_moment(void (*function)(union sigval))
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &done};
	timer_t timer;

	event.sigev_notify_function = function;
	sem_init(&done, 0, 0);
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(event.sigev_notify_function == function);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
	CHECK(sem_wait(&done) == 0);
}

static void timer_thread(char **arguments)
{
	(void)arguments;
	notify_after_a_moment(on_timer);
}

static void only_post(union sigval value)
{
	sem_post(value.sival_ptr);
}

static void *waiting_thread(void *unused)
{
	block_all();
	for (sem_post(&done);;)
		pause();
	return unused;
}

static void *busy_thread(void *unused)
{
	block_all();
	sem_post(&done);
	work(WORK_MS / 2);
	return unused;
}

/* libc starts to use its reserved signals one by one, while this thread is sampled by one of
 * them. */
static void libc_needs_its_signals(char **arguments)
{
	void *result;

	(void)arguments;
	block_all();
	work(WORK_MS / 2);
	notify_after_a_moment(only_post); /* libc's first thread, which bypasses pthread_create */
	work(WORK_MS / 2);

	pthread_t waiter = start_thread(waiting_thread, NULL);
	CHECK(sem_wait(&done) == 0 && pthread_cancel(waiter) == 0);
	CHECK(pthread_join(waiter, &result) == 0 && result == PTHREAD_CANCELED);
	work(WORK_MS / 2);

	pthread_t worker = start_thread(busy_thread, NULL);
	CHECK(sem_wait(&done) == 0);
	for (int i = 0; i < 200; i++)
		CHECK(setgid(getgid()) == 0);
	join_thread(worker);
	work(WORK_MS / 2);
}

static atomic_bool is_over;

/* A thread that the collector finds late gets its signal stack at its first sample. */
static bool has_signal_stack(void)
{
	stack_t stack;

	return sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE);
}

static void *unannounced_thread(void *unused)
{
	uint64_t all = first_word(every_signal());

	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, sizeof all);
	while (!has_signal_stack())
		spin_us(1000);
	work(WORK_MS);
	is_over = true;
	return unused;
}

/* Imitates a glibc thread that has only just started (no robust list yet), until the collector has
 * given it a timer. */
static void *unready_thread(void *unused)
{
	uint64_t all = first_word(every_signal());
	size_t list_bytes = 0;
	void *list = NULL;
	sigset_t pending = {0};

	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, sizeof all);
	raw_syscall(SYS_get_robust_list, 0, &list, &list_bytes);
	raw_syscall(SYS_set_robust_list, 0, list_bytes);
	do {
		spin_us(1000);
		raw_syscall(SYS_rt_sigpending, &pending, sizeof all);
	} while (!(first_word(pending) >> (SIGPROF - 1) & 1) && !has_signal_stack());
	raw_syscall(SYS_set_robust_list, list, list_bytes);
	return unannounced_thread(unused);
}

static bool tick_is_pending(void)
{
	const uint64_t ticks = UINT64_C(1) << (SIGPROF - 1);

	return raw_syscall(SYS_rt_sigtimedwait, &ticks, 0, &(struct timespec){0}, sizeof ticks) > 0;
}

/* Blocks by a raw system call, and waits until our timer has stopped sending SIGPROF. */
static void *secretive_thread(void *unused)
{
	uint64_t all = first_word(every_signal());

	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, sizeof all);
	do
		spin_us(100000);
	while (tick_is_pending());
	work(WORK_MS);
	is_over = true;
	return unused;
}

/* unheard_of start|instant|mask: starts a thread or blocks signals, bypassing our interposers. */
static void unheard_of(char **arguments)
{
	__typeof__(pthread_create) *create = (__typeof__(create))dlsym(
		dlopen("libc.so.6", RTLD_NOLOAD | RTLD_LAZY), "pthread_create");
	pthread_t thread;

	if (strcmp(arguments[0], "start") == 0)
		CHECK(create(&thread, NULL, unannounced_thread, NULL) == 0);
	else if (strcmp(arguments[0], "instant") == 0)
		CHECK(usleep(100000) == 0 && create(&thread, NULL, unready_thread, NULL) == 0);
	else
		thread = start_thread(secretive_thread, NULL);
	while (!is_over) {
		other_work(5);
		usleep(40000);
	}
	join_thread(thread);
}

static void *older_thread(void *started)
{
	block_all();
	pthread_barrier_wait(started);
	pthread_barrier_wait(started);
	return work_and_report(NULL);
}

/* loads_late LIBRARY: one thread blocks signals before the profiler starts, and this one after. */
static void loads_late(char **arguments)
{
	pthread_barrier_t started;

	pthread_barrier_init(&started, NULL, 2);
	pthread_t older = start_thread(older_thread, &started);
	pthread_barrier_wait(&started);
	void *library = dlopen(arguments[0], RTLD_NOW);
	CHECK(library &&
	      ((__typeof__(ringprof_start) *)dlsym(library, "ringprof_start"))(NULL) == 0);
	pthread_barrier_wait(&started);
	block_all();
	other_work(WORK_MS);
	join_thread(older);
	CHECK(((__typeof__(ringprof_stop) *)dlsym(library, "ringprof_stop"))() == 0);
}

/* resets_late LIBRARY exec|stay: resets SIGPROF's action, as Ruby's child does before an exec. */
static void resets_late(char **arguments)
{
	void *library = dlopen(arguments[0], RTLD_NOW);

	CHECK(library &&
	      ((__typeof__(ringprof_start) *)dlsym(library, "ringprof_start"))(NULL) == 0);
	block_all();
	CHECK(signal(SIGPROF, SIG_DFL) != SIG_ERR);
	while (count_lines("/proc/self/timers", "ID:"))
		usleep(1000);
	if (strcmp(arguments[1], "exec") == 0)
		CHECK(execl("/bin/true", "true", NULL) == 0);
	while (getchar() != EOF)
		continue;
}

static void on_small_stack(int number)
{
	(void)number;
	work(WORK_MS);
}

/* A sample during the handler would not fit on the alternate stack, and would write below it. */
static void small_signal_stack(char **arguments)
{
	static struct {
		char below[65536];
		char stack[16384];
	} room;
	struct sigaction action = {.sa_handler = on_small_stack, .sa_flags = SA_ONSTACK};
	sigset_t all = every_signal();
	size_t used = 0;

	(void)arguments;
	block_all();
	CHECK(sigaltstack(&(stack_t){.ss_sp = room.stack, .ss_size = sizeof room.stack}, NULL) ==
	      0);
	CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
	sigdelset(&all, SIGUSR1);
	sigsuspend(&all);
	for (size_t i = 0; i < sizeof room.stack && !used; i++)
		used = room.stack[i] ? sizeof room.stack - i : 0;
	report("used", used);
}

/* Blocks every signal for a moment, as programs do around pthread_create. */
static void block_briefly(void)
{
	sigset_t all = every_signal();
	sigset_t earlier;

	CHECK(pthread_sigmask(SIG_BLOCK, &all, &earlier) == 0);
	CHECK(pthread_sigmask(SIG_SETMASK, &earlier, NULL) == 0);
}

#ifdef __GLIBC__
static void coroutine(void)
{
	block_all();
	work(WORK_MS / 2);
}

/* While the handler is on another stack, a second signal would overwrite its frame here. */
static void switch_stacks(int number)
{
	static char stack[1 << 18];
	static ucontext_t handler, other;
	volatile char marks[2048];

	for (size_t i = 0; i < sizeof marks; i++)
		marks[i] = (char)number;
	CHECK(getcontext(&other) == 0);
	other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	other.uc_link = &handler;
	makecontext(&other, coroutine, 0);
	CHECK(swapcontext(&handler, &other) == 0);
	for (size_t i = 0; i < sizeof marks; i++)
		CHECK(marks[i] == number);
}
#else
#define switch_stacks on_small_stack
#endif

/* handler_switches_stacks before|after|pending|sigsuspend|unseen: the argument says when or how the
 * thread blocks signals. */
static void handler_switches_stacks(char **arguments)
{
	static char stack[1 << 17];
	const char *how = arguments[0];
	sigset_t mask = every_signal();
	struct sigaction action = {
		.sa_handler = switch_stacks, .sa_flags = SA_ONSTACK, .sa_mask = mask};

	if (strcmp(how, "before") == 0)
		block_briefly();
	CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
	CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
	if (strcmp(how, "after") == 0)
		block_briefly();
	else if (strcmp(how, "before") != 0)
		block_all();
	if (strcmp(how, "unseen") == 0)
		raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, sizeof(uint64_t));
	other_work(WORK_MS);
	CHECK(raise(SIGUSR1) == 0);
	if (strcmp(how, "pending") == 0)
		CHECK(pthread_sigmask(SIG_UNBLOCK, &mask, NULL) == 0);
	sigdelset(&mask, SIGUSR1);
	if (strcmp(how, "sigsuspend") == 0)
		sigsuspend(&mask);
	puts("intact");
}

static void ignore_tick(int number)
{
	(void)number;
}

/* Runs its own SIGPROF timer, which fires on the same kernel tick as ours. */
static void profiles_itself(char **arguments)
{
	struct sigaction action = {.sa_handler = ignore_tick, .sa_mask = every_signal()};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
	struct itimerspec times = {.it_value.tv_nsec = NS_PER_MS, .it_interval.tv_nsec = NS_PER_MS};
	timer_t timer;

	(void)arguments;
	block_briefly();
#ifdef __GLIBC__
	event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
#endif
	CHECK(sigaction(SIGPROF, &action, NULL) == 0);
	CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &times, NULL) == 0);
	work(WORK_MS);
}

/* Timer signals can arrive only as it unblocks them, which happens inside our syscall(). */
static void unblocks_by_syscall(char **arguments)
{
	uint64_t all = EVERY_BIT;

	(void)arguments;
	for (int i = 0; i < WORK_MS / 2; i++) {
		raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 0, sizeof all);
		work(2);
		CHECK(syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &all, NULL, sizeof all) == 0);
	}
}

static int spin_until_over(void *unused)
{
	(void)unused;
	while (!is_over)
		continue;
	return (int)raw_syscall(SYS_exit, 0);
}

/* Clones a thread that libc does not know, with no stack room for a signal. It runs for 1.5 s,
 * since the collector scans for threads once a second. */
static void clones_thread(char **arguments)
{
	static struct {
		char below[16384];
		_Alignas(16) char stack[1024];
	} room;
	const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
	sigset_t all = every_signal();

	(void)arguments;
	block_all();
	CHECK(clone(spin_until_over, room.stack + sizeof room.stack, flags, NULL) > 0);
	CHECK(pthread_sigmask(SIG_UNBLOCK, &all, NULL) == 0);
	for (int i = 0; i < 15; i++) {
		work(20);
		usleep(80000);
	}
	is_over = true;
	for (size_t i = 0; i < sizeof room.below; i++)
		CHECK(room.below[i] == 0);
}

SCENARIO_MAIN(SCENARIO(handler_switches_stacks), SCENARIO(profiles_itself),
	      SCENARIO(unblocks_by_syscall), SCENARIO(clones_thread), SCENARIO(blocks),
	      SCENARIO(inherited), SCENARIO(hands_down), SCENARIO(timer_thread),
	      SCENARIO(libc_needs_its_signals), SCENARIO(unheard_of), SCENARIO(loads_late),
	      SCENARIO(resets_late), SCENARIO(small_signal_stack))
