#include "collector/heap/sites.h"

#define BUCKET_COUNT 16384
#define SIZE_CLASSES (RECORD_MAX_BYTES / LIVE_SLOT_UNIT_BYTES + 1)
#define RESERVE_STEP_BYTES 16384U

/* Our private table, with the same layout as the ring's. Slots are chained by `host_link`: used
 * ones in a hash bucket, and empty ones in a free list for their size. */
static struct live_table *own;
static struct own_region *own_region;
static uint32_t own_capacity_bytes;
static uint32_t buckets[BUCKET_COUNT];
static uint32_t empty_slots[SIZE_CLASSES];

static struct {
	const struct segment_writer *writer;
	struct live_table *table; /* NULL when there is none */
	uint32_t capacity_bytes;
	uint32_t reserved_bytes;
	uint32_t used_bytes; /* slots beyond this are not mirrored, and count as stackless */
	struct estimate stackless;
} mirror;

static struct live_slot *slot_in(struct live_table *table, uint32_t offset)
{
	return (struct live_slot *)((uint8_t *)table + offset);
}

static uint32_t used_bytes(void)
{
	return (uint32_t)atomic_load_explicit(&own->used_bytes, memory_order_relaxed);
}

static struct live_totals *totals_of(uint32_t offset)
{
	return offset == SITE_STACKLESS ? &own->stackless : &slot_in(own, offset)->totals;
}

static struct estimate read_totals(uint32_t offset)
{
	return (struct estimate){totals_of(offset)->objects, totals_of(offset)->bytes};
}

/* Release: a reader that sees the totals also sees the site. Partner: reader_copy(). Dying between
 * the two stores leaves the object count one sample ahead of the bytes. */
static void store_totals(struct live_totals *totals, struct estimate values)
{
	atomic_store_explicit(&totals->objects, values.objects, memory_order_release);
	atomic_store_explicit(&totals->bytes, values.bytes, memory_order_release);
}

int sites_init(uint32_t capacity_bytes)
{
	own_region_free(own_region);
	own_region = NULL;

	int result = own_region_new(&(struct own_region_plan){.capacity_bytes = capacity_bytes},
				    &own_region);

	if (result < 0)
		return result;
	own = (struct live_table *)own_region->start;
	own_capacity_bytes = capacity_bytes;
	atomic_init(&own->used_bytes, sizeof *own);
	return 0;
}

uint32_t sites_find(const struct live_site *site, uint64_t checksum)
{
	uint32_t offset = buckets[checksum % BUCKET_COUNT];

	for (; offset; offset = slot_in(own, offset)->host_link) {
		const struct live_slot *slot = slot_in(own, offset);

		if (slot->checksum == checksum && memcmp(&slot->site, site, sizeof *site) == 0 &&
		    memcmp(slot + 1, site + 1, live_site_bytes(site) - sizeof *site) == 0)
			break;
	}
	return offset;
}

static uint32_t class_of(const struct live_site *site)
{
	size_t size = offsetof(struct live_slot, site) + live_site_bytes(site);

	return (uint32_t)((size + LIVE_SLOT_UNIT_BYTES - 1) / LIVE_SLOT_UNIT_BYTES);
}

static uint32_t capacity(void)
{
	return mirror.table ? mirror.capacity_bytes : own_capacity_bytes;
}

/* Returns the free list to take a slot from, or NULL to make a new slot. Slots that are larger than
 * needed are reused only once the table is half full. */
static uint32_t *empty_slot_for(const struct live_site *site)
{
	uint32_t last = used_bytes() < capacity() / 2 ? class_of(site) : SIZE_CLASSES - 1;

	for (uint32_t size_class = class_of(site); size_class <= last; size_class++)
		if (empty_slots[size_class])
			return &empty_slots[size_class];
	return NULL;
}

unsigned sites_pressure(const struct live_site *site)
{
	uint64_t end = used_bytes() + (uint64_t)class_of(site) * LIVE_SLOT_UNIT_BYTES;

	/* With no room at all, thinning would save no space. */
	if (empty_slot_for(site) || end > capacity())
		return 0;
	return 31U - (unsigned)__builtin_clz(capacity() / (capacity() - used_bytes()));
}

/* Reserves space in the ring up to `end`. After one failure (a full file system, or a limit that is
 * near) the mirror never grows again: any space that comes free is left to the host. */
static bool mirror_has_room(uint32_t end)
{
	while (mirror.reserved_bytes < end && end <= mirror.capacity_bytes) {
		uint32_t goal =
			(mirror.reserved_bytes / RESERVE_STEP_BYTES + 1) * RESERVE_STEP_BYTES;

		if (goal > mirror.capacity_bytes)
			goal = mirror.capacity_bytes;
		if (writer_reserve(mirror.writer, (uint8_t *)mirror.table + mirror.reserved_bytes,
				   goal - mirror.reserved_bytes) == 0)
			mirror.reserved_bytes = goal;
		else
			mirror.capacity_bytes = mirror.reserved_bytes;
	}
	return end <= mirror.capacity_bytes;
}

/* Copies a slot, without its totals, to the same offset in the mirror. That is either an empty slot
 * or the mirror's end, where the caller has made room. */
