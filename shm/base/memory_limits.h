/*
 * Decides whether the host can spare more address space. Async-signal-safe, and leaves errno alone.
 * Limits are read anew each time, since a host may lower them whenever it likes.
 */
#ifndef SHM_BASE_MEMORY_LIMITS_H
#define SHM_BASE_MEMORY_LIMITS_H

#include <stdbool.h>
#include <stddef.h>

/* Returned negated, in place of ENOMEM, to say which limit was near. No errno has these values. */
enum memory_limit {
	LIMIT_ADDRESS_SPACE = 200,
	LIMIT_DATA,
	LIMIT_MAPPINGS,
	LIMIT_LOCKED_MEMORY,
};

struct memory_request {
	size_t bytes;
	size_t held_bytes;         /* all that we have mapped already */
	size_t held_private_bytes; /* the part of it that RLIMIT_DATA counts */
	bool is_shared;
	bool is_per_thread; /* refused earlier, so that many threads leave the ring room to grow */
};

/* 0, or the limit that is too near. Opens a file in /proc, but only under a finite limit. */
int memory_limits_admit(const struct memory_request *request);
/* Whether vm.max_map_count is near. Slow: it reads the list of all mappings. */
bool memory_limits_mappings_are_scarce(void);
/* The likeliest limit behind an ENOMEM from mmap, or -ENOMEM. As slow. */
int memory_limits_explain_failure(void);
/* For a seccomp filter that forbids read(). Only our own share is checked from then on. */
void memory_limits_avoid_proc(void);

/* The -errno for a public function to return. */
int memory_limit_as_errno(int error);

#endif
