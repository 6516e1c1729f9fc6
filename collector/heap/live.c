#include "collector/heap/live.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/heap/shared.h"

#define FIRST_CAPACITY 4096U
/* Without the lock, a concurrent change can send a search round in circles. It gives up after this
 * many steps. */
#define MAX_UNLOCKED_STEPS 64
#define UNSURE UINT32_MAX
#define LEAST_THINNING_BYTES 64U

/* A block's state is 0 or its owner, with any of these. */
enum block_flag {
	BLOCK_MOVING = 1 << 4,
	BLOCK_ABANDONED = 1 << 5, /* freed where the lock could not be taken */
};

/* The primary data. The hash chains, the sites' totals and the filter can all be rebuilt from the
 * blocks. */
struct block {
	_Atomic uintptr_t negated_address; /* negated, so that valgrind still reports a leak */
	uint64_t bytes;
	uint32_t objects;
	uint32_t site;
	_Atomic uint32_t next;
	_Atomic uint32_t state; /* stored last */
};

_Atomic uint8_t ringprof_private_heap_filter[1 << HEAP_FILTER_BITS];

static struct {
	struct block *blocks; /* the first is unused, so that 0 can end a chain */
	_Atomic uint32_t *buckets;
	_Atomic uint32_t bucket_mask;
	_Atomic uint32_t changes; /* odd while a chain changes */
	_Atomic uint32_t end;     /* one past the last block that was ever used */
	uint32_t count;
	uint32_t free_list;
	_Atomic bool has_abandoned;
	_Atomic int lock;
	/* Both regions grow in place, so a reader without the lock never follows a stale
	 * pointer. */
	struct own_region *block_region, *bucket_region;
	uint32_t capacity; /* a power of two: this many blocks and buckets are mapped */
} live;

/* Relaxed: the lock orders the writers, and readers use `changes` as a seqlock to validate what
 * they saw. */
#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

void live_lock(void)
{
	lock_take(&live.lock);
}

void live_unlock(void)
{
	lock_release(&live.lock);
}

static int make_region(struct own_region **region, size_t item_bytes)
{
	struct own_region_plan plan = {.capacity_bytes = LIVE_MAX_BLOCKS * item_bytes,
				       .first_bytes = FIRST_CAPACITY * item_bytes};

	return *region ? 0 : own_region_new(&plan, region);
}

int live_prepare(uint32_t site_capacity_bytes)
{
	if (live.blocks)
		return 0;

	int result = make_region(&live.block_region, sizeof *live.blocks);
	if (result == 0)
		result = make_region(&live.bucket_region, sizeof *live.buckets);
	if (result == 0)
		result = sites_init(site_capacity_bytes);
	if (result < 0)
		return result;
	live.capacity = FIRST_CAPACITY;
	live.buckets = (_Atomic uint32_t *)live.bucket_region->start;
	SET(live.bucket_mask, FIRST_CAPACITY - 1);
	SET(live.end, 1);
	live.blocks = (struct block *)live.block_region->start;
	return 0;
}

void live_mirror_to(struct segment_writer *writer)
{
	live_lock();
	sites_mirror_to(writer);
	live_unlock();
}

static const void *address_of(const struct block *block)
{
	return (const void *)-GET(block->negated_address);
}

static _Atomic uint32_t *bucket_of(const void *address)
{
	return &live.buckets[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 40 &
			     GET(live.bucket_mask)];
}

static void begin_change(void)
{
	SET(live.changes, GET(live.changes) + 1);
	/* Make the odd count visible before the change. Partner: the fence in
	 * is_surely_absent(). */
	atomic_thread_fence(memory_order_release);
}

static void end_change(void)
{
	atomic_store_explicit(&live.changes, GET(live.changes) + 1, memory_order_release);
}

static uint32_t find(const void *address, enum live_owner owner, uint32_t max_steps)
{
	for (uint32_t at = GET(*bucket_of(address)); at; at = GET(live.blocks[at].next)) {
		if (address_of(&live.blocks[at]) == address && GET(live.blocks[at].state) == owner)
			return at;
		if (max_steps-- == 0)
			return UNSURE;
	}
	return 0;
}

