/* Hosts that inspect their own signals, clocks and descriptors. Each must print the same whether or
 * not it is profiled. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Programs still call these deprecated functions. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

SPINNER(work)
SPINNER(after_truncation)

static void do_nothing(int number)
{
	(void)number;
}

static void print_action(const char *when, int number)
{
	struct sigaction action;

	CHECK(sigaction(number, NULL, &action) == 0);
	printf("%s, signal %d: %s, flags %#x, blocks SIGUSR2 %d\n", when, number,
	       action.sa_handler == SIG_DFL      ? "default"
	       : action.sa_handler == SIG_IGN    ? "ignored"
	       : action.sa_handler == do_nothing ? "ours"
						 : "a stranger's",
	       (unsigned)action.sa_flags, sigismember(&action.sa_mask, SIGUSR2));
}

static void reads_actions_back(char **arguments)
{
	static const int numbers[] = {SIGPROF, SIGBUS, SIGUSR1};
	struct sigaction action = {.sa_handler = do_nothing,
				   .sa_flags = (int)(SA_ONSTACK | SA_RESETHAND)};

	(void)arguments;
	sigaddset(&action.sa_mask, SIGUSR2);
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		int number = numbers[i];

		print_action("at first", number);
		CHECK(sigaction(number, &action, NULL) == 0);
		print_action("set", number);
		CHECK(raise(number) == 0);
		print_action("spent", number);
		CHECK(sigaction(number, &action, NULL) == 0 &&
		      signal(number, do_nothing) == do_nothing);
		print_action("by signal", number);
		CHECK(siginterrupt(number, 1) == 0);
		print_action("interrupting", number);
		CHECK(signal(number, do_nothing) == do_nothing);
		print_action("by signal again", number);
		CHECK(siginterrupt(number, 0) == 0);
		print_action("restarting", number);
		CHECK(signal(number, SIG_IGN) == do_nothing);
		print_action("ignored", number);
	}
	work(50);
}

/* Resets every action by system call, as Chromium's children do before they exec. */
static void resets_by_syscall(char **arguments)
{
	uint64_t action[4];

	(void)arguments;
	for (int number = 1; number < NSIG; number++) {
		CHECK(syscall(SYS_rt_sigaction, number, NULL, action, sizeof *action) == 0);
		CHECK(number != SIGPROF || action[0] == (uintptr_t)SIG_DFL);
		memset(action, 0, sizeof action);
		syscall(SYS_rt_sigaction, number, action, NULL, sizeof *action);
	}
	CHECK(syscall(SYS_rt_sigaction, SIGPROF, action, NULL, 1) < 0 && errno == EINVAL);
	print_action("reset", SIGPROF);
	print_action("reset", SIGBUS);
	work(100);
}

static bool is_pending(void)
{
	sigset_t pending;

	CHECK(sigpending(&pending) == 0);
	return sigismember(&pending, SIGPROF);
}

static void asks_what_is_pending(char **arguments)
{
	siginfo_t info;
	sigset_t all;

	(void)arguments;
	sigfillset(&all);
	CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
	work(60);
	CHECK(!is_pending());
	work(60);
	CHECK(sigqueue(getpid(), SIGPROF, (union sigval){.sival_int = 7}) == 0);
	CHECK(is_pending() && is_pending());
	CHECK(sigwaitinfo(&all, &info) == SIGPROF && info.si_value.sival_int == 7 && !is_pending());
	/* The collector unblocks SIGBUS while it samples. The host's SIGBUS must stay pending. */
	CHECK(kill(getpid(), SIGBUS) == 0);
	sigdelset(&all, SIGBUS);
	CHECK(sigprocmask(SIG_UNBLOCK, &all, NULL) == 0);
	work(60);
	sigfillset(&all);
	CHECK(sigwaitinfo(&all, &info) == SIGBUS && info.si_pid == getpid());
}

static sigjmp_buf way_out;

/* Uses far more stack than the collector's signal stacks have. */
static NAMED void use_much_stack(int number)
{
	volatile char much[2 << 20];

	for (size_t i = sizeof much; i > 0; i -= 1024)
		much[i - 1] = (char)number;
	work(30);
	if (number == SIGUSR2)
		siglongjmp(way_out, 1);
}

static void *take_signals(void *unused)
{
	static const int numbers[] = {SIGUSR1, SIGPROF, SIGBUS, SIGUSR2, SIGUSR1, SIGUSR2};

	for (volatile size_t i = 0; i < COUNT_OF(numbers); i++) {
		CHECK(sigaction(numbers[i],
				&(struct sigaction){.sa_handler = use_much_stack,
						    .sa_flags = SA_ONSTACK},
				NULL) == 0);
		if (sigsetjmp(way_out, 1) == 0)
			raise(numbers[i]);
		work(30);
	}
	return unused;
}

