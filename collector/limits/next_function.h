#ifndef COLLECTOR_LIMITS_NEXT_FUNCTION_H
#define COLLECTOR_LIMITS_NEXT_FUNCTION_H

#include <dlfcn.h>

/* Ordinary thread. The function that our interposer of this name passes its calls to. */
static inline void *next_function(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);

	/* Nothing comes next when we were loaded after libc; then libc's comes first. */
	return next ? next : dlsym(RTLD_DEFAULT, name);
}

#endif
