#include "exporter/service/control/json_text.h"
#include "exporter/base/buffer.h"
#include "exporter/base/text.h"
#include "exporter/model/measure.h"

#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"

json_t *json_from_bytes(const void *bytes, size_t size)
{
	struct buffer valid = {0};
	uint32_t code_point;

	for (size_t offset = 0; offset < size;) {
		const char *at = (const char *)bytes + offset;
		size_t length = text_decode(at, size - offset, &code_point);

		buffer_append(&valid, length ? at : REPLACEMENT,
			      length ? length : strlen(REPLACEMENT));
		offset += length ? length : 1;
	}
	json_t *string = json_stringn(valid.size ? (const char *)valid.bytes : "", valid.size);
	buffer_fini(&valid);
	return string;
}

json_t *json_from_text(const char *text)
{
	return json_from_bytes(text, strlen(text));
}

json_t *json_from_count(uint64_t count)
{
	return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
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

	for (enum profile_type type = 0; type < PROFILE_INUSE; type++)
		if (types & TYPE_BIT(type))
			json_array_append_new(kinds, json_string(profile_type_table[type].kind));
	return kinds;
}
