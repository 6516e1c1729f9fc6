#include "collector/tags/assigned_tags.h"
#include "collector/tags/shared_tags.h"
#include "shm/base/hot_path.h"
#include "shm/base/own_memory.h"

#define MAX_THREADS 16384

/* Each thread with such tags owns a slot. A slot is emptied before it is reused, and its memory is
 * never unmapped. */
static _Atomic uint32_t owners[MAX_THREADS];
static struct own_region *region;
static struct shared_tags *slots;
HOT_DATA static _Atomic uint32_t slot_count;

/* Returns the thread's slot, or -1 if it has none. A tid of 0 finds a free slot. */
static int slot_of(uint32_t tid)
{
	/* Acquire: `slots` is set, and mapped as far as this count. Partner: take_slot(). */
	uint32_t count = atomic_load_explicit(&slot_count, memory_order_acquire);

	for (uint32_t i = 0; i < count; i++)
		if (atomic_load_explicit(&owners[i], memory_order_acquire) == tid)
			return (int)i;
	return -1;
}

static bool has_mapped_slots(size_t count)
{
	struct own_region_plan plan = {.capacity_bytes = MAX_THREADS * sizeof *slots};

	if (!region && own_region_new(&plan, &region) == 0)
		slots = (struct shared_tags *)region->start;
	return region && own_region_grow(region, count * sizeof *slots) == 0;
}

static int take_slot(uint32_t tid)
{
	int slot = slot_of(0);

	if (slot < 0) {
		if (slot_count == MAX_THREADS)
			return last_error_set_fixed(-ENOSPC,
						    "16384 threads have such tags already");
		if (!has_mapped_slots(slot_count + 1))
			return last_error_set_fixed(-ENOMEM,
						    "there is no memory for that thread's tags");
		slot = (int)atomic_fetch_add_explicit(&slot_count, 1, memory_order_release);
	}
	atomic_store_explicit(&owners[slot], tid, memory_order_release);
	return slot;
}

static void free_slot(int slot)
{
	shared_tags_draft(&slots[slot])->size = 0;
	shared_tags_commit(&slots[slot]);
	atomic_store_explicit(&owners[slot], 0, memory_order_release);
}

static void append(struct tag_set *set, const uint8_t *bytes, size_t size)
{
	memcpy(set->bytes + set->size, bytes, size);
	set->size += size;
}

/* Copies `from`, leaving out the one tag in `entry`. With `drops_key`, also leaves out every other
 * value of that key. */
static void copy_without(struct tag_set *to, const struct tag_set *from,
			 const struct tag_set *entry, bool drops_key)
{
	struct tag_view unwanted = {0};
	struct tag_view tag;

	tag_next(entry->bytes, entry->size, &(size_t){0}, &unwanted);
	to->size = 0;
	for (size_t start = 0, end = 0; tag_next(from->bytes, from->size, &end, &tag);
	     start = end) {
		bool has_key = tag.header.key_bytes == unwanted.header.key_bytes &&
			       tag_equal(tag.key, unwanted.key, tag.header.key_bytes);
		bool has_value = tag.header.value_bytes == unwanted.header.value_bytes &&
				 tag_equal(tag.value, unwanted.value, tag.header.value_bytes);

		if (!has_key || !(has_value || drops_key))
			append(to, from->bytes + start, end - start);
	}
}

int assigned_tags_change(uint32_t tid, const struct tag_change *tag, bool adds)
{
	static const struct tag_set empty;
	struct tag_set entry;
	int slot = slot_of(tid);

	if (slot < 0 && !adds)
		return 0;
	if (slot < 0)
		slot = take_slot(tid);
	if (slot < 0)
		return slot;

	const struct tag_set *current = shared_tags_current(&slots[slot]);
	struct tag_set *draft = shared_tags_draft(&slots[slot]);
	entry.size = 0;
	tag_set_apply(&entry, &empty, tag); /* one tag always fits */
	copy_without(draft, current, &entry, false);
	/* A caller that adds values and never removes them fills the set with hidden ones. Drop
	 * those to make room. */
	if (adds && draft->size + entry.size > sizeof draft->bytes)
		copy_without(draft, current, &entry, true);
	if (adds && draft->size + entry.size > sizeof draft->bytes)
		return last_error_set_fixed(-ENOSPC, "a set of tags holds 2048 bytes at most");
	if (adds)
		append(draft, entry.bytes, entry.size);
	shared_tags_commit(&slots[slot]);
	return 0;
}

int assigned_tags_replace(uint32_t tid, const struct tag_change *tag)
{
	int slot = slot_of(tid);

	if (slot < 0 && !tag->value)
		return 0;
	if (slot < 0)
		slot = take_slot(tid);
	if (slot < 0)
		return slot;

	int result = tag_set_apply(shared_tags_draft(&slots[slot]),
				   shared_tags_current(&slots[slot]), tag);
	if (result == 0)
		shared_tags_commit(&slots[slot]);
	return result;
}

void assigned_tags_clear(uint32_t tid)
{
	int slot = slot_of(tid);

	if (slot >= 0)
		free_slot(slot);
}

void assigned_tags_after_fork(uint32_t old_tid, uint32_t new_tid)
{
	for (uint32_t i = 0; i < slot_count; i++)
		if (old_tid && owners[i] == old_tid)
			owners[i] = new_tid;
		else if (owners[i])
			free_slot((int)i);
}

HOT_CODE bool assigned_tags_exist(void)
{
	return atomic_load_explicit(&slot_count, memory_order_relaxed) != 0;
}

uint64_t assigned_tags_changes(uint32_t tid)
{
	int slot = slot_of(tid);

	return slot < 0 ? 0 : atomic_load_explicit(&slots[slot].changes, memory_order_relaxed);
}

int assigned_tags_copy(uint32_t tid, uint8_t *out)
{
	int slot = tid ? slot_of(tid) : -1;

	if (slot < 0)
		return 0;

	int size = shared_tags_copy(&slots[slot], out);
	/* The thread may have ended meanwhile, if it is not the caller. */
	return atomic_load_explicit(&owners[slot], memory_order_relaxed) == tid ? size : -EAGAIN;
}

int assigned_tags_copy_name(uint32_t tid, uint8_t *out)
{
	int size = assigned_tags_copy(tid, out);
	struct tag_view tag;

	if (size < 0)
		return size;
	for (size_t start = 0, end = 0; tag_next(out, (size_t)size, &end, &tag); start = end)
		if (tag.header.kind == TAG_THREAD_NAME) {
			memmove(out, out + start, end - start);
			return (int)(end - start);
		}
	return 0;
}
