/* Hosts that block in a call again and again, until a fast timer's signal interrupts it. */
#include "collector/base/arch.h"
#include "tests/workloads/call_filter.h"
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <limits.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/time.h>

#define SIGNAL_PERIOD_US 37 /* no divisor of the kernel's tick, or the two would never meet */
#define RUN_CPU_NS (400 * NS_PER_MS)

static volatile long sleeps_before_call;
static volatile sig_atomic_t repeated_calls;
static int ends[2];
static sem_t never_posted;
static char byte;

static long count_sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* The thread has slept in the call, and yet stands before it again. */
static void on_alarm(int number, siginfo_t *info, void *context)
{
	struct call_registers call;

	(void)number, (void)info;
	if (arch_may_repeat_call(context, &call) &&
	    memcmp((void *)arch_context_program_counter(context),
		   &(uint32_t){SYSTEM_CALL_INSTRUCTION}, SYSTEM_CALL_INSTRUCTION_BYTES) == 0 &&
	    count_sleeps() > sleeps_before_call)
		repeated_calls++;
}

static NAMED void interrupt_often(long (*block)(void))
{
	struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
	struct timeval period = {0, SIGNAL_PERIOD_US};
	uint64_t calls = 0;

	sleeps_before_call = LONG_MAX;
	CHECK(sigaction(SIGALRM, &action, NULL) == 0);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
	for (; calls % 256 || clock_ns(CLOCK_THREAD_CPUTIME_ID) < RUN_CPU_NS; calls++) {
		sleeps_before_call = count_sleeps();
		CHECK(block() < 0 && errno == EINTR);
		sleeps_before_call = LONG_MAX;
	}
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
	report("calls", calls);
	report("repeated", (uint64_t)repeated_calls);
}

static long read_end(void)
{
	return read(ends[0], &byte, 1);
}

static long receive_from_end(void)
{
	return recv(ends[0], &byte, 1, 0);
}

static long accept_at_end(void)
{
	return accept(ends[0], NULL, NULL);
}

static long wait_for_child(void)
{
	return wait(NULL);
}

static long wait_for_post(void)
{
	return sem_wait(&never_posted);
}

/* With any argument, it blocks SIGPROF. */
static void empty_pipe(char **arguments)
{
	sigset_t profiling;

	sigemptyset(&profiling);
	sigaddset(&profiling, SIGPROF);
	CHECK(!arguments[0] || sigprocmask(SIG_BLOCK, &profiling, NULL) == 0);
	CHECK(pipe(ends) == 0);
	interrupt_often(read_end);
}

/* sandboxed libc|raw */
static void sandboxed(char **arguments)
{
	CHECK(filter_call(SYS_rt_sigpending, SECCOMP_RET_KILL_PROCESS,
			  strcmp(arguments[0], "raw") == 0 ? FILTER_WITHOUT_LIBC
							   : FILTER_THIS_THREAD));
	empty_pipe(arguments + 1);
}

/* secretive libc|raw: its filter allows prctl(), but not to ask whether there is a filter. */
static void secretive(char **arguments)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_GET_SECCOMP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {COUNT_OF(rules), rules};

	/* In each case, only one of the two calls goes through libc. */
	if (strcmp(arguments[0], "raw") == 0)
		CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
		      raw_syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	else
		CHECK(raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
		      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	empty_pipe(arguments + 1);
}

/* secretive_late LIBRARY: loads the collector by dlopen, so that it interposes nothing. */
static void secretive_late(char **arguments)
{
	int (*start)(const void *config) = dlsym(dlopen(arguments[0], RTLD_NOW), "ringprof_start");

	CHECK(start && start(NULL) == 0);
	secretive((char *[]){"libc", NULL});
}

static void quiet_socket(char **arguments)
{
	(void)arguments;
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	interrupt_often(receive_from_end);
}

