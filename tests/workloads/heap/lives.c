/* Heap blocks that cross threads, forks and kills, or are allocated in unusual places. */
#include "tests/workloads/heap/sites.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are the point */

extern void *early_block;

ALLOCATOR(passing, malloc(size))
ALLOCATOR(staying, malloc(size))
ALLOCATOR(in_child, malloc(size))
ALLOCATOR(in_destructor, malloc(size))

static void early(char **arguments)
{
	(void)arguments;
	CHECK(early_block);
}

static void *_Atomic exchange[64];

static void *trade(void *rounds)
{
	for (uintptr_t i = 0; i < (uintptr_t)rounds; i++) {
		void *other = atomic_exchange(&exchange[i * 7 % COUNT_OF(exchange)], passing(100));

		free(i % 4 || !other ? other : realloc(other, 5000));
	}
	return staying(1000);
}

/* traded ROUNDS: 8 threads each allocate ROUNDS blocks, and free one another's. */
static void traded(char **arguments)
{
	pthread_t threads[8];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(trade, (void *)strtoul(arguments[0], NULL, 10));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	for (size_t i = 0; i < COUNT_OF(exchange); i++)
		free(exchange[i]);
}

static void killed(char **arguments)
{
	traded(arguments);
	raise(SIGKILL);
}

static void *freed_by_handler;

static void free_in_child(void)
{
	free(freed_by_handler);
}

/* Registered before the collector's fork handler, so it runs while the child has no ring. */
static void register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, free_in_child);
}

__attribute__((section(".preinit_array"),
	       used)) static void (*const at_start)(void) = register_fork_handler;

/* The parent frees all that it had. The child keeps 7 of the 10 blocks, and adds one. */
static void forked(char **arguments)
{
	(void)arguments;
	void *blocks[10];

	for (size_t i = 0; i < COUNT_OF(blocks); i++)
		blocks[i] = staying(1000);
	freed_by_handler = blocks[0];

	pid_t child = fork();
	for (size_t i = child == 0; i < (child ? COUNT_OF(blocks) : 3); i++)
		free(blocks[i]);
	if (child == 0)
		_exit(!in_child(500));
	CHECK(wait_for(child) == 0);
}

static atomic_bool is_over;

static void *churn(void *unused)
{
	while (!is_over)
		free(realloc(passing(100), 200));
	return unused;
}

/* forked_under_load COUNT: forks while other threads are in the heap sampler. Each child keeps 1 of
 * the 2 blocks. */
static void forked_under_load(char **arguments)
{
	void *blocks[] = {staying(1000), staying(1000)};
	pthread_t threads[] = {start_thread(churn, NULL), start_thread(churn, NULL)};

	for (unsigned long left = strtoul(arguments[0], NULL, 10); left > 0; left--) {
		pid_t child = fork();

		if (child == 0) {
			free(blocks[0]);
			for (int i = 0; i < 20; i++)
				free(in_child(100));
			_exit(0);
		}
		CHECK(wait_for(child) == 0);
	}
	is_over = true;
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		join_thread(threads[i]);
		free(blocks[i]);
	}
}

static pthread_key_t key;

static _Thread_local int destructor_rounds;

/* The second round of destructors runs after the collector has unregistered the thread. */
static void allocate_while_ending(void *block)
{
	free(block);
	in_destructor(100);
	if (++destructor_rounds < 2)
		pthread_setspecific(key, passing(100));
}

static void *end_with_work(void *unused)
{
	pthread_setspecific(key, passing(100));
	return unused;
}

static atomic_bool was_notified;

static void on_timer(union sigval unused)
{
	(void)unused;
	staying(1000);
	was_notified = true;
}

/* Allocates on threads that are exiting, and on one that libc starts without pthread_create. */
static void odd_threads(char **arguments)
{
	(void)arguments;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
	timer_t timer;

	CHECK(pthread_key_create(&key, allocate_while_ending) == 0);
	for (int i = 0; i < 5; i++)
		join_thread(start_thread(end_with_work, NULL));
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
	while (!was_notified)
		usleep(1000);
}

static void in_coroutine(void)
{
	free(realloc(passing(100), 200));
	staying(1000);
}

/* A coroutine with 1.5 KiB of stack above a guard page. */
static void tiny_stack(char **arguments)
{
	(void)arguments;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *stack =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t outer;
	ucontext_t inner;

	CHECK(stack != MAP_FAILED && mprotect(stack, page, PROT_NONE) == 0);
	CHECK(getcontext(&inner) == 0);
	inner.uc_stack = (stack_t){.ss_sp = stack + page, .ss_size = 1536};
	inner.uc_link = &outer;
	makecontext(&inner, in_coroutine, 0);
	CHECK(swapcontext(&outer, &inner) == 0);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

SCENARIO_MAIN(SCENARIO(early), SCENARIO(traded), SCENARIO(killed), SCENARIO(forked),
	      SCENARIO(forked_under_load), SCENARIO(odd_threads), SCENARIO(tiny_stack))
