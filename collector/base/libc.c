#include "collector/base/libc.h"
#include "collector/base/versioned.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

static struct libc_functions functions;
static _Atomic bool found;

static void *find(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);
	Dl_info own, first;

	if (next)
		return next;
	/* RTLD_NEXT finds nothing if we were loaded after libc, and the first definition is then
	 * libc's. If the first is our own, libc lacks the function. */
	next = dlsym(RTLD_DEFAULT, name);
	return next && dladdr(next, &first) && dladdr(&found, &own) &&
			       first.dli_fbase != own.dli_fbase
		       ? next
		       : NULL;
}

/* Before glibc 2.36, dlsym(RTLD_NEXT) finds the oldest version, and since then the newest. Using
 * only dlvsym would skip an interposer without versions, such as a sanitizer's. */
static void *find_version(const char *name, const char *version, const char *other_version)
{
	void *next = find(name);

#if !LIBC_IS_MUSL
#pragma weak dlvsym /* for musl's loader: see libc.h */
	if (next && dlvsym && next == dlvsym(RTLD_NEXT, name, other_version)) {
		void *exact = dlvsym(RTLD_NEXT, name, version);

		next = exact ? exact : next;
	}
#endif
	(void)version;
	(void)other_version;
	return next;
}

/* A lookup in libpthread also searches libc. */
void *libc_find_own(const char *name)
{
	void *library = dlopen(LIBPTHREAD_IS_SEPARATE ? "libpthread.so.0" : LIBC_NAME,
			       RTLD_LAZY | RTLD_NOLOAD);
	void *function = library ? dlsym(library, name) : NULL;

	dlerror(); /* clear it, or the host's dlerror() would report our failed lookup */
	return function;
}

#define FIND(name) (functions.name = (__typeof__(functions.name))find(#name))
#define FIND_CURRENT(name, version)                                                                \
	(functions.name =                                                                          \
		 (__typeof__(functions.name))find_version(#name, version, FIRST_GLIBC_VERSION))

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
	FIND(pthread_cancel);
	FIND(pthread_sigmask);
	FIND(sigprocmask);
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
	FIND(sigpending);
	FIND(siginterrupt);
	FIND(setuid);
	FIND(setreuid);
	FIND(setresuid);
	FIND(capset);
	FIND(unshare);
	FIND(setns);
	FIND(dlopen);
	FIND(umount2);
	FIND(fork);
	FIND_CURRENT(posix_spawn, POSIX_SPAWN_VERSION);
	FIND_CURRENT(posix_spawnp, POSIX_SPAWN_VERSION);
	FIND(execve);
	FIND(execvpe);
	FIND(execv);
	FIND(execvp);
	FIND(fexecve);
	FIND(execveat);
	FIND(setrlimit);
	FIND(prlimit);
	FIND(raise);
	FIND(kill);
	FIND(tgkill);
	FIND_CURRENT(pthread_kill, PTHREAD_KILL_VERSION);
	functions.old_pthread_kill = (__typeof__(pthread_kill) *)find_version(
		"pthread_kill", FIRST_GLIBC_VERSION, PTHREAD_KILL_VERSION);
	FIND(sigqueue);
	FIND(pthread_sigqueue);
	FIND_CURRENT(timer_create, TIMER_CREATE_VERSION);
	FIND(mlockall);
	FIND(stat);
	FIND(stat64);
	FIND(__xstat64);
	FIND(fstatat);
	FIND(fstatat64);
	FIND(__fxstatat64);
	FIND(fopen);
	FIND(fopen64);
	FIND(_exit);
	FIND(syscall);
	if (!functions.sysv_signal) /* musl */
		functions.sysv_signal = (__typeof__(functions.sysv_signal))find("__sysv_signal");
	dlerror(); /* clear it, or the host's dlerror() would report our failed lookups */
	errno = saved_errno;
	atomic_store_explicit(&found, true, memory_order_release);
	return &functions;
}

void libc_check_mlockall(void)
{
	int saved_errno = errno;

	functions.mlockall_is_libcs = (void *)libc()->mlockall == libc_find_own("mlockall");
	errno = saved_errno;
}

#if LIBC_IS_MUSL

bool libc_is_foreign(void)
{
	return false;
}

int libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	return pthread_atfork(before, in_parent, in_child);
}

#else

/* glibc's pthread_atfork is linked in statically, and has a strong reference to this function. We
 * call it through a weak one, so that musl's loader can load us: see libc.h. */
__attribute__((weak)) int register_atfork(void (*before)(void), void (*in_parent)(void),
					  void (*in_child)(void),
					  void *module) __asm__("__register_atfork");
__attribute__((visibility("hidden"))) extern void *own_module __asm__("__dso_handle");

bool libc_is_foreign(void)
{
	return !register_atfork || !on_exit || !makecontext;
}

int libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	return register_atfork(before, in_parent, in_child, own_module);
}

#endif
