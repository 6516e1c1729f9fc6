/* Stores the text that ringprof_last_error() returns. Ordinary threads only. */
#ifndef COLLECTOR_BASE_LAST_ERROR_H
#define COLLECTOR_BASE_LAST_ERROR_H

/* Only the pointer is thread-local: a library loaded by dlopen has little static TLS to draw on. */
extern _Thread_local const char *last_error_text;

/* Both return `error`. The first keeps the pointer, and neither allocates nor calls the kernel. */
static inline int last_error_set_fixed(int error, const char *text)
{
	last_error_text = text;
	return error;
}

int last_error_set(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
