/* Hosts that handle, block or wait for signals. */
#include "shm/base/raw_syscall.h"
#include "tests/workloads/hosts/scenario.h"

#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>

#ifndef __GLIBC__
#define sysv_signal signal
#define ssignal signal
#endif

SPINNER(work)
SPINNER(hidden_work)

static volatile sig_atomic_t queued_signals;
static volatile sig_atomic_t timer_signals;
static volatile sig_atomic_t stray_signals;

static void on_own_signal(int number, siginfo_t *info, void *context)
{
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	bool mask_is_right = sigismember(&mask, SIGPROF) && sigismember(&mask, SIGUSR1) &&
			     !sigismember(&mask, SIGUSR2);
	if (number == SIGPROF && context && mask_is_right && info->si_code == SI_QUEUE &&
	    info->si_value.sival_int == 42 && info->si_pid == getpid())
		queued_signals++;
	else if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_signals)
		timer_signals++;
	else
		stray_signals++;
}

static void own_sigprof(char **arguments)
{
	struct sigaction action = {.sa_sigaction = on_own_signal, .sa_flags = SA_SIGINFO};
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
				 .sigev_signo = SIGPROF,
				 .sigev_value.sival_ptr = (void *)&timer_signals};
	struct sigaction seen;
	timer_t timer;

	(void)arguments;
	sigaddset(&action.sa_mask, SIGUSR1);
	CHECK(sigaction(SIGPROF, &action, &seen) == 0 && seen.sa_handler == SIG_DFL);
	CHECK(sigaction(SIGPROF, NULL, &seen) == 0 && seen.sa_sigaction == on_own_signal);
	for (int i = 0; i < 5; i++) {
		work(40);
		CHECK(sigqueue(getpid(), SIGPROF, (union sigval){.sival_int = 42}) == 0);
	}
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL) ==
	      0);
	while (!timer_signals)
		work(10);
	CHECK(queued_signals == 5 && timer_signals == 1 && stray_signals == 0);
}

static void die_cleanly(int number)
{
	_exit(100 + number);
}

/* Sets every signal's action, as daemons do, and as sort(1) does for each fatal signal. */
static void reset_every_action(char **arguments)
{
	sighandler_t handlers[] = {SIG_DFL, die_cleanly, SIG_IGN};

	(void)arguments;
	for (size_t i = 0; i < COUNT_OF(handlers); i++) {
		for (int number = 1; number < NSIG; number++)
			(i == 1 ? sysv_signal : signal)(number, handlers[i]);
		work(100);
	}
	raise(SIGPROF);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void obsolete_calls(char **arguments)
{
	(void)arguments;
	CHECK(sigset(SIGPROF, SIG_DFL) == SIG_DFL);
	work(100);
	CHECK(sigignore(SIGPROF) == 0 && raise(SIGPROF) == 0);
	work(100);
	CHECK(ssignal(SIGPROF, SIG_DFL) == SIG_IGN);
	CHECK(sigset(SIGPROF, SIG_HOLD) == SIG_DFL && sigset(SIGPROF, SIG_DFL) == SIG_HOLD);
	work(100);
}

static void default_sigprof(char **arguments)
{
	(void)arguments;
	work(50);
	raise(SIGPROF);
}

static sigjmp_buf after_fault;
static void *volatile fault_address;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	fault_address = info->si_addr;
	siglongjmp(after_fault, 1);
}

static void own_sigsegv(char **arguments)
{
	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
	static char small[16384];
	char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sigaction seen;

	(void)arguments;
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
	CHECK(sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL) == 0);
	CHECK(sigaction(SIGSEGV, NULL, &seen) == 0);
	CHECK(!sigismember(&seen.sa_mask, SIGPROF));
	for (volatile int i = 0; i < 20000; i++) {
		if (sigsetjmp(after_fault, 1) == 0)
			*(volatile char *)(page + i % 4096) = 1;
		CHECK(fault_address == page + i % 4096);
	}
	work(100);
	signal(SIGSEGV, SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	*(volatile char *)page = 1;
}

/* Blocks even libc's reserved signals, by a raw system call, so that no sample can arrive. */
static sigset_t block_every_signal(void)
{
	sigset_t all;

	memset(&all, 0xff, sizeof all);
	raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof(uint64_t));
	return all;
}

static void *blocking_thread(void *unblocks)
{
	sigset_t none;

	block_every_signal();
	sigemptyset(&none);
	hidden_work(300);
	if (unblocks)
		pthread_sigmask(SIG_SETMASK, &none, NULL);
	return NULL;
}

static void *working_thread(void *unused)
{
	work(300);
	return unused;
}

static void blocked_threads(char **arguments)
{
	pthread_t threads[] = {start_thread(blocking_thread, NULL),
			       start_thread(blocking_thread, arguments),
			       start_thread(working_thread, NULL)};

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
}

static void born_blocked(char **arguments)
{
	(void)arguments;
	block_every_signal();
	join_thread(start_thread(working_thread, NULL));
}

