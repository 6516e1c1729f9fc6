/* Spends 200 ms of CPU time in a signal handler. */
#include "tests/workloads/symbols/mark.h"

#include <signal.h>
#include <time.h>

static void on_signal(int number)
{
	while (clock() < CLOCKS_PER_SEC / 5)
		for (int i = 0; i < 100000; i++)
			progress = number;
}

int main(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	return raise(SIGUSR1);
}
