/* Runs signal handlers that last several sampling periods, as Ruby's SIGSEGV handler may during
 * compaction. */
#include "tests/workloads/hosts/scenario.h"

#include <signal.h>

static void take_long(int number)
{
	(void)number;
	spin_us(100000);
}

static void run_handler(int number, int flags)
{
	CHECK(sigaction(number, &(struct sigaction){.sa_handler = take_long, .sa_flags = flags},
			NULL) == 0);
	CHECK(raise(number) == 0);
}

void Init_long_handler(void);
void Init_long_handler(void)
{
	run_handler(SIGRTMIN, SA_ONSTACK);
	run_handler(SIGPROF, SA_NODEFER);
}