/* Each wait starts with one of our timer signals pending. */
static void waits_with_all_blocked(char **arguments)
{
	const struct timespec brief = {0, 1000000};
	sigset_t all = block_every_signal();
	struct signalfd_siginfo received;
	struct epoll_event event;
	sigset_t none;
	sigset_t pending = {0};
	int number;

	sigemptyset(&none);
	/* Long enough for the helper thread, if there is one, to try a reserved signal. */
	hidden_work(arguments[0] ? 700 : 60);
	CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
	CHECK(ppoll(NULL, 0, &brief, &none) == 0);
	CHECK(pselect(0, NULL, NULL, NULL, &brief, &none) == 0);
	CHECK(epoll_pwait(epoll_create1(0), &event, 1, 1, &none) == 0);
	CHECK(read(signalfd(-1, &all, SFD_NONBLOCK), &received, sizeof received) < 0 &&
	      errno == EAGAIN);
	CHECK(sigtimedwait(&all, NULL, &brief) < 0 && errno == EAGAIN);
	hidden_work(60);
	CHECK(kill(getpid(), SIGRTMIN) == 0 && sigwait(&all, &number) == 0 && number == SIGRTMIN);
	hidden_work(60);
	CHECK(kill(getpid(), SIGPROF) == 0 && sigwaitinfo(&all, NULL) == SIGPROF);
}

static atomic_bool is_over;

static void *endless_thread(void *has_begun)
{
	*(atomic_bool *)has_begun = true;
	while (!is_over)
		work(1);
	return NULL;
}

/* collects_sigprof all|one: a blocked SIGPROF must stay pending for the host to read, and not take
 * its default action. */
static void collects_sigprof(char **arguments)
{
	atomic_bool has_begun = false;
	struct signalfd_siginfo received;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPROF);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	if (strcmp(arguments[0], "all") == 0)
		block_every_signal();
	int fd = signalfd(-1, &set, 0);
	pthread_t worker = start_thread(endless_thread, &has_begun);
	while (!has_begun)
		hidden_work(1);
	for (int value = 1; value < 4; value++) {
		CHECK(sigqueue(getpid(), SIGPROF, (union sigval){.sival_int = value}) == 0);
		hidden_work(40);
		CHECK(read(fd, &received, sizeof received) > 0 && received.ssi_int == value);
	}
	is_over = true;
	join_thread(worker);
}

static jmp_buf after_jump;

static void jump_out(int number)
{
	_longjmp(after_jump, number);
}

static void use_a_lot_of_stack(int number)
{
	volatile char lot[512 * 1024];

	for (size_t i = sizeof lot; i > 0; i -= 1024)
		lot[i - 1] = (char)number;
	work(100);
}

static void demanding_handlers(char **arguments)
{
	static char small[16384];
	stack_t now;

	(void)arguments;
	sigaction(SIGUSR1,
		  &(struct sigaction){.sa_handler = use_a_lot_of_stack, .sa_flags = SA_ONSTACK},
		  NULL);
	raise(SIGUSR1);
	CHECK(sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL) == 0);
	signal(SIGPROF, use_a_lot_of_stack);
	raise(SIGPROF);
	CHECK(sigaltstack(NULL, &now) == 0 && now.ss_sp == small);
	sigaction(SIGUSR2,
		  &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK | SA_NODEFER},
		  NULL);
	if (_setjmp(after_jump) == 0)
		raise(SIGUSR2);
	work(200);
}

static void *sleeping_thread(void *unused)
{
	const struct timeval timeout = {0, 100};
	const struct timespec brief = {0, 20000};
	struct epoll_event event;
	int poller = epoll_create1(0);
	int sockets[2];
	char byte;

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
	for (unsigned round = 0; !is_over; round++) {
		spin_rounds(20000);
		CHECK(ppoll(NULL, 0, &brief, NULL) == 0);
		CHECK(nanosleep(&brief, NULL) == 0);
		CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, 20}) == 0);
		CHECK(epoll_wait(poller, &event, 1, round % 16 == 0) == 0);
		if (round % 128 == 0)
			CHECK(recv(sockets[0], &byte, 1, 0) < 0 && errno == EAGAIN);
	}
	return unused;
}

static void never_interrupted(char **arguments)
{
	pthread_t sleepers[] = {start_thread(sleeping_thread, NULL),
				start_thread(sleeping_thread, NULL)};

	(void)arguments;
	join_thread(start_thread(blocking_thread, NULL));
	work(400);
	is_over = true;
	join_thread(sleepers[0]);
	join_thread(sleepers[1]);
}

static NAMED void watch_errno(void)
{
	volatile int *error = &errno;

	for (int i = 0; i < 20000000; i++) {
		*error = i;
		CHECK(*error == i);
	}
}

static void errno_is_kept(char **arguments)
{
	(void)arguments;
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 200 * NS_PER_MS)
		watch_errno();
}

SCENARIO_MAIN(SCENARIO(own_sigprof), SCENARIO(reset_every_action), SCENARIO(default_sigprof),
	      SCENARIO(obsolete_calls), SCENARIO(collects_sigprof), SCENARIO(demanding_handlers),
	      SCENARIO(own_sigsegv), SCENARIO(blocked_threads), SCENARIO(born_blocked),
	      SCENARIO(waits_with_all_blocked), SCENARIO(never_interrupted),
	      SCENARIO(errno_is_kept))
