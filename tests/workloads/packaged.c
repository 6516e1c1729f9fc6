/* Uses CPU time, memory and wall time, and prints the libraries that it has loaded. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *volatile block;

__attribute__((noinline)) static void work(void)
{
	block = malloc(16 << 20);
	while (clock() < CLOCKS_PER_SEC / 10)
		;
	usleep(50000);
}

int main(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");

	if (!maps)
		return 1;
	work();
	for (int byte; (byte = getc(maps)) != EOF;)
		putchar(byte);
	return fclose(maps) != 0;
}