static void idle_listener(char **arguments)
{
	struct sockaddr any_name = {.sa_family = AF_UNIX};

	(void)arguments;
	ends[0] = socket(AF_UNIX, SOCK_STREAM, 0);
	CHECK(bind(ends[0], &any_name, sizeof any_name.sa_family) == 0 && listen(ends[0], 1) == 0);
	interrupt_often(accept_at_end);
}

static void running_child(char **arguments)
{
	(void)arguments;
	CHECK(pipe(ends) == 0);

	pid_t child = fork();
	if (child == 0)
		_exit(close(ends[1]) || read_end());
	interrupt_often(wait_for_child);
	close(ends[1]);
	CHECK(wait_for(child) == 0);
}

static void semaphore(char **arguments)
{
	(void)arguments;
	CHECK(sem_init(&never_posted, 0, 0) == 0);
	interrupt_often(wait_for_post);
}

static timer_t chain_timer;

static void do_nothing(int number)
{
	(void)number;
}

static void cause_second_signal(int number)
{
	(void)number;
	kill(getpid(), SIGUSR1); /* for the process, so that a tick is delivered before it */
	if (clock_ns(CLOCK_THREAD_CPUTIME_ID) >= RUN_CPU_NS)
		CHECK(timer_settime(chain_timer, 0, &(struct itimerspec){0}, NULL) == 0 &&
		      write(ends[1], "", 1) == 1);
}

/* chained SIGNAL: that signal wakes the read, and asks for a repeat. Its handler causes another,
 * which doesn't ask for one, but comes too late to interrupt the call. */
static void chained(char **arguments)
{
	int first = (int)strtol(arguments[0], NULL, 10);
	struct sigaction action = {.sa_handler = cause_second_signal, .sa_flags = SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = first};
	struct timespec period = {0, SIGNAL_PERIOD_US * 1000L};

	sigfillset(&action.sa_mask);
	CHECK(pipe(ends) == 0 && sigaction(first, &action, NULL) == 0);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL) == 0);
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &chain_timer) == 0);
	CHECK(timer_settime(chain_timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
	report("failed", read_end() != 1);
}

static void end_wait(int number)
{
	(void)number;
	CHECK(write(ends[1], "", 1) == 1);
}

static void cause_second_signal_once(int number)
{
	/* Through libc, ticks would move to a reserved signal, and not wait for our return. */
	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, 0, sizeof(uint64_t));
	sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
	spin_us(200); /* for a tick to fall due */
	kill(getpid(), SIGUSR1);
}

/* chained_once SIGNAL sigaction|signal: the same, but the first handler removes itself. */
static void chained_once(char **arguments)
{
	int first = (int)strtol(arguments[0], NULL, 10);
	struct sigaction action = {.sa_handler = cause_second_signal_once, .sa_flags = SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = first};
	struct itimerspec soon = {.it_value = {0, SIGNAL_PERIOD_US * 1000L}};
	bool has_failed = false;

	CHECK(pipe(ends) == 0 && timer_create(CLOCK_MONOTONIC, &event, &chain_timer) == 0);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = end_wait}, NULL) == 0);
	while (!has_failed && clock_ns(CLOCK_THREAD_CPUTIME_ID) < RUN_CPU_NS) {
		if (strcmp(arguments[1], "signal") == 0)
			signal(first, cause_second_signal_once);
		else
			sigaction(first, &action, NULL);
		CHECK(timer_settime(chain_timer, 0, &soon, NULL) == 0);
		has_failed = read_end() != 1;
	}
	report("failed", has_failed);
}

SCENARIO_MAIN(SCENARIO(empty_pipe), SCENARIO(sandboxed), SCENARIO(secretive),
	      SCENARIO(secretive_late), SCENARIO(quiet_socket), SCENARIO(idle_listener),
	      SCENARIO(running_child), SCENARIO(semaphore), SCENARIO(chained),
	      SCENARIO(chained_once))
