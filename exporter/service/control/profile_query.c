#include "exporter/service/control/profile_query.h"
#include "shm/base/clock.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* URL-decodes a parameter into `value`, which is left alone if the parameter is absent. Returns
 * false if it is too long, or holds a NUL. */
static bool read_parameter(const char *uri, const char *name_and_equals, char *value,
			   size_t capacity)
{
	const char *at = strchr(uri, '?');
	size_t size = 0;

	while (at && strncmp(at + 1, name_and_equals, strlen(name_and_equals)) != 0)
		at = strchr(at + 1, '&');
	if (!at)
		return true;
	for (at += 1 + strlen(name_and_equals); *at && *at != '&'; at++) {
		int byte = *at == '+' ? ' ' : (unsigned char)*at;

		if (*at == '%' && text_hex_value(at[1]) >= 0 && text_hex_value(at[2]) >= 0) {
			byte = text_hex_value(at[1]) * 16 + text_hex_value(at[2]);
			at += 2;
		}
		if (byte == 0 || size + 1 == capacity)
			return false;
		value[size++] = (char)byte;
	}
	value[size] = '\0';
	return true;
}

int profile_query_read(const char *uri, enum profile_type type, struct profile_query *query,
		       struct error *error)
{
	char text[32] = "";
	char *end = text;
	bool fits = read_parameter(uri, "seconds=", text, sizeof text);
	bool is_instant = profile_query_is_instant(type);
	double seconds = is_instant ? 0 : PROFILE_DEFAULT_SECONDS;

	if (fits && *text)
		seconds = strtod(text, &end);
	*query = (struct profile_query){.measure = measure_weight(type)};
	if (!fits || (*end && strcmp(end, "s") != 0) ||
	    !((seconds >= 0.1 || (is_instant && seconds == 0)) && seconds <= PROFILE_MAX_SECONDS))
		return error_set(error, -EINVAL, "seconds must be a number from 0.1 to %d",
				 PROFILE_MAX_SECONDS);
	if (!read_parameter(uri, "app=", query->app, sizeof query->app))
		return error_set(error, -EINVAL, "app must be a name of less than %d bytes",
				 SEGMENT_APP_BYTES);
	snprintf(text, sizeof text, "0");
	if (!read_parameter(uri, "debug=", text, sizeof text) || strcmp(text, "0") != 0)
		return error_set(error, -EINVAL,
				 "there is no text form: leave out debug, and open the URL "
				 "with `go tool pprof`");
	query->duration_ns = (uint64_t)(seconds * NS_PER_SECOND);
	return 0;
}