static bool is_surely_absent(const void *address, enum live_owner owner)
{
	uint32_t changes = atomic_load_explicit(&live.changes, memory_order_acquire);

	/* Until the first change there may be no table. */
	if (changes == 0)
		return true;
	if (changes % 2 || find(address, owner, MAX_UNLOCKED_STEPS))
		return false;
	atomic_thread_fence(memory_order_acquire);
	return GET(live.changes) == changes;
}

/* A count that has reached its limit stays there. */
static void count_in_filter(const void *address, int change)
{
	_Atomic uint8_t *count = heap_filter_of(address);

	if (GET(*count) != UINT8_MAX)
		SET(*count, (uint8_t)(GET(*count) + change));
}

static void link_block(uint32_t at)
{
	_Atomic uint32_t *bucket = bucket_of(address_of(&live.blocks[at]));

	SET(live.blocks[at].next, GET(*bucket));
	SET(*bucket, at);
}

static void add_to_free_list(uint32_t at)
{
	SET(live.blocks[at].next, live.free_list);
	live.free_list = at;
}

static void relink(void)
{
	live.count = 0;
	live.free_list = 0;
	for (uint32_t i = 0; i <= GET(live.bucket_mask); i++)
		SET(live.buckets[i], 0);
	for (uint32_t at = 1; at < GET(live.end); at++) {
		if (GET(live.blocks[at].state)) {
			link_block(at);
			live.count++;
		} else {
			add_to_free_list(at);
		}
	}
}

static struct estimate estimate_of(const struct block *block)
{
	return (struct estimate){block->objects, block->bytes};
}

static void remove_block(uint32_t at)
{
	struct block *block = &live.blocks[at];
	_Atomic uint32_t *link = bucket_of(address_of(block));

	while (GET(*link) != at)
		link = &live.blocks[GET(*link)].next;
	SET(block->state, 0);
	begin_change();
	SET(*link, GET(block->next));
	add_to_free_list(at);
	end_change();
	live.count--;
	count_in_filter(address_of(block), -1);
	sites_debit(block->site, estimate_of(block));
}

static void add_block(const struct live_sample *sample, uint32_t site)
{
	uint32_t at = live.free_list ? live.free_list : GET(live.end);
	struct block *block = &live.blocks[at];

	begin_change();
	if (live.free_list)
		live.free_list = GET(block->next);
	else
		SET(live.end, at + 1);
	SET(block->negated_address, -(uintptr_t)sample->block);
	block->bytes = sample->estimate.bytes;
	block->objects = (uint32_t)sample->estimate.objects;
	block->site = site;
	/* Release: a child that is forked now must not see the state without the block and its
	 * site. */
	atomic_store_explicit(&block->state, sample->owner, memory_order_release);
	link_block(at);
	if (++live.count > GET(live.bucket_mask) + 1) {
		SET(live.bucket_mask, 2 * GET(live.bucket_mask) + 1);
		relink();
	}
	end_change();
	count_in_filter(sample->block, 1);
	sites_credit(site, sample->estimate);
}

/* `pressure` is how many times the free space has halved. Each halving makes samples four times as
 * heavy, so the half that is left represents twice as much memory as the half just filled. The
 * probability depends only on the past, which keeps the estimate unbiased. */
static bool survives_thinning(struct live_sample *sample, unsigned pressure)
{
	uint64_t threshold =
		sample->interval > LEAST_THINNING_BYTES ? sample->interval : LEAST_THINNING_BYTES;

	return pressure == 0 || estimate_thin(sample->random, &sample->estimate,
					      threshold << (pressure < 16 ? 2 * pressure : 32));
}

/* Grows the table when it is half full, so that thinning has room to work in if growth is
 * refused. */
