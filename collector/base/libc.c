#include "collector/base/libc.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

static struct libc_functions functions;
static _Atomic bool found;

static void *find(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);

	/* Nothing comes next when we were loaded after libc; then libc's comes first. */
	return next ? next : dlsym(RTLD_DEFAULT, name);
}

#define FIND(name) (functions.name = (__typeof__(functions.name))find(#name))

const struct libc_functions *libc_if_found(void)
{
	return atomic_load_explicit(&found, memory_order_acquire) ? &functions : NULL;
}

const struct libc_functions *libc(void)
{
	if (libc_if_found())
		return &functions;

	/* Threads that race here store the same values. */
	int saved_errno = errno;
	FIND(pthread_create);
	FIND(thrd_create);
	FIND(sigaction);
	FIND(signal);
	FIND(sysv_signal);
	FIND(sigtimedwait);
	FIND(signalfd);
	FIND(sigsuspend);
	FIND(ppoll);
	FIND(__ppoll_chk);
	FIND(pselect);
	FIND(epoll_pwait);
	FIND(epoll_pwait2);
	FIND(_exit);
	FIND(syscall);
	if (!functions.sysv_signal) /* musl */
		functions.sysv_signal = (__typeof__(functions.sysv_signal))find("__sysv_signal");
	dlerror(); /* or the host would hear of those that are missing */
	errno = saved_errno;
	atomic_store_explicit(&found, true, memory_order_release);
	return &functions;
}
