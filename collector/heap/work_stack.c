#include "collector/heap/work_stack.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"

#include <stdatomic.h>
#include <sys/mman.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* Multiples of the largest page. */
#define GUARD_BYTES (64U * 1024)
#define STACK_BYTES (128U * 1024)

/* At the top of its stack. There are as many as threads ever sampled at one moment. */
struct work_stack {
	_Alignas(16) struct work_stack *next;
	_Atomic bool is_taken;
};

static struct work_stack *_Atomic stacks;

static struct work_stack *take(void)
{
	struct work_stack *stack = atomic_load(&stacks);

	for (; stack; stack = stack->next)
		if (!atomic_exchange_explicit(&stack->is_taken, true, memory_order_acquire))
			return stack;

	char *memory = kernel_map_sparse(GUARD_BYTES + STACK_BYTES);
	if (!memory)
		return NULL;
	raw_syscall(SYS_mprotect, memory, GUARD_BYTES, PROT_NONE);
	stack = (struct work_stack *)(memory + GUARD_BYTES + STACK_BYTES) - 1;
	atomic_init(&stack->is_taken, true);
	stack->next = atomic_load(&stacks);
	while (!atomic_compare_exchange_weak(&stacks, &stack->next, stack))
		;
	return stack;
}

bool work_stack_run(void (*function)(void *argument), void *argument)
{
	uint64_t mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	struct work_stack *stack = take();

	if (stack) {
		arch_call_on_stack(argument, function, stack);
		atomic_store_explicit(&stack->is_taken, false, memory_order_release);
	}
	kernel_change_mask(SIG_SETMASK, mask);
	return stack;
}

void work_stack_release_all(void)
{
	for (struct work_stack *stack = atomic_load(&stacks); stack; stack = stack->next) {
		if (!atomic_load(&stack->is_taken))
			continue;
#ifdef __SANITIZE_ADDRESS__
		/* Its frames are still marked. */
		ASAN_UNPOISON_MEMORY_REGION((char *)(stack + 1) - STACK_BYTES, STACK_BYTES);
#endif
		atomic_store(&stack->is_taken, false);
	}
}
