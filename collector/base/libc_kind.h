/* Which C library the collector is built for. musl has no macro of its own. */
#ifndef COLLECTOR_BASE_LIBC_KIND_H
#define COLLECTOR_BASE_LIBC_KIND_H

#include <features.h>
#include <stdbool.h>

#ifdef __GLIBC__
#define LIBC_IS_MUSL false
#define LIBC_NAME "libc.so.6"
#define LIBC_SETXID_SIGNAL 33 /* libc sends it to repeat setuid and the like on every thread */
#define LIBPTHREAD_IS_SEPARATE (!__GLIBC_PREREQ(2, 34))
#else
#define LIBC_IS_MUSL true
#define LIBC_NAME "libc.so" /* its loader takes this to mean itself */
#define LIBC_SETXID_SIGNAL 34
#define LIBPTHREAD_IS_SEPARATE false
#endif

/* The flags that libc adds to every signal action: SA_RESTORER, except in glibc on aarch64. */
#if defined(__x86_64__) || LIBC_IS_MUSL
#define LIBC_ACTION_FLAGS 0x04000000
#else
#define LIBC_ACTION_FLAGS 0
#endif

#endif
