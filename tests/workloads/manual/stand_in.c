/* Plays the manual's ./server, ./program and so on. It works briefly, or with STAND_IN_SERVES set,
 * until it is killed. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *volatile kept;

int main(void)
{
	do {
		clock_t end = clock() + CLOCKS_PER_SEC / 50;

		kept = realloc(kept, 4 << 20);
		while (clock() < end)
			continue;
	} while (getenv("STAND_IN_SERVES") && usleep(200000) == 0);
	return 0;
}
