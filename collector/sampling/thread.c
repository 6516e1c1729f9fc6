#include "collector/sampling/thread.h"
#include "collector/base/kernel.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* Sizes are multiples of the largest page. */
#define GUARD_BYTES (64U * 1024)
#define RECORD_BYTES (64U * 1024)
/* Before Linux 6.13 a guard costs two of the mappings that the host has a limit on. */
#define MAX_MAPPED_GUARDS 2048
#define MAX_WARM_FREE_BLOCKS 32
/* What our handler needs beyond the kernel's frame before it moves to its own stack. */
#define HANDLER_ENTRY_BYTES 256
#define USUAL_SIGNAL_FRAME_BYTES 4096

_Static_assert(sizeof(struct thread) <= RECORD_BYTES, "a block holds its record");

static struct thread *free_blocks;
static size_t free_block_count;

static struct thread *map_block(void)
{
	static size_t mapped_guards;
	long block =
		raw_syscall(SYS_mmap, 0, GUARD_BYTES + THREAD_SIGNAL_STACK_BYTES + RECORD_BYTES,
			    PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (raw_failed(block))
		return NULL;
	/* Blocks side by side would merge, and a huge page would make the untouched stacks
	 * resident. */
	raw_syscall(SYS_madvise, block, GUARD_BYTES + THREAD_SIGNAL_STACK_BYTES + RECORD_BYTES,
		    MADV_NOHUGEPAGE);
	if (raw_syscall(SYS_madvise, block, GUARD_BYTES, MADV_GUARD_INSTALL) < 0 &&
	    mapped_guards++ < MAX_MAPPED_GUARDS)
		raw_syscall(SYS_mprotect, block, GUARD_BYTES, PROT_NONE);
	return (struct thread *)(block + GUARD_BYTES + THREAD_SIGNAL_STACK_BYTES);
}

struct thread *thread_new(uint32_t tid)
{
	struct thread *thread = free_blocks;

	if (thread) {
		free_blocks = thread->next;
		free_block_count--;
	} else {
		thread = map_block();
		if (!thread)
			return NULL;
	}
	/* Not handlers_inside: a late signal of the last owner may be passing through. */
	atomic_store(&thread->timer_serial, 0);
	memset(&thread->tid, 0, offsetof(struct thread, tags) - offsetof(struct thread, tid));
	thread->tid = tid;
	thread->lane_rotation = tid * 2654435761U;
	atomic_store(&thread->tags.in_force, 0);
	thread->tags.sets[0].size = 0;
	return thread;
}

void thread_free(struct thread *thread)
{
	if (free_block_count++ >= MAX_WARM_FREE_BLOCKS)
		raw_syscall(SYS_madvise, thread_signal_stack(thread), THREAD_SIGNAL_STACK_BYTES,
			    MADV_DONTNEED);
	thread->next = free_blocks;
	free_blocks = thread;
}

void thread_forget_free_blocks(void)
{
	free_blocks = NULL;
	free_block_count = 0;
}

bool thread_stack_holds_a_signal(size_t size)
{
	int saved_errno = errno;
	size_t frame_bytes = getauxval(AT_MINSIGSTKSZ);

	errno = saved_errno;
	return size >= (frame_bytes ? frame_bytes : USUAL_SIGNAL_FRAME_BYTES) + HANDLER_ENTRY_BYTES;
}

static stack_t current_signal_stack(void)
{
	stack_t current = {0};

	raw_syscall(SYS_sigaltstack, 0, &current);
	return current;
}

int thread_impose_signal_stack(struct thread *thread, stack_t *earlier)
{
	stack_t ours = thread_signal_stack_range(thread);

	thread->was_offered_signal_stack = true;
	return (int)raw_syscall(SYS_sigaltstack, &ours, earlier);
}

void thread_install_signal_stack(struct thread *thread)
{
	stack_t current = current_signal_stack();

	thread->was_offered_signal_stack = true;
	if (current.ss_flags & SS_DISABLE)
		thread_impose_signal_stack(thread, NULL);
	else if (!thread_stack_holds_a_signal(current.ss_size))
		thread->refusals |= REFUSAL_TINY_STACK;
}

void thread_remove_signal_stack(const struct thread *thread)
{
	stack_t none = {.ss_flags = SS_DISABLE};

	if (thread->was_offered_signal_stack &&
	    current_signal_stack().ss_sp == thread_signal_stack(thread))
		raw_syscall(SYS_sigaltstack, &none, 0);
}
