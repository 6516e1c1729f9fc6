#include "collector/heap/work_stack.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/sampling/self.h"
#include "shm/base/own_memory.h"

#include <stdatomic.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* Larger than a registered thread's work stack, since a sample here also needs a struct thread. */
#define STACK_BYTES (128UL * 1024)
#define MAX_STACKS 1024
/* How many stacks there are where the region can't grow, and must be mapped whole. */
#define FALLBACK_STACKS 8

/* The header at the top of each shared stack. Stacks are made on demand, so there are as many as
 * were ever needed at once. */
struct work_stack {
	_Alignas(16) struct work_stack *next;
	_Atomic bool is_taken;
};

static struct own_region *region;
static _Atomic size_t region_used_bytes;
static struct work_stack *_Atomic stacks;

int work_stack_prepare(void)
{
	struct own_region_plan plan = {.capacity_bytes = MAX_STACKS * STACK_BYTES,
				       .first_bytes = STACK_BYTES,
				       .fallback_bytes = FALLBACK_STACKS * STACK_BYTES};

	return region ? 0 : own_region_new(&plan, &region);
}

static struct work_stack *take(void)
{
	struct work_stack *stack = atomic_load(&stacks);

	for (; stack; stack = stack->next)
		if (!atomic_exchange_explicit(&stack->is_taken, true, memory_order_acquire))
			return stack;

	size_t used_bytes = atomic_load(&region_used_bytes);
	do {
		if (own_region_grow(region, used_bytes + STACK_BYTES) < 0)
			return NULL;
	} while (!atomic_compare_exchange_weak(&region_used_bytes, &used_bytes,
					       used_bytes + STACK_BYTES));
	stack = (struct work_stack *)(region->start + used_bytes + STACK_BYTES) - 1;
	atomic_init(&stack->is_taken, true);
	stack->next = atomic_load(&stacks);
	while (!atomic_compare_exchange_weak(&stacks, &stack->next, stack))
		;
	return stack;
}

/* A registered thread can use its signal handler's work stack, which is idle while signals are
 * blocked. Returns NULL if the thread has none, or is running on it already. */
static void *own_work_stack_top(void)
{
	char *stack = self_thread && process_is_ours() ? thread_signal_stack(self_thread) : NULL;
	uintptr_t height = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack;

	return stack && height >= THREAD_SIGNAL_STACK_BYTES ? stack + THREAD_WORK_STACK_BYTES
							    : NULL;
}

bool work_stack_run(void (*function)(void *argument), void *argument)
{
	uint64_t mask = kernel_block_signals();
	void *own_top = own_work_stack_top();
	struct work_stack *shared = own_top || !region ? NULL : take();

	if (own_top || shared)
		arch_call_on_stack(argument, function, own_top ? own_top : shared);
	if (shared)
		atomic_store_explicit(&shared->is_taken, false, memory_order_release);
	kernel_change_mask(SIG_SETMASK, mask);
	return own_top || shared;
}

void work_stack_release_all(void)
{
	for (struct work_stack *stack = atomic_load(&stacks); stack; stack = stack->next) {
		if (!atomic_load(&stack->is_taken))
			continue;
#ifdef __SANITIZE_ADDRESS__
		/* AddressSanitizer still has the abandoned frames poisoned. */
		ASAN_UNPOISON_MEMORY_REGION((char *)(stack + 1) - STACK_BYTES, STACK_BYTES);
#endif
		atomic_store(&stack->is_taken, false);
	}
}
