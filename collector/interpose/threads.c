/* Interposes thread creation, so that each new thread first gets its timer and its signal stack. */
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/control/process_limit.h"
#include "collector/sampling/self.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <sys/mman.h>

#define START_POOL_SIZE 256
#define GUARD_BYTES (64UL * 1024) /* a multiple of every page size */

/* What a new thread needs from its creator. These come from a pool, because calling free() would
 * give the new thread a malloc arena that it may never need. */
struct thread_start {
	_Atomic bool is_taken;
	void *routine;
	void *argument;
	size_t stack_bytes;
};

static struct thread_start pool[START_POOL_SIZE];

/* NULL when the thread should start as if we weren't here. */
static struct thread_start *start_new(void *routine, void *argument,
				      const pthread_attr_t *attributes)
{
	struct thread_start *start = NULL;

	if (!process_is_ours())
		return NULL;
	for (size_t i = 0; !start && i < START_POOL_SIZE; i++)
		if (!atomic_load_explicit(&pool[i].is_taken, memory_order_relaxed) &&
		    !atomic_exchange_explicit(&pool[i].is_taken, true, memory_order_acquire))
			start = &pool[i];
	if (!start)
		start = mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	atomic_fetch_add(&self_threads_starting, 1);
	start->routine = routine;
	start->argument = argument;
	start->stack_bytes = self_stack_bytes_of(attributes);
	return start;
}

static void start_free(struct thread_start *start)
{
	if ((uintptr_t)start - (uintptr_t)pool < sizeof pool)
		atomic_store_explicit(&start->is_taken, false, memory_order_release);
	else
		munmap(start, sizeof *start);
}

static void start_cancel(struct thread_start *start)
{
	start_free(start);
	atomic_fetch_sub(&self_threads_starting, 1);
}

struct routine_call {
	void *routine;
	void *argument;
};

static __attribute__((noinline)) struct routine_call register_new_thread(struct thread_start *start,
									 struct registers caller)
{
	struct routine_call call = {start->routine, start->argument};
	size_t stack_bytes = start->stack_bytes;

	start_free(start);
	self_register_new((uintptr_t)call.routine, stack_bytes, &caller);
	atomic_fetch_sub(&self_threads_starting, 1);
	return call;
}

/* These end in a tail call, so the routine has its whole stack, and no frame of ours under it. */
static void *start_posix_thread(void *start)
{
	struct routine_call call = register_new_thread(start, REGISTERS_OF_CALLER());

	return ((void *(*)(void *))call.routine)(call.argument);
}

static int start_c11_thread(void *start)
{
	struct routine_call call = register_new_thread(start, REGISTERS_OF_CALLER());

	return ((thrd_start_t)call.routine)(call.argument);
}

/* Ends helper threads, and returns whether to retry. libc also gives EAGAIN when it can't map the
 * stack, and ending threads would not help then, so test that first. */
static bool has_made_room(const struct thread_start *start)
{
	if (!process_limit_may_be_ours())
		return false;

	long stack = raw_syscall(SYS_mmap, 0, start->stack_bytes + GUARD_BYTES, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (raw_failed(stack))
		return false;
	bool fits = raw_syscall(SYS_mprotect, stack + GUARD_BYTES, start->stack_bytes,
				PROT_READ | PROT_WRITE) == 0;
	raw_syscall(SYS_munmap, stack, start->stack_bytes + GUARD_BYTES);
	return fits && process_limit_make_room();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			      void *(*routine)(void *), void *argument)
{
	struct thread_start *start = start_new((void *)routine, argument, attributes);

	if (!start)
		return libc()->pthread_create(thread, attributes, routine, argument);

	int error;
	do
		error = libc()->pthread_create(thread, attributes, start_posix_thread, start);
	while (error == EAGAIN && has_made_room(start));
	if (error)
		start_cancel(start);
	return error;
}

INTERPOSER int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
	struct thread_start *start = start_new((void *)routine, argument, NULL);

	if (!start)
		return libc()->thrd_create(thread, routine, argument);

	int result;
	do
		result = libc()->thrd_create(thread, start_c11_thread, start);
	while (result != thrd_success && has_made_room(start));
	if (result != thrd_success)
		start_cancel(start);
	return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
