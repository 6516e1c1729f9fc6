/* The real versions of the functions that we interpose: libc's, or the next interposer's. */
#ifndef COLLECTOR_BASE_LIBC_H
#define COLLECTOR_BASE_LIBC_H

#include "collector/base/libc_kind.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <threads.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define INTERPOSER __attribute__((visibility("default")))

#if LIBC_IS_MUSL
/* Before 1.2.4 these are macros for the names without 64. */
#undef stat64
#undef fstatat64
#undef fopen64
sighandler_t sysv_signal(int number, sighandler_t handler);
sighandler_t __sysv_signal(int number, sighandler_t handler);
sighandler_t ssignal(int number, sighandler_t handler);
#else
/* A musl program that inherits LD_PRELOAD also loads a collector that was built for glibc. Its
 * loader would end the program for any function that musl lacks, unless the reference is weak. */
#pragma weak makecontext
#pragma weak on_exit
#endif

typedef int libc_stat(const char *path, struct stat *status);
typedef int libc_versioned_stat(int version, const char *path, struct stat *status);
typedef int libc_fstatat(int folder_fd, const char *path, struct stat *status, int flags);
typedef int libc_versioned_fstatat(int version, int folder_fd, const char *path,
				   struct stat *status, int flags);
typedef FILE *libc_fopen(const char *path, const char *mode);

/* Those that a libc lacks are NULL. */
struct libc_functions {
	__typeof__(pthread_create) *pthread_create;
	__typeof__(thrd_create) *thrd_create;
	__typeof__(pthread_cancel) *pthread_cancel;
	__typeof__(pthread_sigmask) *pthread_sigmask;
	__typeof__(sigprocmask) *sigprocmask;
	__typeof__(sigaction) *sigaction;
	__typeof__(signal) *signal;
	__typeof__(signal) *sysv_signal;
	__typeof__(sigtimedwait) *sigtimedwait;
	__typeof__(signalfd) *signalfd;
	__typeof__(sigsuspend) *sigsuspend;
	__typeof__(ppoll) *ppoll;
	int (*__ppoll_chk)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *,
			   size_t);
	__typeof__(pselect) *pselect;
	__typeof__(epoll_pwait) *epoll_pwait;
	int (*epoll_pwait2)(int, struct epoll_event *, int, const struct timespec *,
			    const sigset_t *);
	__typeof__(sigpending) *sigpending;
	int (*siginterrupt)(int, int);
	__typeof__(setuid) *setuid;
	__typeof__(setreuid) *setreuid;
	__typeof__(setresuid) *setresuid;
	int (*capset)(void *, const void *);
	__typeof__(unshare) *unshare;
	__typeof__(setns) *setns;
	int (*umount2)(const char *, int);
	__typeof__(fork) *fork;
	__typeof__(posix_spawn) *posix_spawn;
	__typeof__(posix_spawn) *posix_spawnp;
	__typeof__(execve) *execve, *execvpe;
	__typeof__(execv) *execv, *execvp;
	__typeof__(fexecve) *fexecve;
	int (*execveat)(int, const char *, char *const[], char *const[], int);
	int (*setrlimit)(int, const void *);
	int (*prlimit)(pid_t, int, const void *, void *);
	__typeof__(raise) *raise;
	__typeof__(kill) *kill;
	int (*tgkill)(pid_t, pid_t, int);
	__typeof__(pthread_kill) *pthread_kill, *old_pthread_kill;
	__typeof__(sigqueue) *sigqueue;
	int (*pthread_sigqueue)(pthread_t, int, union sigval);
	__typeof__(timer_create) *timer_create; /* before glibc 2.34, only if librt was loaded */
	int (*mlockall)(int);
	bool mlockall_is_libcs; /* false until libc_check_mlockall() */
	libc_stat *stat, *stat64;
	libc_versioned_stat *__xstat64;
	libc_fstatat *fstatat, *fstatat64;
	libc_versioned_fstatat *__fxstatat64;
	libc_fopen *fopen, *fopen64;
	void *dlopen; /* only ever jumped to */
	void (*_exit)(int);
	long (*syscall)(long, long, long, long, long, long, long);
};

/* The first call, made at load or earlier, enters the dynamic loader. Later calls are safe
 * anywhere. An interposer must never look up a function later: a thread that waits for the caller
 * may hold the loader's lock, as in a plugin's constructor. */
const struct libc_functions *libc(void);
/* NULL until the first call to libc(). */
const struct libc_functions *libc_if_found(void);

/* Ordinary thread. Finds libc's own function, bypassing every interposer. */
void *libc_find_own(const char *name);
/* Ordinary thread. Sets mlockall_is_libcs. This is separate from libc(), whose first caller may be
 * unable to allocate. */
void libc_check_mlockall(void);

/* Whether we were built for glibc but are running with musl. The interposers then only forward
 * calls. */
bool libc_is_foreign(void);
/* As pthread_atfork. */
int libc_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
