#include "exporter/output/formats/otlp_conventions.h"
#include "shm/settings/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NUMBER_DIGITS 18
#define MATCHES_ANY(matches, text, ...)                                                            \
	matches_any(matches, text, (const char *const[]){__VA_ARGS__, NULL})

static bool matches_any(bool (*matches)(const char *, const char *), const char *text,
			const char *const *patterns)
{
	while (*patterns && !matches(text, *patterns))
		patterns++;
	return *patterns != NULL;
}

static bool equals(const char *text, const char *other)
{
	return strcmp(text, other) == 0;
}

const char *otlp_conventional_name(const char *label)
{
	if (equals(label, "pid"))
		return "process.pid";
	if (equals(label, "thread_id"))
		return "thread.id";
	return equals(label, "thread_name") ? "thread.name" : NULL;
}

bool otlp_describes_resource(const char *name)
{
	return MATCHES_ANY(text_starts_with, name, "cloud.", "container.", "deployment.", "host.",
			   "k8s.", "os.", "process.", "service.", "telemetry.");
}

bool otlp_describes_sample(const char *name)
{
	return MATCHES_ANY(text_starts_with, name, "thread.", "http.", "rpc.", "db.", "url.") ||
	       equals(name, "span_name");
}

bool otlp_read_number(const char *name, const char *text, int64_t *number)
{
	size_t digits = strspn(text, "0123456789");

	if (!MATCHES_ANY(equals, name, "process.pid", "process.parent_pid", "thread.id") ||
	    digits == 0 || digits > MAX_NUMBER_DIGITS || text[digits])
		return false;
	*number = strtoll(text, NULL, 10);
	return true;
}

const char *otlp_frame_type(bool is_in_module, const char *file)
{
	if (is_in_module)
		return "native";
	if (text_ends_with(file, ".py") || text_starts_with(file, "<frozen "))
		return "cpython";
	if (MATCHES_ANY(text_ends_with, file, ".rb", ".ru", ".rake", ".erb") ||
	    text_starts_with(file, "<internal:"))
		return "ruby";
	return NULL;
}
