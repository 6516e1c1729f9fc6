/* The exporter's messages: one line each, levelled, and rate-limited for each call site. */
#ifndef EXPORTER_BASE_LOG_H
#define EXPORTER_BASE_LOG_H

#include "shm/settings/settings.h"

void log_set_level(enum log_level level);

/* Any thread. Control characters in the text are escaped, so users' text stays on its line. */
void log_message(enum log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
