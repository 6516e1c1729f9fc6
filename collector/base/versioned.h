/*
 * Exports interposers of functions that have two versions in glibc on x86-64, with different
 * behaviour. Libraries that were linked long ago, or without librt, must still get the older one,
 * so ours is exported under the current version only. It is not marked as the default version,
 * which keeps the linker from binding to ours instead of libc's. libringprof.a can't carry
 * versions, and so lacks these interposers.
 */
#ifndef COLLECTOR_BASE_VERSIONED_H
#define COLLECTOR_BASE_VERSIONED_H

#include "collector/base/libc.h"

/* The version that brought today's behaviour. ringprof.map must list it. */
#if defined(__x86_64__)
#define SINCE_GLIBC(x86_version) "GLIBC_" x86_version
#else
#define SINCE_GLIBC(x86_version) "GLIBC_2.17"
#endif
#define TIMER_CREATE_VERSION SINCE_GLIBC("2.3.3")
#define FIRST_GLIBC_VERSION SINCE_GLIBC("2.2.5")
#define PTHREAD_KILL_VERSION "GLIBC_2.34"
#define POSIX_SPAWN_VERSION SINCE_GLIBC("2.15")

/* Define the interposer as VERSIONED(name). Then export it once for each version, with a `tag` that
 * differs. */
#if LIBC_IS_MUSL
#define VERSIONED(name) name
#define EXPORT_VERSION(name, tag, version) extern __typeof__(name) VERSIONED(name)
#else
#define VERSIONED(name) versioned_##name
#define EXPORT_VERSION(name, tag, version)                                                         \
	__asm__(".symver versioned_" #name "_" #tag ", " #name "@" version);                       \
	INTERPOSER __typeof__(name) versioned_##name##_##tag                                       \
		__attribute__((alias("versioned_" #name)))
#endif

#endif
