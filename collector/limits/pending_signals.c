/* Interposes the calls that fail with EAGAIN at RLIMIT_SIGPENDING. Our timers count against that
 * limit, so we delete them one by one until the call succeeds, or fails as it would without us. As
 * a last step we wait for the helper thread to dequeue its wake signals. The other calls that queue
 * a signal are only counted. */
#include "collector/limits/pending_signals.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/base/versioned.h"
#include "collector/control/helper.h"
#include "collector/sampling/notifications.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/registry.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>

#define LONGEST_WAIT_NS NS_PER_SECOND
/* A perf event gets a real-time signal only under a limit of several times this. */
#define CALLS_OF_A_FLOOD 1024
/* The kernel's, which is below libc's SIGRTMIN. A lower signal is queued once at most. */
#define FIRST_REAL_TIME_SIGNAL 32

static _Atomic bool avoids_queue;

static int avoid_queue(void *unused)
{
	(void)unused;
	perf_event_avoid_reserved_signals();
	registry_drop_unsafe_events();
	atomic_store(&avoids_queue, true);
	return 0;
}

/* A perf event whose real-time signal meets a full queue sends SIGIO instead, which kills. That
 * could happen before one of these calls has failed, so those events end long before. */
static void count_call(void)
{
	static _Atomic uint64_t calls;
	int saved_errno = errno;

	/* Every later call checks too. The first may have come before we started, or its thread may
	 * still be waiting for the lock. */
	if (!atomic_load(&avoids_queue) && atomic_fetch_add(&calls, 1) >= CALLS_OF_A_FLOOD &&
	    process_is_ours())
		lock_run(avoid_queue, NULL);
	errno = saved_errno;
}

void pending_signals_before_sending(int number)
{
	if (number >= FIRST_REAL_TIME_SIGNAL)
		count_call();
}

/* The same holds when the host lowers the limit. */
static void note_new_limit(int resource)
{
	if (resource == RLIMIT_SIGPENDING && perf_event_was_used() && process_is_ours())
		lock_run(avoid_queue, NULL);
}

/* Declared by symbol name, since libc's headers rename these. Each 64 variant is the same
 * function. */
INTERPOSER int interposed_setrlimit(int resource, const void *limit) __asm__("setrlimit");
INTERPOSER int interposed_prlimit(pid_t pid, int resource, const void *limit,
				  void *earlier) __asm__("prlimit");

/* A sanitizer calls these as it starts, before it can serve the allocations of a symbol lookup. */
static int change_limit_early(pid_t pid, int resource, const void *limit, void *earlier)
{
	long result = raw_syscall(SYS_prlimit64, pid, resource, limit, earlier);

	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}

int interposed_setrlimit(int resource, const void *limit)
{
	if (!libc_if_found())
		return change_limit_early(0, resource, limit, NULL);
	note_new_limit(resource);
	return libc()->setrlimit(resource, limit);
}

int interposed_prlimit(pid_t pid, int resource, const void *limit, void *earlier)
{
	if (!libc_if_found())
		return change_limit_early(pid, resource, limit, earlier);
	if (limit)
		note_new_limit(resource);
	return libc()->prlimit(pid, resource, limit, earlier);
}

#if !LIBC_IS_MUSL
INTERPOSER int interposed_setrlimit64(int resource, const void *limit) __asm__("setrlimit64");
INTERPOSER int interposed_prlimit64(pid_t pid, int resource, const void *limit,
				    void *earlier) __asm__("prlimit64");

int interposed_setrlimit64(int resource, const void *limit)
{
	return interposed_setrlimit(resource, limit);
}

int interposed_prlimit64(pid_t pid, int resource, const void *limit, void *earlier)
{
	return interposed_prlimit(pid, resource, limit, earlier);
}
#endif

static int give_up_timer(void *unused)
{
	(void)unused;
	return registry_give_up_timer();
}

/* Safe in a handler of the host's. Whether a call that failed with `error` is worth repeating.
 * `end_ns` starts at 0. */
