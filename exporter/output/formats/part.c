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

#define obstack_chunk_alloc allocate_chunk
#define obstack_chunk_free free

static void *allocate_chunk(size_t size)
{
	return memory_resize(NULL, size, 1);
}

void part_tables_init(struct part_tables *tables, const struct profile *profile)
{
	*tables = (struct part_tables){.profile = profile};
	obstack_init(&tables->arena);
	part_text(tables, "");
}

void part_tables_fini(struct part_tables *tables)
{
	interner_fini(&tables->locations);
	interner_fini(&tables->functions);
	interner_fini(&tables->mappings);
	interner_fini(&tables->strings);
	obstack_free(&tables->arena, NULL);
}

int32_t part_text(struct part_tables *tables, const char *text)
{
	return (int32_t)interner_add_text(&tables->strings, text);
}

int32_t part_string(struct part_tables *tables, uint32_t id)
{
	return part_text(tables, profile_string(tables->profile, id));
}

char **part_all_strings(struct part_tables *tables, size_t *count)
{
	char **strings = part_allocate(tables, tables->strings.count * sizeof *strings);

	for (*count = 0; *count < tables->strings.count; ++*count)
		strings[*count] = (char *)interner_key(&tables->strings, *count, NULL);
	return strings;
}

uint32_t part_table_number(struct interner *table, uint32_t id)
{
	return interner_add(table, &id, sizeof id) + 1;
}

uint32_t part_table_id(const struct interner *table, uint32_t number)
{
	return *(const uint32_t *)interner_key(table, number - 1, NULL);
}

void part_tables_add_mappings(struct part_tables *tables)
{
	for (int programs = 1; programs >= 0; programs--) {
		for (uint32_t number = 1; number <= tables->locations.count; number++) {
			uint32_t location = part_table_id(&tables->locations, number);
			uint32_t id = profile_location(tables->profile, location)->mapping;

			if (id != PROFILE_NO_MAPPING &&
			    !!profile_mapping(tables->profile, id)->is_executable == programs)
				part_table_number(&tables->mappings, id);
		}
	}
}

void *part_allocate(struct part_tables *tables, size_t size)
{
	return obstack_alloc(&tables->arena, size);
}

void *part_message(struct part_tables *tables, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = part_allocate(tables, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

void *part_messages(struct part_tables *tables, const ProtobufCMessageDescriptor *descriptor,
		    size_t count)
{
	void **messages = part_allocate(tables, count * sizeof *messages);

	for (size_t i = 0; i < count; i++)
		messages[i] = part_message(tables, descriptor);
	return messages;
}