static void has_deep_handlers(char **arguments)
{
	pthread_attr_t roomy;
	pthread_t thread;

	take_signals(arguments);
	CHECK(pthread_attr_init(&roomy) == 0 && pthread_attr_setstacksize(&roomy, 4 << 20) == 0);
	CHECK(pthread_create(&thread, &roomy, take_signals, NULL) == 0);
	join_thread(thread);
}

static void jump_out(int number)
{
	siglongjmp(way_out, number);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is meant to overflow the stack */
static NAMED void dive(const volatile char *above)
{
	volatile char much[4000];

	much[0] = *above;
	if (much[0])
		dive(much);
	KEEP_FRAME();
}

/* Catches a stack overflow. It installs an alternate stack only if it finds none. */
static void catches_overflow(char **arguments)
{
	static char room[1 << 16];
	stack_t found;

	(void)arguments;
	CHECK(sigaltstack(NULL, &found) == 0);
	CHECK(!(found.ss_flags & SS_DISABLE) ||
	      sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
	CHECK(sigaction(SIGSEGV,
			&(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK},
			NULL) == 0);
	if (sigsetjmp(way_out, 1) == 0)
		raise(SIGSEGV);
	if (sigsetjmp(way_out, 1) == 0)
		dive("x");
	report("caught", 1);
}

static uint64_t earlier_action[4];

static void restore_earlier_action(int number)
{
	static int calls;

	report("fault", ++calls);
	CHECK(calls == 1 && syscall(SYS_rt_sigaction, number, earlier_action, NULL, 8) == 0);
}

/* Chains a SIGBUS handler by system calls, as a crash reporter that avoids libc does. */
static void chain_by_syscall(void)
{
	uint64_t action[4];

	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = restore_earlier_action}, NULL);
	CHECK(syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, 8) == 0);
	CHECK(syscall(SYS_rt_sigaction, SIGBUS, action, earlier_action, 8) == 0);
}

static void report_fault(int number, siginfo_t *info, void *context)
{
	(void)context;
	report("fault", number == SIGBUS && info->si_code == BUS_ADRERR);
}

/* bus_error sent|real|handled|chained: dies of SIGBUS in one of these ways. */
static void bus_error(char **arguments)
{
	volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);

	CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
	work(30);
	if (strcmp(arguments[0], "handled") == 0)
		sigaction(SIGBUS,
			  &(struct sigaction){.sa_sigaction = report_fault,
					      .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)},
			  NULL);
	if (strcmp(arguments[0], "chained") == 0)
		chain_by_syscall();
	if (strcmp(arguments[0], "sent") == 0)
		kill(getpid(), SIGBUS);
	else
		report("read", *beyond);
	report("survived", 1);
}

static void forbids_time_stamps(char **arguments)
{
	(void)arguments;
	/* only x86 has PR_SET_TSC */
	CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0 || errno == EINVAL);
	pid_t child = fork();
	while (clock_ns_by_syscall(CLOCK_THREAD_CPUTIME_ID) < 100 * NS_PER_MS) {
		void *volatile block = malloc(100000);

		spin_rounds(100000);
		free(block);
	}
	if (child == 0)
		_exit(0);
	report("child", wait_for(child));
}

/* Quick spans and a slow one. The calls are there only when it is profiled. */
static void make_spans(void)
{
	int (*set)(const void *, const void *) = dlsym(RTLD_DEFAULT, "ringprof_span_set");

	errno = EDOM;
	for (uint64_t id = 1; id <= 200000; id++) {
		CHECK(!set || set(&id, NULL) == 0);
		if (id == 1)
			usleep(20000);
		CHECK(!set || set(NULL, NULL) == 0);
	}
	report("errno", errno);
}

static void makes_spans(char **arguments)
{
	sigset_t all, mask, pending;

	(void)arguments;
	make_spans();
	/* only x86 has PR_SET_TSC */
	CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0 || errno == EINVAL);
	make_spans();
	sigfillset(&all);
	CHECK(!sigprocmask(SIG_BLOCK, &all, NULL) && !raise(SIGBUS) && !raise(SIGUSR1));
	make_spans();
	CHECK(!sigprocmask(SIG_BLOCK, NULL, &mask) && !sigpending(&pending));
	report("blocked", sigismember(&mask, SIGBUS) + sigismember(&mask, SIGUSR1));
	report("pending", sigismember(&pending, SIGBUS) + sigismember(&pending, SIGUSR1));
}

