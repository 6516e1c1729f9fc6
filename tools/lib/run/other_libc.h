/*
 * Lets one run profile both glibc and musl programs. A collector works with one C library only. The
 * collector for the other may be installed in a subfolder of ours, ringprof-musl or ringprof-glibc,
 * and then each process preloads the one that it needs.
 */
#ifndef TOOLS_LIB_RUN_OTHER_LIBC_H
#define TOOLS_LIB_RUN_OTHER_LIBC_H

#include <limits.h>
#include <stdbool.h>

#ifdef __GLIBC__
#define OTHER_LIBC "musl"
#define OTHER_LIBC_LOADER "ld-musl"
#else
#define OTHER_LIBC "glibc"
#define OTHER_LIBC_LOADER "ld-linux"
#endif

/* Gives the path of the other C library's build of `library`. Returns whether that file exists. */
bool other_libc_find(const char *library, char other[PATH_MAX]);

/* Makes links in `folder`, and gives one entry for LD_PRELOAD that each loader resolves to the
 * build for its own C library. */
int other_libc_link_both(const char *folder, const char *library, const char *other,
			 char entry[PATH_MAX]);

#endif
