#include "shm/base/own_memory.h"
#include "shm/base/raw_syscall.h"
#include "shm/base/rounding.h"
#include "shm/base/unlocked_map.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define MAX_REGIONS 256
/* How far below the kernel's usual addresses our slots begin. Address randomization moves mappings
 * by as much, so no program can count on these addresses being free. */
#define MAX_DISTANCE_BYTES (UINT64_C(1) << 40)
/* If the kernel's usual addresses are lower than this, we are under an emulator, or the address
 * space is small. */
#define LOWEST_USUAL_ADDRESS (UINT64_C(1) << 36)
#define NO_SLOTS 1
#define GROW_ATTEMPTS 64

enum region_state {
	REGION_FREE,
	REGION_CLAIMED,
	REGION_MAPPED,
};

static struct own_region regions[MAX_REGIONS];
static _Atomic size_t regions_used;
/* Slots are allocated downwards from here. 0 until it has been chosen, and NO_SLOTS if regions
 * can't grow in place. */
static _Atomic uintptr_t slots_top;
static _Atomic size_t slots_bytes;
static void (*_Atomic refusal_listener)(int error);

void own_memory_on_refusal(void (*listener)(int error))
{
	atomic_store(&refusal_listener, listener);
}

static int refuse(int error)
{
	void (*listener)(int) = atomic_load(&refusal_listener);

	if (listener)
		listener(error);
	return error;
}

static size_t page_bytes(void)
{
	return getauxval(AT_PAGESZ);
}

static void raise_to(_Atomic size_t *value, size_t least)
{
	size_t seen = atomic_load(value);

	while (seen < least && !atomic_compare_exchange_weak(value, &seen, least))
		;
}

static bool is_mapped(const struct own_region *region)
{
	return atomic_load(&region->state) == REGION_MAPPED;
}

static int admit(const struct own_region *region, size_t bytes)
{
	struct memory_request request = {.bytes = bytes,
					 .is_shared = region->is_shared,
					 .is_per_thread = region->is_per_thread};

	for (size_t i = 0; i < atomic_load(&regions_used); i++) {
		size_t held = is_mapped(&regions[i]) ? atomic_load(&regions[i].mapped_bytes) : 0;

		request.held_bytes += held;
		request.held_private_bytes += held && !regions[i].is_shared ? held : 0;
	}
	return memory_limits_admit(&request);
}

/* Extends the mapping that ends at `end`. The new part is locked only if the old one is. */
static bool extend(uintptr_t end, size_t bytes)
{
	size_t page = page_bytes();

	return !raw_failed(raw_syscall(SYS_mremap, end - page, page, page + bytes, 0));
}

/* Chooses slots_top, and tests that a mapping can grow there. Returns 0 if mmap fails, so that a
 * later call tries again. */
static uintptr_t choose_slots_top(void)
{
	size_t page = page_bytes();
	long usual = unlocked_map(0, page, -1, 0);

	if (raw_failed(usual))
		return 0;
	raw_syscall(SYS_munmap, usual, page);
	if ((uintptr_t)usual < LOWEST_USUAL_ADDRESS)
		return NO_SLOTS;

	uintptr_t distance = (uintptr_t)usual / 8;
	uintptr_t top = round_up(
		(uintptr_t)usual - (distance < MAX_DISTANCE_BYTES ? distance : MAX_DISTANCE_BYTES),
		OWN_MEMORY_STEP_BYTES);
	long probe = unlocked_map(top, page, -1, 0);
	if (raw_failed(probe))
		return 0;

	bool grows = (uintptr_t)probe == top && extend(top + page, page);
	raw_syscall(SYS_munmap, probe, grows ? 2 * page : page);
	return grows ? top : NO_SLOTS;
}

/* Returns the start of a new slot, or 0 when there is none. */
static uintptr_t take_slot(size_t bytes)
{
	uintptr_t top = atomic_load(&slots_top);

	if (top == 0) {
		atomic_compare_exchange_strong(&slots_top, &top, choose_slots_top());
		top = atomic_load(&slots_top);
	}
	if (top <= NO_SLOTS)
		return 0;

	/* The gap stops a stack that overflows, and keeps the kernel from merging two regions. */
	size_t needed = round_up(bytes, OWN_MEMORY_STEP_BYTES) + OWN_MEMORY_STEP_BYTES;
	size_t depth = atomic_fetch_add(&slots_bytes, needed) + needed;
	return depth < top / 8 ? top - depth : 0;
}

static bool try_claim(struct own_region *region)
{
	int expected = REGION_FREE;

	return atomic_load(&region->state) == REGION_FREE &&
	       atomic_compare_exchange_strong(&region->state, &expected, REGION_CLAIMED);
}

/* Claims a free entry of `regions`. Prefers one whose old slot has the right size, so that repeated
 * starts and stops don't use up addresses. */
static struct own_region *claim(size_t capacity_bytes)
{
	for (size_t i = 0; i < atomic_load(&regions_used); i++) {
		if (!try_claim(&regions[i]))
			continue;
		if (regions[i].slot_bytes == capacity_bytes)
			return &regions[i];
		atomic_store(&regions[i].state, REGION_FREE);
	}
	for (size_t i = 0; i < MAX_REGIONS; i++) {
		if (!try_claim(&regions[i]))
			continue;
		raise_to(&regions_used, i + 1);
		regions[i].slot = take_slot(capacity_bytes);
		regions[i].slot_bytes = capacity_bytes;
		return &regions[i];
	}
	return NULL;
}

