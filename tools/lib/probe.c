#include "tools/lib/probe.h"

#include "shm/base/clock.h"
#include "shm/base/task_clock.h"
#include "shm/ring/writer.h"
#include "shm/session/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMER_TIMEOUT_NS NS_PER_SECOND
#define PROBE_LANES 4
#define PROBE_LANE_BYTES (256U << 10)

static int fail_call(struct error *cause, const char *call)
{
	int code = errno;

	return error_set(cause, -code, "%s: %s", call, strerror(code));
}

static void block_signal(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* Uses CPU time until SIGUSR1, which is blocked, is pending. */
static bool await_signal(void)
{
	sigset_t signals;

	for (uint64_t used_ns = 1; used_ns > 0 && used_ns < TIMER_TIMEOUT_NS;
	     used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID))
		if (sigpending(&signals) == 0 && sigismember(&signals, SIGUSR1))
			return true;
	return false;
}

int probe_cpu_timer(const char *argument, struct error *cause)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
	struct itimerspec soon = {.it_value.tv_nsec = NS_PER_MS};
	timer_t timer;

	(void)argument;
	event._sigev_un._tid = gettid();
	block_signal();
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0)
		return fail_call(cause, "timer_create");
	if (timer_settime(timer, 0, &soon, NULL) < 0)
		return fail_call(cause, "timer_settime");
	if (await_signal())
		return 0;
	return error_set(cause, -ETIMEDOUT, "a timer on the thread's CPU clock never fired");
}

int probe_perf_event(const char *argument, struct error *cause)
{
	struct task_clock_plan plan = {(uint32_t)gettid(), (uint32_t)strtoul(argument, NULL, 10),
				       SIGUSR1, 0};
	void *page;

	block_signal();

	int result = task_clock_start(&plan, &page);
	if (result < 0)
		return error_set(cause, -EIO, "%s", task_clock_error_text(result));
	return await_signal() ? 0 : error_set(cause, -ETIMEDOUT, "a perf event never fired");
}

int probe_memory_read(const char *argument, struct error *cause)
{
	char source = 1;
	char copy = 0;

	(void)argument;
	if (process_vm_readv(getpid(), &(struct iovec){&copy, 1}, 1, &(struct iovec){&source, 1}, 1,
			     0) < 0)
		return fail_call(cause, "process_vm_readv");
	return 0;
}

int probe_ring(const char *argument, struct error *cause)
{
	static const struct segment_identity identity;
	struct segment_writer writer;
	struct writer_config config = {
		.folder = argument,
		.identity = &identity,
		.lanes = PROBE_LANES,
		.lane_capacity = PROBE_LANES,
		.lane_bytes = PROBE_LANE_BYTES,
		.period_ns = NS_PER_SECOND,
	};
	int result = writer_create(&writer, &config);

	if (result == -EFBIG)
		return error_set(cause, result, "the limit on file size (ulimit -f) is too low");
	if (result != memory_limit_as_errno(result))
		return error_set(cause, -ENOMEM, "%s", session_refusal_text(result));
	return result < 0 ? error_set(cause, result, "%s", strerror(-result)) : 0;
}

int probe_file(const char *argument, struct error *cause)
{
	char byte;
	int fd = open(argument, O_RDONLY | O_CLOEXEC);
	int result = fd < 0 || read(fd, &byte, 1) < 0 ? fail_call(cause, argument) : 0;

	if (fd >= 0)
		close(fd);
	return result;
}

static _Noreturn void run_probe_and_exit(probe_function *probe, const char *argument, int report)
{
	struct error cause = {""};

	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	if (probe(argument, &cause) == 0)
		_exit(0);
	_exit(write(report, &cause, sizeof cause) < 0 ? 2 : 1);
}

int probe_in_child(probe_function *probe, const char *argument, struct error *cause)
{
	int report[2];
	int status = 0;

	if (pipe2(report, O_CLOEXEC) < 0)
		return fail_call(cause, "pipe");
	signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	if (child == 0)
		run_probe_and_exit(probe, argument, report[1]);
	int result = child < 0 ? fail_call(cause, "fork") : 0;
	close(report[1]);
	bool explained = read(report[0], cause, sizeof *cause) == sizeof *cause;
	close(report[0]);
	if (result < 0 || (waitpid(child, &status, 0) == child && status == 0))
		return result;
	if (explained)
		return -EIO;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
		return error_set(cause, -EPERM, "the seccomp filter kills a process that tries");
	return error_set(cause, -EIO, "the probe ended with wait status %d", status);
}
