#include "collector/tags/process_tags.h"
#include "shm/hot_path.h"

#include <stdatomic.h>

#define SET_COUNT 4
#define COPY_ATTEMPTS 8

/* Each change goes into the next set, so a copy is good unless changes came all the way round. */
static struct tag_set sets[SET_COUNT];
HOT_DATA static _Atomic uint64_t changes;

int process_tags_apply(const struct tag_change *change)
{
	uint64_t done = atomic_load_explicit(&changes, memory_order_relaxed);

	/* The last count before these bytes. Partner: the fence in process_tags_copy(). */
	atomic_thread_fence(memory_order_release);
	int result = tag_set_apply(&sets[(done + 1) % SET_COUNT], &sets[done % SET_COUNT], change);
	if (result == 0)
		atomic_store_explicit(&changes, done + 1, memory_order_release);
	return result;
}

HOT_CODE bool process_tags_exist(void)
{
	return atomic_load_explicit(&changes, memory_order_relaxed) != 0;
}

uint64_t process_tags_changes(void)
{
	return atomic_load_explicit(&changes, memory_order_relaxed);
}

int process_tags_copy(uint8_t *out)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		uint64_t done = atomic_load_explicit(&changes, memory_order_acquire);
		const struct tag_set *set = &sets[done % SET_COUNT];
		size_t size = *(const volatile uint64_t *)&set->size;

		memcpy(out, set->bytes, size);
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load_explicit(&changes, memory_order_relaxed) - done < SET_COUNT - 1)
			return (int)size;
	}
	return -EAGAIN;
}