static void grow_ahead(void)
{
	size_t doubled = 2 * (size_t)live.capacity;

	if (live.count >= live.capacity / 2 && live.capacity < LIVE_MAX_BLOCKS &&
	    own_region_grow(live.bucket_region, doubled * sizeof *live.buckets) == 0 &&
	    own_region_grow(live.block_region, doubled * sizeof *live.blocks) == 0)
		live.capacity = (uint32_t)doubled;
}

void live_add(struct live_sample *sample)
{
	/* If the address is in the table already, that block was freed by a call that we don't
	 * see. */
	uint32_t stale = find(sample->block, sample->owner, LIVE_MAX_BLOCKS);

	if (stale)
		remove_block(stale);
	grow_ahead();
	if (live.count == live.capacity - 1)
		return;

	uint64_t checksum = live_site_checksum(sample->site);
	uint32_t site = sites_find(sample->site, checksum);
	unsigned for_site = site == SITE_STACKLESS ? sites_pressure(sample->site) : 0;
	unsigned for_block =
		31U - (unsigned)__builtin_clz(live.capacity / (live.capacity - live.count));

	if (!survives_thinning(sample, for_site > for_block ? for_site : for_block))
		return;
	if (site == SITE_STACKLESS)
		site = sites_add(sample->site, checksum, sample->time_ns);
	add_block(sample, site);
}

/* Marks a freed block for repair() to remove. This is for a forked child whose fork handler has not
 * run yet, or never will: it can't take the lock, since the holder may not exist there. */
static void abandon(uint32_t at)
{
	if (at == 0 || at == UNSURE)
		return;
	atomic_fetch_or(&live.blocks[at].state, BLOCK_ABANDONED);
	SET(live.has_abandoned, true);
}

static uint32_t take_out(const void *block, enum live_owner owner, bool is_moving)
{
	if (!block || is_surely_absent(block, owner))
		return 0;
	if (!process_is_ours()) {
		abandon(find(block, owner, MAX_UNLOCKED_STEPS));
		return 0;
	}

	uint64_t mask = kernel_block_signals();
	live_lock();
	uint32_t at = find(block, owner, LIVE_MAX_BLOCKS);
	if (at && is_moving)
		SET(live.blocks[at].state, owner | BLOCK_MOVING);
	else if (at)
		remove_block(at);
	live_unlock();
	kernel_change_mask(SIG_SETMASK, mask);
	return at;
}

void live_remove(const void *block, enum live_owner owner)
{
	take_out(block, owner, false);
}

uint64_t live_move_begin(const void *block, enum live_owner owner)
{
	return take_out(block, owner, true);
}

void live_move_end(uint64_t ticket, bool is_gone)
{
	if (ticket == 0 || ticket >= GET(live.end) || !process_is_ours())
		return;

	uint64_t mask = kernel_block_signals();
	live_lock();
	uint32_t state = GET(live.blocks[ticket].state);
	if (state & BLOCK_MOVING && is_gone)
		remove_block((uint32_t)ticket);
	else
		SET(live.blocks[ticket].state, state & ~(uint32_t)BLOCK_MOVING);
	live_unlock();
	kernel_change_mask(SIG_SETMASK, mask);
}

static void repair(void)
{
	sites_clear_totals();
	for (size_t i = 0; i < 1 << HEAP_FILTER_BITS; i++)
		SET(ringprof_private_heap_filter[i], 0);
	for (uint32_t at = 1; at < GET(live.end); at++) {
		struct block *block = &live.blocks[at];

		if (GET(block->state) & BLOCK_ABANDONED)
			SET(block->state, 0);
		if (GET(block->state) == 0)
			continue;
		count_in_filter(address_of(block), 1);
		sites_credit(block->site, estimate_of(block));
	}
	sites_relink();
	relink();
	SET(live.changes, 2);
	SET(live.has_abandoned, false);
}

void live_after_fork(void)
{
	bool was_locked = atomic_exchange(&live.lock, 0);

	sites_mirror_to(NULL);
	if (live.blocks && (was_locked || GET(live.has_abandoned)))
		repair();
}
