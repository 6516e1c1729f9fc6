#include "tools/lib/span_options.h"
#include "tools/lib/time_text.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/param.h>

#define BLANKS " \t\r\n"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define TRACE_DIGITS (2 * TAG_TRACE_ID_BYTES)
#define SPAN_DIGITS (2 * TAG_SPAN_ID_BYTES)

/* W3C's header: a version, the trace, the caller's span and flags, with dashes between them. */
static bool is_traceparent(const char *text, size_t size)
{
	return size == strlen("00---01") + TRACE_DIGITS + SPAN_DIGITS && text[2] == '-' &&
	       strspn(text + 3, HEX_DIGITS) == TRACE_DIGITS;
}

int span_options_read_id(const char *name, char *value, struct error *error)
{
	const char *text = value + strspn(value, BLANKS);
	size_t size = strcspn(text, BLANKS);
	bool is_one_word = !text[size + strspn(text + size, BLANKS)];
	char digits[TRACE_DIGITS + 1];
	size_t count = 0;
	size_t at = strncasecmp(text, "0x", 2) == 0 ? 2 : 0;

	if (is_traceparent(text, size)) {
		at = 3;
		size = at + TRACE_DIGITS;
	}
	/* Some tracers write a trace's id like a UUID. */
	for (; at < size && count < TRACE_DIGITS && strchr(HEX_DIGITS "-", text[at]); at++)
		if (text[at] != '-')
			digits[count++] = (char)tolower((unsigned char)text[at]);
	digits[count] = '\0';
	if (!is_one_word || at < size || count == 0)
		return error_set(
			error, -EINVAL,
			"--%s needs the id of a span or a trace, in 16 or 32 hex digits, not "
			"\"%.100s\"%s",
			name, value, *text == '/' ? "; for a route, use --route" : "");

	const char *significant = digits + strspn(digits, "0");
	if (!*significant)
		return error_set(error, -EINVAL, "--%s: an id of all zeros stands for no span",
				 name);
	memcpy(value, significant, strlen(significant) + 1);
	return 0;
}

int span_options_parse_duration(void *field, const char *name, char *value, struct error *error)
{
	struct replay_time time;

	if (value[strspn(value, BLANKS)] == '-' || !time_text_read_length(value, &time))
		return error_set(error, -EINVAL,
				 "--%s needs a time such as 500ms or 1.5s, not \"%.100s\"", name,
				 value);
	/* Elsewhere a plain number is seconds, but latencies are mostly spoken of in milliseconds.
	 */
	if (time.ns && !value[strspn(value, "0123456789.+" BLANKS)])
		return error_set(error, -EINVAL, "--%s needs a unit: %.20sms, or %.20ss?", name,
				 value, value);
	*(uint64_t *)field = MAX(time.ns, 1);
	return 0;
}
