#include "exporter/model/live_heap.h"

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
	map_fini(&heap->sums);
	map_fini(&heap->inherited);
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
		profile_values_add(map_at(&heap->sums, &key, sizeof key), values);
		return;
	}

	/* Forked processes hold the same blocks, so only the most that any of them holds counts. */
	struct profile_values *of_process = map_at(&heap->inherited, &key, sizeof key);
	profile_values_add(of_process, values);
	key.holder_id = 0;
	raise_to(map_at(&heap->sums, &key, sizeof key), *of_process);
}

void live_heap_end_window(struct live_heap *heap)
{
	map_fini(&heap->inherited);
}

void live_heap_forget(struct live_heap *heap, enum heap_holder holder, uint32_t lineage)
{
	for (uint32_t id = 0; id < heap->sums.keys.count; id++)
		if (key_at(heap, id)->holder == holder && key_at(heap, id)->holder_id == lineage)
			heap->sums.items[id] = (struct profile_values){0};
}

static void merge_part(const struct live_heap *heap, struct profile *profile, bool is_inherited)
{
	for (uint32_t id = 0; id < heap->sums.keys.count; id++) {
		const struct sample_key *key = key_at(heap, id);
		struct profile_values values = heap->sums.items[id];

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
