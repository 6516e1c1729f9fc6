/* The host's calls that fail with EAGAIN at RLIMIT_SIGPENDING. Our timers count against that limit,
 * so we give them up one by one until the call succeeds, or fails as it would without us. */
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/sampling/registry.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <time.h>

static __typeof__(sigqueue) *_Atomic next_sigqueue;
#if !LIBC_IS_MUSL
static __typeof__(pthread_sigqueue) *_Atomic next_pthread_sigqueue;
#endif

/* At load, because a handler may make the first call. Another constructor's call may come earlier.
 */
__attribute__((constructor)) static void find_next_functions(void)
{
	int saved_errno = errno;

	next_sigqueue = (__typeof__(sigqueue) *)libc_find_next("sigqueue");
#if !LIBC_IS_MUSL
	next_pthread_sigqueue = (__typeof__(pthread_sigqueue) *)libc_find_next("pthread_sigqueue");
#endif
	errno = saved_errno;
}

static int give_up_timer(void *unused)
{
	(void)unused;
	return registry_give_up_timer();
}

/* Safe in a handler of the host's. Whether a call that failed with `error` is worth repeating. */
static bool make_room(int error)
{
	return error == EAGAIN && process_is_ours() && lock_run(give_up_timer, NULL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int sigqueue(pid_t pid, int number, const union sigval value)
{
	int saved_errno = errno;
	int result;

	if (!next_sigqueue)
		find_next_functions();
	while ((result = next_sigqueue(pid, number, value)) < 0 && make_room(errno))
		errno = saved_errno;
	return result;
}

#if !LIBC_IS_MUSL
INTERPOSER int pthread_sigqueue(pthread_t thread, int number, const union sigval value)
{
	int error;

	if (!next_pthread_sigqueue)
		find_next_functions();
	do
		error = next_pthread_sigqueue(thread, number, value);
	while (make_room(error));
	return error;
}
#endif

#if LIBC_IS_MUSL

#define TIMER_CREATE timer_create

static void *find_timer_create(void)
{
	return libc_find_next("timer_create");
}

#else

/*
 * On x86-64, glibc keeps an older timer_create whose ids its other functions of today don't
 * understand. Libraries that were linked without librt still get that one. So ours is exported
 * under the versions of the current one alone. Neither is a default, which keeps the linker from
 * taking ours in place of librt's. libringprof.a can't carry versions, and goes without.
 */
#define TIMER_CREATE versioned_timer_create
#if defined(__x86_64__)
#define FIRST_VERSION "GLIBC_2.3.3"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif
INTERPOSER __typeof__(timer_create) versioned_timer_create;
INTERPOSER __typeof__(timer_create) versioned_timer_create_2_34
	__attribute__((alias("versioned_timer_create")));
__asm__(".symver versioned_timer_create, timer_create@" FIRST_VERSION "\n"
	".symver versioned_timer_create_2_34, timer_create@GLIBC_2.34");

#pragma weak dlvsym /* for musl's loader: see libc.h */

/* Before glibc 2.36, dlsym(RTLD_NEXT) finds the oldest version. dlvsym would pass by an interposer
 * without versions, such as a sanitizer's. */
static void *find_timer_create(void)
{
	void *next = dlsym(RTLD_NEXT, "timer_create");

	if (next && next == dlvsym(RTLD_NEXT, "timer_create", "GLIBC_2.2.5"))
		next = dlvsym(RTLD_NEXT, "timer_create", FIRST_VERSION);
	if (!next) {
		/* Before glibc 2.34 it is in librt, which a plugin may have loaded for itself. */
		void *librt = dlopen("librt.so.1", RTLD_LAZY);

		next = librt ? dlsym(librt, "timer_create") : NULL;
	}
	dlerror(); /* or the host would hear of our misses */
	return next;
}

#endif

INTERPOSER int TIMER_CREATE(clockid_t clock, struct sigevent *event, timer_t *timer)
{
	static __typeof__(timer_create) *_Atomic next;
	int saved_errno = errno;
	int result;

	if (!next)
		next = (__typeof__(timer_create) *)find_timer_create();
	if (!next) {
		errno = ENOSYS;
		return -1;
	}
	do
		errno = saved_errno;
	while ((result = next(clock, event, timer)) < 0 && make_room(errno));
	return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
