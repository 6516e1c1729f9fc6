/* signal_echo [own-group]: prints its PID, then the number of each signal that it gets. Stop
 * signals act as usual, and SIGUSR2 ends it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const int echoed[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM,     SIGUSR1,
			      SIGUSR2, SIGALRM, SIGWINCH, SIGRTMIN + 1};
	sigset_t signals;

	(void)argv;
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof echoed / sizeof *echoed; i++)
		sigaddset(&signals, echoed[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (argc > 1)
		setpgid(0, 0);
	dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
	for (int number; (number = sigwaitinfo(&signals, NULL)) != SIGUSR2;)
		if (number > 0)
			dprintf(STDOUT_FILENO, "%d\n", number);
	return 0;
}
