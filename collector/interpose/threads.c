/* Each new thread passes through here first, to be given its timer and its signal stack. */
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/control/crowding.h"
#include "collector/sampling/self.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <sys/mman.h>

#define PARCEL_COUNT 256
#define GUARD_BYTES (64UL * 1024) /* a multiple of every page size */

/* What a new thread needs from its creator. They come from a pool, because a thread that frees
 * memory is given a malloc arena that it may never have wanted. */
struct parcel {
	_Atomic bool is_taken;
	void *routine;
	void *argument;
	size_t stack_bytes;
};

static struct parcel pool[PARCEL_COUNT];

/* NULL when the thread should start as if we weren't here. */
static struct parcel *parcel_new(void *routine, void *argument, const pthread_attr_t *attributes)
{
	struct parcel *parcel = NULL;

	if (!process_is_ours())
		return NULL;
	for (size_t i = 0; !parcel && i < PARCEL_COUNT; i++)
		if (!atomic_load_explicit(&pool[i].is_taken, memory_order_relaxed) &&
		    !atomic_exchange_explicit(&pool[i].is_taken, true, memory_order_acquire))
			parcel = &pool[i];
	if (!parcel)
		parcel = mmap(NULL, sizeof *parcel, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (parcel == MAP_FAILED)
		return NULL;
	atomic_fetch_add(&self_threads_starting, 1);
	parcel->routine = routine;
	parcel->argument = argument;
	parcel->stack_bytes = self_stack_bytes_of(attributes);
	return parcel;
}

static void parcel_free(struct parcel *parcel)
{
	if ((uintptr_t)parcel - (uintptr_t)pool < sizeof pool)
		atomic_store_explicit(&parcel->is_taken, false, memory_order_release);
	else
		munmap(parcel, sizeof *parcel);
}

static void parcel_cancel(struct parcel *parcel)
{
	parcel_free(parcel);
	atomic_fetch_sub(&self_threads_starting, 1);
}

struct routine_call {
	void *routine;
	void *argument;
};

static __attribute__((noinline)) struct routine_call open_parcel(struct parcel *parcel,
								 struct registers caller)
{
	struct routine_call call = {parcel->routine, parcel->argument};
	size_t stack_bytes = parcel->stack_bytes;

	parcel_free(parcel);
	self_register_new((uintptr_t)call.routine, stack_bytes, &caller);
	atomic_fetch_sub(&self_threads_starting, 1);
	return call;
}

/* These end in a tail call, so the routine has its whole stack, and no frame of ours under it. */
static void *start_posix_thread(void *parcel)
{
	struct routine_call call = open_parcel(parcel, REGISTERS_OF_CALLER());

	return ((void *(*)(void *))call.routine)(call.argument);
}

static int start_c11_thread(void *parcel)
{
	struct routine_call call = open_parcel(parcel, REGISTERS_OF_CALLER());

	return ((thrd_start_t)call.routine)(call.argument);
}

/* libc gives the same error when it has no room for the stack, and then no thread's end would help.
 */
static bool has_made_room(const struct parcel *parcel)
{
	if (!crowding_may_be_ours())
		return false;

	long stack = raw_syscall(SYS_mmap, 0, parcel->stack_bytes + GUARD_BYTES, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (raw_failed(stack))
		return false;
	bool fits = raw_syscall(SYS_mprotect, stack + GUARD_BYTES, parcel->stack_bytes,
				PROT_READ | PROT_WRITE) == 0;
	raw_syscall(SYS_munmap, stack, parcel->stack_bytes + GUARD_BYTES);
	return fits && crowding_give_way();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			      void *(*routine)(void *), void *argument)
{
	struct parcel *parcel = parcel_new((void *)routine, argument, attributes);

	if (!parcel)
		return libc()->pthread_create(thread, attributes, routine, argument);

	int error;
	do
		error = libc()->pthread_create(thread, attributes, start_posix_thread, parcel);
	while (error == EAGAIN && has_made_room(parcel));
	if (error)
		parcel_cancel(parcel);
	return error;
}

INTERPOSER int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
	struct parcel *parcel = parcel_new((void *)routine, argument, NULL);

	if (!parcel)
		return libc()->thrd_create(thread, routine, argument);

	int result;
	do
		result = libc()->thrd_create(thread, start_c11_thread, parcel);
	while (result != thrd_success && has_made_room(parcel));
	if (result != thrd_success)
		parcel_cancel(parcel);
	return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