static _Atomic bool is_over;

static void *allocate(void *unused)
{
	while (!is_over) {
		void *volatile block = malloc(100000);

		after_truncation(1);
		free(block);
	}
	return unused;
}

/* truncates_rings PATTERN BYTES: truncates its own ring, while one thread blocks every signal but
 * SIGPROF. */
static void truncates_rings(char **arguments)
{
	sigset_t most;
	glob_t rings;

	sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = report_fault, .sa_flags = SA_SIGINFO},
		  NULL);
	sigfillset(&most);
	sigdelset(&most, SIGPROF);
	CHECK(pthread_sigmask(SIG_BLOCK, &most, NULL) == 0);
	pthread_t blocker = start_thread(allocate, NULL);
	CHECK(pthread_sigmask(SIG_UNBLOCK, &most, NULL) == 0);
	work(50);

	CHECK(glob(arguments[0], 0, NULL, &rings) == 0 && rings.gl_pathc == 1);
	CHECK(truncate(rings.gl_pathv[0], strtol(arguments[1], NULL, 10)) == 0);
	globfree(&rings);
	pthread_t latecomer = start_thread(allocate, NULL);
	work(300);
	pid_t child = fork();
	if (child == 0)
		_exit(work(300) == 0);
	CHECK(wait_for(child) == 0);
	is_over = true;
	join_thread(blocker);
	join_thread(latecomer);
}

/* notice_after_truncation PATTERN: truncates its ring, then changes user to cause a notice. */
static void notice_after_truncation(char **arguments)
{
	sigset_t all;
	glob_t rings;

	sigfillset(&all);
	CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
	CHECK(glob(arguments[0], 0, NULL, &rings) == 0 && truncate(rings.gl_pathv[0], 0) == 0);
	globfree(&rings);
	CHECK(setuid(65534) == 0);
}

static void loads(char **arguments)
{
	CHECK(dlopen(arguments[0], RTLD_NOW));
}

#if defined(__x86_64__) && defined(__GLIBC__)
__typeof__(posix_spawn) old_posix_spawn;
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.2.5");
#else
#define old_posix_spawn posix_spawn
#endif

/* Only the older of glibc's two posix_spawn versions runs a file without "#!" in the shell. */
static void spawns_text(char **arguments)
{
	int fd = open("text", O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
	pid_t child;

	CHECK(write(fd, "exit 0\n", 7) == 7 && close(fd) == 0);
	report("new", posix_spawn(&child, "./text", NULL, NULL, arguments - 1, environ));
	report("old", old_posix_spawn(&child, "./text", NULL, NULL, arguments - 1, environ));
	wait(NULL);
}

/* Descriptors in flight on sockets count against a per-user limit, the sender's RLIMIT_NOFILE. The
 * children send theirs to a sidecar that the test has stopped, and the parent must still be able to
 * send its own. */
static void passes_descriptors(char **arguments)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct msghdr packet = {.msg_iov = &(struct iovec){"x", 1},
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = sizeof control};
	int ends[2];

	for (int i = 0; i < 100; i++) {
		pid_t child = fork();

		if (child == 0)
			execvp(arguments[0], arguments);
		CHECK(wait_for(child) == 0);
	}
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	*CMSG_FIRSTHDR(&packet) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS};
	for (int i = 0; i < 100; i++)
		CHECK(sendmsg(ends[0], &packet, 0) == 1);
}

/* takes_descriptor_2 FILE [COMMAND...]: a data file gets the number of standard error. */
static void takes_descriptor_2(char **arguments)
{
	CHECK(close(STDERR_FILENO) == 0 &&
	      open(arguments[0], O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
	CHECK(write(STDERR_FILENO, "DATA", 4) == 4);
	if (arguments[1])
		execvp(arguments[1], arguments + 1);
}

SCENARIO_MAIN(SCENARIO(catches_overflow), SCENARIO(notice_after_truncation), SCENARIO(loads),
	      SCENARIO(spawns_text), SCENARIO(resets_by_syscall), SCENARIO(passes_descriptors),
	      SCENARIO(reads_actions_back), SCENARIO(asks_what_is_pending),
	      SCENARIO(has_deep_handlers), SCENARIO(bus_error), SCENARIO(forbids_time_stamps),
	      SCENARIO(truncates_rings), SCENARIO(takes_descriptor_2), SCENARIO(makes_spans))
