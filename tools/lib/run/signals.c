#include "tools/lib/run/signals.h"

#include "shm/base/clock.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t only(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

void signals_block_all(struct signal_relay *relay)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &relay->inherited_mask);
	/* If SIGCHLD stayed ignored, the kernel would discard the command's exit status. */
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->inherited_sigchld);
}

void signals_restore(const struct signal_relay *relay)
{
	sigaction(SIGCHLD, &relay->inherited_sigchld, NULL);
	sigprocmask(SIG_SETMASK, &relay->inherited_mask, NULL);
}

void signals_reset(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++) {
		struct sigaction old;

		/* Ignoring a signal discards a pending one. A handler is put back, since exec
		 * resets it anyway. */
		if (sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, &old) < 0)
			continue;
		if (old.sa_handler == SIG_IGN)
			old.sa_handler = SIG_DFL;
		sigaction(number, &old, NULL);
	}
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

bool signals_wait(siginfo_t *received, uint64_t timeout_ns)
{
	struct timespec timeout = {(time_t)(timeout_ns / NS_PER_SECOND),
				   (long)(timeout_ns % NS_PER_SECOND)};
	sigset_t all;

	sigfillset(&all);
	return sigtimedwait(&all, received, timeout_ns == SIGNALS_FOREVER ? NULL : &timeout) > 0;
}

static bool is_job_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_about_us(const siginfo_t *received)
{
	if (received->si_signo == SIGCHLD && received->si_code > 0)
		return true;
	/* The timer of an enclosing run's collector, or SIGPIPE from one of our own messages. */
	return received->si_code == SI_TIMER ||
	       (received->si_code == SI_USER && received->si_pid == getpid());
}

static bool was_sent_to_group(struct signal_relay *relay, const siginfo_t *received)
{
	int number = received->si_signo;

	if (group_listener_received(&relay->listener, received))
		return true;
	/* A terminal always sends its signals to the whole group. Without a listener, that is all
	 * we know. */
	return received->si_code == SI_KERNEL &&
	       (number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_job_stop(number));
}

void signals_relay(struct signal_relay *relay, const siginfo_t *received, pid_t command)
{
	int number = received->si_signo;

	if (is_about_us(received))
		return;
	if (is_job_stop(number) || number == SIGCONT)
		relay->stop_requested = number != SIGCONT;
	/* The listener may have been stopped with the group, while SIGCONT went to us alone. */
	if (number == SIGCONT && relay->listener.pid)
		kill(relay->listener.pid, SIGCONT);
	if (was_sent_to_group(relay, received) && getpgid(command) == getpgrp())
		return;
	if (received->si_code == SI_QUEUE)
		sigqueue(command, number, received->si_value);
	else
		kill(command, number);
}

/* The signal that the command is stopped by, or 0. */
static int stop_signal(pid_t command)
{
	siginfo_t stop = {0};

	waitid(P_PID, command, &stop, WSTOPPED | WNOHANG | WNOWAIT);
	return stop.si_pid ? stop.si_status : 0;
}

void signals_follow_stop(struct signal_relay *relay, pid_t command)
{
	int number = stop_signal(command);
	sigset_t pending;

	/* If SIGSTOP went to the command alone, SIGCONT will too, so we must not stop. */
	if (!number || (!is_job_stop(number) && !relay->stop_requested))
		return;
	sigpending(&pending);
	if (sigismember(&pending, SIGCONT))
		return;
	if (!is_job_stop(number))
		number = SIGTSTP;

	/* Raise the blocked signal first, and then check the command again. Any SIGCONT from here
	 * on discards our pending stop, so we can't miss it. */
	sigset_t stop = only(number);
	raise(number);
	if (stop_signal(command)) {
		sigprocmask(SIG_UNBLOCK, &stop, NULL);
		sigprocmask(SIG_BLOCK, &stop, NULL);
	} else {
		sigtimedwait(&stop, NULL, &(struct timespec){0});
	}
}

int signals_exit_like(const siginfo_t *ending)
{
	if (ending->si_code == CLD_EXITED)
		return ending->si_status;

	/* A core dump of ours would be of no use, and might replace the command's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	prctl(PR_SET_DUMPABLE, 0);
	sigset_t fatal = only(ending->si_status);
	sigaction(ending->si_status, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
	raise(ending->si_status);
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	return 128 + ending->si_status; /* PID 1 can't kill itself */
}
