#include "collector/base/lock.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"

#include <linux/futex.h>
#include <stdatomic.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define YIELD_POLL_NS 50000
#define YIELD_POLLS 400

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

/* A raw futex, because a tool may interpose pthread mutexes and create threads inside them. */
static _Atomic int state;
static _Atomic unsigned waiters, acquisitions;
static _Alignas(16) char holder_stack[64 * 1024];

struct call {
	int (*function)(void *argument);
	void *argument;
	int result;
};

static void make_call(void *argument)
{
	struct call *call = argument;

	call->result = call->function(call->argument);
}

void lock_take(_Atomic int *lock)
{
	int expected = UNLOCKED;

	if (!atomic_compare_exchange_strong(lock, &expected, LOCKED))
		while (atomic_exchange(lock, CONTENDED) != UNLOCKED)
			raw_syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void lock_release(_Atomic int *lock)
{
	if (atomic_exchange(lock, UNLOCKED) == CONTENDED)
		raw_syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

int lock_run(int (*function)(void *argument), void *argument)
{
	struct call call = {function, argument, 0};
	uint64_t mask = kernel_block_signals();

	atomic_fetch_add(&waiters, 1);
	lock_take(&state);
	atomic_fetch_add(&acquisitions, 1);
	atomic_fetch_sub(&waiters, 1);
	arch_call_on_stack(&call, make_call, holder_stack + sizeof holder_stack);
	lock_release(&state);
	kernel_change_mask(SIG_SETMASK, mask);
	return call.result;
}

void lock_yield(void)
{
	unsigned seen = atomic_load(&acquisitions);

	for (int i = 0;
	     i < YIELD_POLLS && atomic_load(&waiters) && atomic_load(&acquisitions) == seen; i++)
		kernel_sleep_ns(YIELD_POLL_NS);
}

uintptr_t lock_address(void)
{
	return (uintptr_t)&state;
}

void lock_reset(void)
{
#ifdef __SANITIZE_ADDRESS__
	/* The stack is still poisoned for the frames of a holder that does not exist in the
	 * child. */
	ASAN_UNPOISON_MEMORY_REGION(holder_stack, sizeof holder_stack);
#endif
	atomic_store(&waiters, 0);
	atomic_store(&state, UNLOCKED);
}
