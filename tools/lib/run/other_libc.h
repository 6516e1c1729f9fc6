/*
 * A collector fits one C library. That for the other may be installed below ours, in ringprof-musl
 * or ringprof-glibc, and then each process of a run gets the one that fits it.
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

/* Where the counterpart of one of our libraries belongs. Returns whether it is there. */
bool other_libc_find(const char *library, char other[PATH_MAX]);

/* Makes links in `folder`, and gives one entry for LD_PRELOAD by which each loader finds its own of
 * the two. */
int other_libc_link_both(const char *folder, const char *library, const char *other,
			 char entry[PATH_MAX]);

#endif