static int map_at(struct own_region *region, const struct own_region_plan *plan, uintptr_t hint,
		  size_t bytes)
{
	int result = admit(region, bytes);

	if (result < 0)
		return result;

	long address = unlocked_map(hint, bytes, plan->is_shared ? plan->fd : -1, plan->file_off);
	if (raw_failed(address))
		return address == -ENOMEM ? memory_limits_explain_failure() : (int)address;
	/* Private memory avoids huge pages, which would make much of it resident that is never
	 * touched. */
	if (plan->is_shared)
		result = (int)raw_syscall(SYS_madvise, address, bytes, MADV_DONTFORK);
	else
		raw_syscall(SYS_madvise, address, bytes, MADV_NOHUGEPAGE);
	if (result == 0 && hint && (uintptr_t)address != hint)
		result = -EEXIST;
	if (result < 0) {
		raw_syscall(SYS_munmap, address, bytes);
		return result;
	}
	region->start = (uint8_t *)address;
	atomic_store(&region->mapped_bytes, bytes);
	atomic_store(&region->goal_bytes, bytes);
	return 0;
}

int own_region_new(const struct own_region_plan *plan, struct own_region **out)
{
	size_t page = page_bytes();
	size_t capacity_bytes = round_up(plan->capacity_bytes, page);
	struct own_region *region = claim(capacity_bytes);
	int result = -EEXIST;

	if (!region)
		return refuse(-ENOMEM);
	region->capacity_bytes = capacity_bytes;
	region->is_shared = plan->is_shared;
	region->is_per_thread = plan->is_per_thread;
	if (region->slot)
		result = map_at(region, plan, region->slot,
				plan->first_bytes ? round_up(plan->first_bytes, page) : page);
	if (result == -EEXIST) {
		if (plan->fallback_bytes)
			region->capacity_bytes = round_up(plan->fallback_bytes, page);
		result = map_at(region, plan, 0, region->capacity_bytes);
	}
	atomic_store(&region->state, result == 0 ? REGION_MAPPED : REGION_FREE);
	if (result < 0)
		return refuse(result);
	*out = region;
	return 0;
}

void own_region_free(struct own_region *region)
{
	if (!region)
		return;
	atomic_store(&region->state, REGION_CLAIMED);
	raw_syscall(SYS_munmap, region->start, atomic_load(&region->mapped_bytes));
	atomic_store(&region->state, REGION_FREE);
}

/*
 * Grows the mapping to `goal`, without knowing exactly where it ends now.
 *
 * Other threads may have grown it and not yet updated mapped_bytes, and after a fork they never
 * will. We can't wait for them. But the mapping ends at some step between `mapped` and
 * `other_goal`, the last goal that they announced, so we try each step. mremap succeeds only from
 * the true end, and only if the whole range is one mapping, which is then ours. We try the steps
 * upwards, the way that the end moves, so we can't miss it.
 */
static bool grow_to(struct own_region *region, size_t mapped, size_t other_goal, size_t goal)
{
	size_t page = page_bytes();
	uintptr_t last_page = (uintptr_t)region->start + mapped - page;

	for (size_t end = mapped; end <= other_goal && end < goal;
	     end = round_up(end + 1, OWN_MEMORY_STEP_BYTES)) {
		long result = raw_syscall(SYS_mremap, last_page, page + end - mapped,
					  page + goal - mapped, 0);

		if (!raw_failed(result) || result == -EFAULT) /* EFAULT: we are past its end */
			return !raw_failed(result);
	}
	return false;
}

int own_region_grow(struct own_region *region, size_t bytes)
{
	if (bytes > region->capacity_bytes)
		return -ENOSPC;
	for (int attempt = 0; attempt < GROW_ATTEMPTS; attempt++) {
		size_t other_goal = atomic_load(&region->goal_bytes);
		size_t mapped = atomic_load(&region->mapped_bytes);

		if (bytes <= mapped)
			return 0;

		size_t goal = round_up(bytes > other_goal ? bytes : other_goal + 1,
				       OWN_MEMORY_STEP_BYTES);
		if (goal > region->capacity_bytes)
			goal = region->capacity_bytes;
		int result = admit(region, goal - mapped);
		if (result < 0)
			return refuse(result);
		if (!atomic_compare_exchange_strong(&region->goal_bytes, &other_goal, goal))
			continue;
		if (grow_to(region, mapped, other_goal, goal)) {
			raise_to(&region->mapped_bytes, goal);
			return 0;
		}
		/* If no other thread has raised the goal meanwhile, the kernel has refused, and
		 * would again. That test fails at full capacity, where the goal can't rise: there
		 * another thread's growth looks like a refusal, so we retry. */
		if (other_goal < goal &&
		    atomic_compare_exchange_strong(&region->goal_bytes, &goal, other_goal))
			break;
	}
	return bytes <= atomic_load(&region->mapped_bytes) ? 0 : refuse(-ENOMEM);
}

void *own_memory_map(size_t size)
{
	struct own_region_plan plan = {.capacity_bytes = size, .first_bytes = size};
	struct own_region *region = NULL;

	own_region_new(&plan, &region);
	return region ? region->start : NULL;
}

void own_memory_unmap(void *start)
{
	for (size_t i = 0; start && i < atomic_load(&regions_used); i++) {
		if (is_mapped(&regions[i]) && regions[i].start == start) {
			own_region_free(&regions[i]);
			return;
		}
	}
}

void own_memory_list(void (*visit)(void *context, uintptr_t start, size_t size), void *context)
{
	for (size_t i = 0; i < atomic_load(&regions_used); i++)
		if (is_mapped(&regions[i]))
			visit(context, (uintptr_t)regions[i].start,
			      atomic_load(&regions[i].mapped_bytes));
}

void own_memory_after_fork(void)
{
	for (size_t i = 0; i < atomic_load(&regions_used); i++)
		if (is_mapped(&regions[i]) && regions[i].is_shared)
			atomic_store(&regions[i].state, REGION_FREE);
}
