/* Which calls a tick ends with EINTR, shown on made-up contexts and real pending signals. */
#include "collector/base/kernel.h"
#include "collector/sampling/interrupted_call.h"
#include "collector/sampling/own_time.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const uint32_t code[] = {SYSTEM_CALL_INSTRUCTION, 0};
static int ends[2];
static ucontext_t interrupted;

/* The rest of the collector is not linked in, so there is no helper thread. */
bool own_time_has_thread(void)
{
	return false;
}

static void do_nothing(int number)
{
	(void)number;
}

static void set_action(void (*handler)(int), int flags)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void stand_at(const void *instruction)
{
	uint64_t *slots = (uint64_t *)((char *)&interrupted + CONTEXT_REGISTERS_OFF);

	slots[CONTEXT_PC_SLOT] = (uintptr_t)instruction;
}

static void set_up(void)
{
	sigset_t held;

	sigemptyset(&held);
	sigaddset(&held, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &held, NULL);
	set_action(do_nothing, 0);
	stand_at(code);
	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
}

TestSuite(interrupted_call, .init = set_up);

#define IS_ENDED(number, ...)                                                                      \
	interrupted_call_should_fail(&interrupted, &(struct call_registers){number, {__VA_ARGS__}})

Test(interrupted_call, only_a_deliverable_signal_whose_handler_asks_for_no_repeat_ends_a_call)
{
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "with nothing pending");
	raise(SIGUSR1);
	cr_expect(IS_ENDED(SYS_read, ends[0], 0, 1));
	sigaddset(&interrupted.uc_sigmask, SIGUSR1);
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "blocked by the host");
	sigemptyset(&interrupted.uc_sigmask);
	signal(SIGUSR2, do_nothing);
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "with SA_RESTART for another signal");
	signal(SIGUSR2, SIG_IGN);
	cr_expect(IS_ENDED(SYS_read, ends[0], 0, 1));
	set_action(do_nothing, SA_RESTART);
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "with SA_RESTART");
	set_action(SIG_DFL, 0);
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "without a handler");
	set_action(SIG_IGN, 0);
	raise(SIGUSR1);
	cr_expect_not(IS_ENDED(SYS_read, ends[0], 0, 1), "ignored");
}

Test(interrupted_call, input_is_ended_only_if_it_would_block)
{
	struct iovec one_byte = {.iov_len = 1}, no_bytes = {0};
	int pipe_ends[2];

	raise(SIGUSR1);
	cr_assert_eq(pipe(pipe_ends), 0);
	cr_expect(IS_ENDED(SYS_read, pipe_ends[0], 0, 1) &&
		  IS_ENDED(SYS_readv, pipe_ends[0], (long)&one_byte, 1));
	cr_expect_not(IS_ENDED(SYS_readv, pipe_ends[0], (long)&no_bytes, 1));
	cr_expect_not(IS_ENDED(SYS_accept, pipe_ends[0]));
	cr_expect_not(IS_ENDED(SYS_read, pipe_ends[0], 0, 0), "of no bytes");
	cr_expect_not(IS_ENDED(SYS_read, pipe_ends[1], 0, 1), "from the wrong end");
	cr_expect_not(IS_ENDED(SYS_read, memfd_create("file", 0), 0, 1));
	cr_expect_not(IS_ENDED(SYS_read, -1, 0, 1));
	cr_assert_eq(fcntl(pipe_ends[0], F_SETFL, O_NONBLOCK), 0);
	cr_expect_not(IS_ENDED(SYS_read, pipe_ends[0], 0, 1));

	cr_expect(IS_ENDED(SYS_recvfrom, ends[0], 0, 1) && IS_ENDED(SYS_recvmsg, ends[0]));
	cr_expect(IS_ENDED(SYS_recvmmsg, ends[0], 0, 1));
	cr_expect_not(IS_ENDED(SYS_recvfrom, ends[0], 0, 0) ||
		      IS_ENDED(SYS_recvmmsg, ends[0], 0, 0));
	for (const int *flag = (int[]){MSG_DONTWAIT, MSG_ERRQUEUE, MSG_OOB, 0}; *flag; flag++) {
		cr_expect_not(IS_ENDED(SYS_recvfrom, ends[0], 0, 1, *flag));
		cr_expect_not(IS_ENDED(SYS_recvmsg, ends[0], 0, *flag));
	}
	cr_assert_eq(write(ends[1], code, 1), 1);
	cr_expect_not(IS_ENDED(SYS_recvfrom, ends[0], 0, 1));
}

Test(interrupted_call, a_tcp_socket_is_left_alone_while_it_holds_anything)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	char byte;

	cr_assert(bind(listener, &address, size) == 0 && listen(listener, 1) == 0 &&
		  getsockname(listener, &address, &size) == 0 &&
		  connect(client, &address, size) == 0);
	raise(SIGUSR1);
	cr_expect(IS_ENDED(SYS_read, client, 0, 1));

	cr_expect_not(IS_ENDED(SYS_accept4, listener), "with a connection waiting");
	cr_assert_eq(write(accept(listener, NULL, NULL), code, 1), 1);
	cr_expect(IS_ENDED(SYS_accept, listener) && IS_ENDED(SYS_accept4, listener));
	cr_assert_eq(recv(client, &byte, 1, MSG_PEEK), 1);
	cr_assert_eq(setsockopt(client, SOL_SOCKET, SO_RCVLOWAT, &(int){100}, sizeof(int)), 0);
	cr_expect_not(IS_ENDED(SYS_read, client, 0, 1) || IS_ENDED(SYS_recvfrom, client, 0, 1));
	cr_expect_eq(read(client, &byte, 1), 1);
}

