#include "exporter/output/formats/part.h"

bool part_omits_label(const struct profile_part *part, uint32_t key)
{
	for (size_t i = 0; i < part->omitted_label_count; i++)
		if (part->omitted_labels[i].key == key)
			return true;
	return false;
}

struct part_period part_period(const struct profile *profile, const struct profile_part *part)
{
	struct sampling sampling = profile_sampling(profile, part->samples, part->sample_count);

	if (part->types && profile_type_table[part->default_measure->type].weighs_bytes)
		return (struct part_period){"space", "bytes", sampling.heap_interval_bytes};
	return (struct part_period){part->default_measure->name, "nanoseconds", sampling.period_ns};
}

void part_tables_fini(struct part_tables *tables)
{
	interner_fini(&tables->locations);
	interner_fini(&tables->functions);
	interner_fini(&tables->mappings);
}

uint32_t part_table_number(struct interner *table, uint32_t id)
{
	return interner_add(table, &id, sizeof id) + 1;
}

uint32_t part_table_id(const struct interner *table, uint32_t number)
{
	return *(const uint32_t *)interner_key(table, number - 1, NULL);
}

static void add_mappings(struct part_tables *tables, const struct profile *profile, bool programs)
{
	for (uint32_t number = 1; number <= tables->locations.count; number++) {
		uint32_t id = profile_location(profile, part_table_id(&tables->locations, number))
				      ->mapping;

		if (id != PROFILE_NO_MAPPING &&
		    (profile_mapping(profile, id)->is_executable != 0) == programs)
			part_table_number(&tables->mappings, id);
	}
}

void part_tables_add_mappings(struct part_tables *tables, const struct profile *profile)
{
	add_mappings(tables, profile, true);
	add_mappings(tables, profile, false);
}
