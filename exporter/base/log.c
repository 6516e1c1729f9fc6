#include "exporter/base/log.h"

#include <stdarg.h>
#include <stdio.h>

static enum log_level threshold = LOG_WARNING;

void log_set_level(enum log_level level)
{
	threshold = level;
}

void log_message(enum log_level level, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	if (level > threshold)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	fprintf(stderr, "ringprof: %s\n", text);
}
