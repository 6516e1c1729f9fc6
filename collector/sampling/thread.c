#include "collector/sampling/thread.h"
#include "collector/base/kernel.h"
#include "shm/base/own_memory.h"
#include "shm/base/rounding.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* Multiples of 4 KiB, because a timer's value keeps a serial number in the low 12 bits of the
 * thread's address. They need not be multiples of a larger page size. */
#define GUARD_BYTES (4U * 1024)
#define RECORD_BYTES (36U * 1024)
#define BLOCK_BYTES ((size_t)GUARD_BYTES + THREAD_SIGNAL_STACK_BYTES + RECORD_BYTES)
/* This many threads share one mapping, which grows as they come. */
#define BLOCKS_PER_REGION 4096
/* Where a region can't grow, it is mapped whole. Each new region then holds a sixteenth of the
 * blocks that we already have, which keeps us within 128 KiB a thread. */
#define FALLBACK_GROWTH_DIVISOR 16
#define LEAST_FALLBACK_BLOCKS 2
#define MAX_WARM_FREE_BLOCKS 32
/* What our handler needs beyond the kernel's frame before it moves to its own stack. */
#define HANDLER_ENTRY_BYTES 256
#define USUAL_SIGNAL_FRAME_BYTES 4096

_Static_assert(sizeof(struct thread) <= RECORD_BYTES, "a block holds its record");

static struct thread *free_blocks;
static size_t free_block_count;

/* Where new blocks come from. */
static struct own_region *region;
static size_t region_used_bytes;
static size_t block_count;

static int begin_region(void)
{
	size_t fallback_blocks = block_count / FALLBACK_GROWTH_DIVISOR;
	struct own_region_plan plan = {
		.capacity_bytes = BLOCKS_PER_REGION * BLOCK_BYTES,
		.first_bytes = BLOCK_BYTES,
		.fallback_bytes = BLOCK_BYTES * (fallback_blocks > LEAST_FALLBACK_BLOCKS
							 ? fallback_blocks
							 : LEAST_FALLBACK_BLOCKS),
		.is_per_thread = true,
	};
	struct own_region *next;
	int result = own_region_new(&plan, &next);

	if (result < 0)
		return result;
	/* In this order, so that a child that is forked now never takes a block twice. */
	region = next;
	atomic_signal_fence(memory_order_seq_cst);
	region_used_bytes = 0;
	return 0;
}

static struct thread *map_block(void)
{
	int result = region ? own_region_grow(region, region_used_bytes + BLOCK_BYTES) : -ENOSPC;

	/* The region is full, or the host has mapped something in its way. */
	if (result == -ENOSPC || result == -ENOMEM)
		result = begin_region();
	if (result < 0)
		return NULL;

	uint8_t *block = region->start + region_used_bytes;
	region_used_bytes += BLOCK_BYTES;
	block_count++;
	/* Before Linux 6.13 there is no guard, since mprotect would cost the host two mappings a
	 * thread. Larger pages leave no room for one. */
	if (getauxval(AT_PAGESZ) == GUARD_BYTES)
		raw_syscall(SYS_madvise, block, GUARD_BYTES, MADV_GUARD_INSTALL);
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
	/* Don't reset handlers_inside: a late signal for the block's previous thread may be in the
	 * handler. */
	atomic_store(&thread->timer_serial, 0);
	memset(&thread->tid, 0, offsetof(struct thread, tags) - offsetof(struct thread, tid));
	thread->tid = tid;
	thread->lane_rotation = tid * 2654435761U;
	atomic_store(&thread->tags.in_force, 0);
	thread->tags.sets[0].size = 0;
	return thread;
}

/* Discards only whole pages. With large pages, the page at either end also holds part of a struct
 * thread. */
static void discard_signal_stack(const struct thread *thread)
{
	size_t page_bytes = getauxval(AT_PAGESZ);
	uintptr_t start = round_up((uintptr_t)thread_signal_stack(thread), page_bytes);
	uintptr_t end = (uintptr_t)thread & ~(page_bytes - 1);

	if (start < end)
		raw_syscall(SYS_madvise, start, end - start, MADV_DONTNEED);
}

void thread_free(struct thread *thread)
{
	if (free_block_count++ >= MAX_WARM_FREE_BLOCKS)
		discard_signal_stack(thread);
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

	thread->signal_stack_was_set_up = true;
	thread->has_small_signal_stack = false;
	return (int)raw_syscall(SYS_sigaltstack, &ours, earlier);
}

void thread_install_signal_stack(struct thread *thread)
{
	stack_t current = current_signal_stack();

	thread->signal_stack_was_set_up = true;
	thread->has_small_signal_stack = current.ss_size < THREAD_ROOMY_STACK_BYTES;
	if (current.ss_flags & SS_DISABLE)
		thread_impose_signal_stack(thread, NULL);
	else if (!thread_stack_holds_a_signal(current.ss_size))
		thread->refusals |= REFUSAL_TINY_STACK;
}

void thread_remove_signal_stack(const struct thread *thread)
{
	stack_t none = {.ss_flags = SS_DISABLE};

	if (thread->signal_stack_was_set_up &&
	    current_signal_stack().ss_sp == thread_signal_stack(thread))
		raw_syscall(SYS_sigaltstack, &none, 0);
}
