/* Whether the host is built with ThreadSanitizer, which holds signals back until the thread next
 * calls a function that it intercepts. Safe anywhere. */
#ifndef COLLECTOR_BASE_THREAD_SANITIZER_H
#define COLLECTOR_BASE_THREAD_SANITIZER_H

#include <stdbool.h>

__attribute__((weak, visibility("default"))) void
thread_sanitizer_init(void) __asm__("__tsan_init");

static inline bool thread_sanitizer_is_here(void)
{
	return thread_sanitizer_init != 0;
}

#endif