Test(interrupted_call, a_wait_for_children_is_ended_only_while_they_run)
{
	siginfo_t ended;

	raise(SIGUSR1);
	cr_expect_not(IS_ENDED(SYS_wait4, -1) || IS_ENDED(SYS_waitid, P_ALL, 0, 0, WEXITED));

	pid_t child = fork();
	if (child == 0)
		_exit(close(ends[1]) || read(ends[0], &ended, 1));
	cr_expect(IS_ENDED(SYS_wait4, -1) && IS_ENDED(SYS_wait4, child));
	cr_expect(IS_ENDED(SYS_wait4, -getpgrp()) &&
		  IS_ENDED(SYS_waitid, P_PID, child, 0, WEXITED));
	cr_expect_not(IS_ENDED(SYS_wait4, getppid()), "no child of ours");
	cr_expect_not(IS_ENDED(SYS_waitid, P_PIDFD, raw_syscall(SYS_pidfd_open, child, O_NONBLOCK),
			       0, WEXITED));
	cr_expect_not(IS_ENDED(SYS_wait4, -1, 0, WNOHANG));
	cr_expect_not(IS_ENDED(SYS_waitid, P_ALL, 0, 0, WEXITED | WNOHANG));
	close(ends[1]);
	cr_assert_eq(waitid(P_PID, (id_t)child, &ended, WEXITED | WNOWAIT), 0);
	cr_expect_not(IS_ENDED(SYS_wait4, -1));
	cr_expect_eq(waitpid(child, NULL, WNOHANG), child, "it is still there for the host");
}

Test(interrupted_call, a_futex_wait_is_ended_only_while_its_word_is_unchanged)
{
	uint32_t word = 7;

	raise(SIGUSR1);
	cr_expect(IS_ENDED(SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 7));
	cr_expect_not(IS_ENDED(SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 8));
	cr_expect_not(IS_ENDED(SYS_futex, (long)&word, FUTEX_WAIT, 7, (long)&(struct timespec){0}));
	cr_expect_not(IS_ENDED(SYS_futex, 0, FUTEX_WAIT, 0));
	cr_expect_not(IS_ENDED(SYS_futex, (long)&word, FUTEX_WAKE, 7));
	cr_expect_not(IS_ENDED(SYS_futex, (long)&word, FUTEX_LOCK_PI, 7));
}

Test(interrupted_call, calls_that_may_well_succeed_at_once_are_left_alone)
{
	raise(SIGUSR1);
	while (send(ends[1], code, sizeof code, MSG_DONTWAIT) > 0)
		;
	cr_expect_not(IS_ENDED(SYS_write, ends[1], 0, 1) || IS_ENDED(SYS_sendto, ends[1], 0, 1));
	cr_expect_not(IS_ENDED(SYS_flock, 0, LOCK_EX) || IS_ENDED(SYS_fcntl, 0, F_SETLKW));
	cr_expect_not(IS_ENDED(SYS_clone, 0) || IS_ENDED(SYS_execve, 0));

	char folder[] = "/tmp/ringprof-test-XXXXXX";
	cr_assert(mkdtemp(folder) && chdir(folder) == 0 && mkfifo("fifo", 0600) == 0);

	int without_writer = open("fifo", O_RDONLY | O_NONBLOCK);
	cr_assert(unlink("fifo") == 0 && rmdir(folder) == 0 &&
		  fcntl(without_writer, F_SETFL, 0) == 0);
	cr_expect_not(IS_ENDED(SYS_read, without_writer, 0, 1));

	cr_expect_not(IS_ENDED(SYS_read, socket(AF_NETLINK, SOCK_RAW, 0), 0, 1));

	int terminal = posix_openpt(O_RDWR | O_NOCTTY);
	cr_assert_geq(terminal, 0);
	cr_expect_not(IS_ENDED(SYS_read, terminal, 0, 1));
}

#define SAME_REGISTERS(a, b) (memcmp((char *)&(a), (char *)&(b), sizeof(ucontext_t)) == 0)

static void *wait_for_good(void *unused)
{
	pause();
	return unused;
}

/* Returns whether a read is restored in a new process, which has none of Criterion's threads. */
static bool is_restored(void (*prepare)(void))
{
	int status = -1;
	pid_t child = fork();

	if (child == 0) {
		prepare();

		ucontext_t context = interrupted;
		ucontext_t failed = interrupted;
		arch_skip_call(&failed, -EINTR);
		kill(getpid(), SIGUSR1);
		interrupted_call_restore(&context,
					 &(struct call_registers){SYS_read, {ends[0], 0, 1}});
		_exit(SAME_REGISTERS(context, failed)        ? 1
		      : SAME_REGISTERS(context, interrupted) ? 0
							     : 2);
	}
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert(WIFEXITED(status) && WEXITSTATUS(status) < 2);
	return WEXITSTATUS(status);
}

static void change_nothing(void)
{
}

static void start_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_for_good, NULL);
}

static void stand_after_call(void)
{
	stand_at(code + 1);
}

static void stand_nowhere(void)
{
	stand_at(NULL);
}

Test(interrupted_call, only_a_hosts_one_thread_at_a_real_call_gets_its_error_back)
{
	cr_expect_eq(is_restored(change_nothing), !kernel_may_kill());
	cr_expect_not(is_restored(start_thread));
	cr_expect_not(is_restored(interrupted_call_give_up));
	cr_expect_not(is_restored(stand_after_call) || is_restored(stand_nowhere));
}
