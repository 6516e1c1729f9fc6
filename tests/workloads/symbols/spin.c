/* Spends argv[1] milliseconds of CPU time in an inlined function. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned sink;

static inline __attribute__((always_inline)) void inlined_loop(void)
{
	for (unsigned i = 0; i < 1000000; i++)
		sink += i;
}

__attribute__((noinline)) static void spin(long milliseconds)
{
	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		inlined_loop();
}

int main(int argc, char **argv)
{
	spin(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
	return 0;
}
