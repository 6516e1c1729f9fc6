#include "exporter/model/live_heap.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

static void sums_fini(struct heap_sums *sums)
{
	interner_fini(&sums->keys);
	free(sums->values);
	*sums = (struct heap_sums){0};
}

static struct profile_values *sum_at(struct heap_sums *sums, struct sample_key key)
{
	uint32_t id = interner_add(&sums->keys, &key, sizeof key);

	sums->values =
		memory_reserve(sums->values, &sums->capacity, (size_t)id + 1, sizeof *sums->values);
	return &sums->values[id];
}

static const struct sample_key *key_at(const struct live_heap *heap, uint32_t id)
{
	return interner_key(&heap->sums.keys, id, NULL);
}

static void raise_to(struct profile_values *values, struct profile_values least)
{
	if (values->weight < least.weight)
		*values = least;
}

void live_heap_fini(struct live_heap *heap)
{
	sums_fini(&heap->sums);
	sums_fini(&heap->inherited);
}

void live_heap_add(struct live_heap *heap, struct profile *profile, struct sample_key key,
		   struct profile_values values)
{
	profile->types |= TYPE_BIT(key.type);
	if (!key.is_inherited) {
		/* The sample takes its place in the profile's order now, and gets its values later.
		 */
		profile_add_sample(profile, key.type, key.stack, key.label_set,
				   (struct profile_values){0});
		profile_values_add(sum_at(&heap->sums, key), values);
		return;
	}

	/* Forked processes hold the same blocks, so only the most that any of them holds counts. */
	struct profile_values *of_process = sum_at(&heap->inherited, key);
	profile_values_add(of_process, values);
	key.holder_id = 0;
	raise_to(sum_at(&heap->sums, key), *of_process);
}

void live_heap_end_window(struct live_heap *heap)
{
	sums_fini(&heap->inherited);
}

void live_heap_forget(struct live_heap *heap, enum heap_holder holder, uint32_t lineage)
{
	for (uint32_t id = 0; id < heap->sums.keys.count; id++)
		if (key_at(heap, id)->holder == holder && key_at(heap, id)->holder_id == lineage)
			heap->sums.values[id] = (struct profile_values){0};
}

static void merge_part(const struct live_heap *heap, struct profile *profile, bool is_inherited)
{
	for (uint32_t id = 0; id < heap->sums.keys.count; id++) {
		const struct sample_key *key = key_at(heap, id);
		struct profile_values values = heap->sums.values[id];

		if (key->is_inherited != is_inherited || !(values.count || values.weight))
			continue;

		uint32_t sample =
			profile_add_sample(profile, key->type, key->stack, key->label_set,
					   is_inherited ? (struct profile_values){0} : values);
		if (is_inherited)
			raise_to(&profile->values[sample], values);
	}
}

void live_heap_merge(const struct live_heap *heap, struct profile *profile)
{
	if (heap->sums.keys.count == 0)
		return;
	for (uint32_t id = 0; id < profile->samples.count; id++)
		if (profile_type_table[profile_sample(profile, id)->type].is_gauge)
			profile->values[id] = (struct profile_values){0};
	merge_part(heap, profile, false);
	/* The parent's reading holds the inherited blocks too, unless it has freed them since. So a
	 * child's share only raises a sample, and is never added to it. */
	merge_part(heap, profile, true);
}

unsigned live_heap_types(const struct live_heap *heap)
{
	unsigned types = 0;

	for (uint32_t id = 0; id < heap->sums.keys.count; id++)
		types |= TYPE_BIT(key_at(heap, id)->type);
	return types;
}
