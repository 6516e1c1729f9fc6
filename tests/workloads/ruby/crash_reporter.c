/* Takes SIGSEGV over, as crash reporters do, and ends the process at any fault. */
#include <signal.h>
#include <unistd.h>

static void report(int number)
{
	_exit(number);
}

void Init_crash_reporter(void);
void Init_crash_reporter(void)
{
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report, .sa_flags = SA_ONSTACK}, NULL);
}
