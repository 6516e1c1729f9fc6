/* A correct program with threads and a fork, for valgrind and the sanitizers to check. The tests
 * compile it themselves. With the argument "leak" it loses one block. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define THREADS 4
#define THREAD_CPU_NS 40000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int finished;
static void *volatile lost;

static long thread_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *allocate_and_add(void *unused)
{
	while (thread_cpu_ns() < THREAD_CPU_NS) {
		volatile unsigned *numbers = calloc(4096, sizeof *numbers);

		if (!numbers)
			abort();
		for (unsigned i = 1; i < 4096; i++)
			numbers[i] = numbers[i - 1] + i;
		free((void *)numbers);
	}
	pthread_mutex_lock(&lock);
	finished++;
	pthread_mutex_unlock(&lock);
	return unused;
}

static void run_threads(const char *who)
{
	pthread_t threads[THREADS];

	finished = 0;
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, allocate_and_add, NULL) != 0)
			abort();
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%s: %d threads\n", who, finished);
	fflush(stdout);
}

static __attribute__((noinline)) void lose_a_block(void)
{
	lost = malloc(3); /* small, so that a stray number is unlikely to point into it */
	lost = NULL;
}

/* A copy of the lost pointer, left on the stack, would make the block look reachable. This calls
 * nothing, since lazy binding would save the pointer's register below what is wiped. */
static __attribute__((noinline)) void wipe_stack(void)
{
	volatile char below[65536];

	for (size_t i = 0; i < sizeof below; i++)
		below[i] = 0;
}

int main(int argc, char **argv)
{
	int status = -1;

	run_threads("parent");
	pid_t child = fork();
	if (child == 0) {
		run_threads("child");
		return 0;
	}
	waitpid(child, &status, 0);
	printf("child's status: %d\n", status);
	fflush(stdout);
	if (argc > 1 && strcmp(argv[1], "leak") == 0) {
		lose_a_block();
		wipe_stack();
	}
	return 0;
}