static bool make_room(int error, uint64_t *end_ns)
{
	if (error != EAGAIN || !process_is_ours())
		return false;
	if (lock_run(give_up_timer, NULL))
		return true;
	if (!helper_is_running())
		return false;

	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	if (*end_ns)
		return now_ns < *end_ns && helper_await_signals(*end_ns);
	*end_ns = now_ns + LONGEST_WAIT_NS;
	helper_await_signals(*end_ns);
	/* Retry even if none was queued: the helper thread may have dequeued one since the call
	 * failed. */
	return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int sigqueue(pid_t pid, int number, const union sigval value)
{
	int saved_errno = errno;
	uint64_t end_ns = 0;
	int result;

	count_call();
	while ((result = libc()->sigqueue(pid, number, value)) < 0 && make_room(errno, &end_ns))
		errno = saved_errno;
	return result;
}

#if !LIBC_IS_MUSL
INTERPOSER int pthread_sigqueue(pthread_t thread, int number, const union sigval value)
{
	uint64_t end_ns = 0;
	int error;

	count_call();
	do
		error = libc()->pthread_sigqueue(thread, number, value);
	while (make_room(error, &end_ns));
	return error;
}
#endif

/* These end in tail calls, so that the backtrace of a host that kills itself has no frame of ours.
 */
INTERPOSER int raise(int number)
{
	pending_signals_before_sending(number);
	return libc()->raise(number);
}

INTERPOSER int kill(pid_t pid, int number)
{
	pending_signals_before_sending(number);
	return libc()->kill(pid, number);
}

INTERPOSER __typeof__(pthread_kill) VERSIONED(pthread_kill);
int VERSIONED(pthread_kill)(pthread_t thread, int number)
{
	pending_signals_before_sending(number);
	return libc()->pthread_kill(thread, number);
}
EXPORT_VERSION(pthread_kill, current, PTHREAD_KILL_VERSION);

#if !LIBC_IS_MUSL
/* The older version fails with ESRCH for a thread that has ended. */
INTERPOSER __typeof__(pthread_kill) versioned_old_pthread_kill;
int versioned_old_pthread_kill(pthread_t thread, int number)
{
	pending_signals_before_sending(number);
	return libc()->old_pthread_kill(thread, number);
}
__asm__(".symver versioned_old_pthread_kill, pthread_kill@" FIRST_GLIBC_VERSION);

/* Declared by symbol name, since only glibc 2.30 and later have it. */
INTERPOSER int interposed_tgkill(pid_t pid, pid_t tid, int number) __asm__("tgkill");
int interposed_tgkill(pid_t pid, pid_t tid, int number)
{
	pending_signals_before_sending(number);
	if (!libc()->tgkill)
		return (int)libc()->syscall(SYS_tgkill, pid, tid, number, 0, 0, 0);
	return libc()->tgkill(pid, tid, number);
}
#endif

static __typeof__(timer_create) *_Atomic next_timer_create;

/* At load, unless another constructor's call comes earlier. Before glibc 2.34 the function is in
 * librt, which a plugin may load later, and for itself alone. */
__attribute__((constructor)) static void find_timer_create(void)
{
	int saved_errno = errno;
	void *librt = libc()->timer_create ? NULL : dlopen("librt.so.1", RTLD_LAZY);

	next_timer_create = librt ? (__typeof__(timer_create) *)dlsym(librt, "timer_create")
				  : libc()->timer_create;
	errno = saved_errno;
}

INTERPOSER __typeof__(timer_create) VERSIONED(timer_create);
int VERSIONED(timer_create)(clockid_t clock, struct sigevent *event, timer_t *timer)
{
	struct sigevent redirected;
	int saved_errno = errno;
	uint64_t end_ns = 0;
	int result;

	if (!next_timer_create)
		find_timer_create();
	count_call();
	event = notifications_redirect(event, &redirected);
	while ((result = next_timer_create(clock, event, timer)) < 0 && make_room(errno, &end_ns))
		errno = saved_errno;
	return result;
}
EXPORT_VERSION(timer_create, in_librt, TIMER_CREATE_VERSION);
EXPORT_VERSION(timer_create, in_libc, "GLIBC_2.34");

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
