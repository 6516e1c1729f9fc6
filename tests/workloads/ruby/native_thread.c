/* Spends 100 ms in C on the thread that loads it, and as much on one that Ruby knows nothing of. */
#include "tests/workloads/ruby/spin.h"

#include <pthread.h>
#include <stdlib.h>

static void *native_main(void *unused)
{
	spin_in_c();
	return unused;
}

void Init_native_thread(void);
void Init_native_thread(void)
{
	pthread_t thread;

	spin_in_c();
	if (pthread_create(&thread, NULL, native_main, NULL) != 0 ||
	    pthread_join(thread, NULL) != 0)
		abort();
}
