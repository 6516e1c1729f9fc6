#include "exporter/output/formats/json_text.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"
#include "exporter/model/measure.h"

#include <string.h>

json_t *json_from_bytes(const void *bytes, size_t size)
{
	AUTO_FREE char *repaired = text_repaired(bytes, size);

	return json_string(repaired);
}

json_t *json_from_text(const char *text)
{
	return json_from_bytes(text, strlen(text));
}

json_t *json_from_count(uint64_t count)
{
	return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

void json_set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_from_count(count));
}

const char *json_text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

double json_number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

json_t *json_from_kinds(unsigned types)
{
	json_t *kinds = json_array();

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		bool is_first_of_kind = !(profile_types_of_same_kind(type) & (TYPE_BIT(type) - 1));

		if (types & TYPE_BIT(type) && is_first_of_kind)
			json_array_append_new(kinds, json_string(profile_type_table[type].kind));
	}
	return kinds;
}