static void mirror_slot(uint32_t offset)
{
	const struct live_slot *slot = slot_in(own, offset);
	struct live_slot *mirrored = slot_in(mirror.table, offset);
	size_t rest_bytes = slot->size_bytes - offsetof(struct live_slot, time_ns);

	store_totals(&mirrored->totals, (struct estimate){0});
	/* Clear the totals before storing the new checksum, so that no reader pairs it with the old
	 * totals. */
	atomic_thread_fence(memory_order_release);
	mirrored->checksum = slot->checksum;
	/* A reused slot keeps its size, so readers can step over it even if we die in the middle of
	 * this copy. */
	memcpy(&mirrored->time_ns, &slot->time_ns, rest_bytes);
	if (offset < mirror.used_bytes)
		return;
	mirror.used_bytes = offset + slot->size_bytes;
	/* Release: a reader must see the slot's size before it walks that far. Partner:
	 * reader_copy(). */
	atomic_store_explicit(&mirror.table->used_bytes, mirror.used_bytes, memory_order_release);
}

static uint32_t take_slot(const struct live_site *site)
{
	uint32_t *empty = empty_slot_for(site);
	uint32_t offset = empty ? *empty : used_bytes();
	uint32_t size = class_of(site) * LIVE_SLOT_UNIT_BYTES;

	if (empty) {
		*empty = slot_in(own, offset)->host_link;
		return offset;
	}
	if (offset + size > capacity() || own_region_grow(own_region, offset + size) < 0 ||
	    (mirror.table && !mirror_has_room(offset + size)))
		return SITE_STACKLESS;
	slot_in(own, offset)->size_bytes = size;
	/* Release: a child that is forked now walks the slots by their sizes, so it must see this
	 * one's. */
	atomic_store_explicit(&own->used_bytes, offset + size, memory_order_release);
	return offset;
}

static void link_slot(uint32_t *list, uint32_t offset)
{
	slot_in(own, offset)->host_link = *list;
	*list = offset;
}

uint32_t sites_add(const struct live_site *site, uint64_t checksum, uint64_t time_ns)
{
	uint32_t offset = take_slot(site);
	struct live_slot *slot = slot_in(own, offset);

	if (offset == SITE_STACKLESS)
		return offset;
	slot->checksum = checksum;
	slot->time_ns = time_ns;
	memcpy((uint8_t *)slot + offsetof(struct live_slot, site), site, live_site_bytes(site));
	link_slot(&buckets[checksum % BUCKET_COUNT], offset);
	if (mirror.table && offset <= mirror.used_bytes &&
	    offset + slot->size_bytes <= mirror.reserved_bytes)
		mirror_slot(offset);
	return offset;
}

/* `change` may be negative, modulo 2^64. */
static void mirror_totals(uint32_t offset, struct estimate change)
{
	if (offset != SITE_STACKLESS && offset < mirror.used_bytes) {
		store_totals(&slot_in(mirror.table, offset)->totals, read_totals(offset));
		return;
	}
	mirror.stackless.objects += change.objects;
	mirror.stackless.bytes += change.bytes;
	store_totals(&mirror.table->stackless, mirror.stackless);
}

void sites_credit(uint32_t offset, struct estimate estimate)
{
	struct estimate totals = read_totals(offset);

	store_totals(totals_of(offset), (struct estimate){totals.objects + estimate.objects,
							  totals.bytes + estimate.bytes});
	if (mirror.table)
		mirror_totals(offset, estimate);
}

void sites_debit(uint32_t offset, struct estimate estimate)
{
	sites_credit(offset, (struct estimate){-estimate.objects, -estimate.bytes});
	if (offset == SITE_STACKLESS || read_totals(offset).objects)
		return;

	const struct live_slot *slot = slot_in(own, offset);
	uint32_t *link = &buckets[slot->checksum % BUCKET_COUNT];

	while (*link != offset)
		link = &slot_in(own, *link)->host_link;
	*link = slot->host_link;
	link_slot(&empty_slots[slot->size_bytes / LIVE_SLOT_UNIT_BYTES], offset);
}

static uint32_t slot_after(uint32_t offset)
{
	return offset + slot_in(own, offset)->size_bytes;
}

void sites_clear_totals(void)
{
	store_totals(&own->stackless, (struct estimate){0});
	for (uint32_t offset = sizeof *own; offset < used_bytes(); offset = slot_after(offset))
		store_totals(totals_of(offset), (struct estimate){0});
}

void sites_relink(void)
{
	memset(buckets, 0, sizeof buckets);
	memset(empty_slots, 0, sizeof empty_slots);
	for (uint32_t offset = sizeof *own; offset < used_bytes(); offset = slot_after(offset)) {
		const struct live_slot *slot = slot_in(own, offset);

		link_slot(read_totals(offset).objects
				  ? &buckets[slot->checksum % BUCKET_COUNT]
				  : &empty_slots[slot->size_bytes / LIVE_SLOT_UNIT_BYTES],
			  offset);
	}
}

void sites_mirror_to(struct segment_writer *writer)
{
	memset(&mirror, 0, sizeof mirror);
	if (!writer)
		return;
	mirror.writer = writer;
	mirror.table = writer->live;
	mirror.capacity_bytes =
		writer->live_bytes < own_capacity_bytes ? writer->live_bytes : own_capacity_bytes;
	mirror.reserved_bytes = mirror.used_bytes = sizeof *own;
	mirror_totals(SITE_STACKLESS, read_totals(SITE_STACKLESS));
	for (uint32_t offset = sizeof *own; offset < used_bytes(); offset = slot_after(offset)) {
		if (offset == mirror.used_bytes && mirror_has_room(slot_after(offset)))
			mirror_slot(offset);
		mirror_totals(offset, read_totals(offset));
	}
}
