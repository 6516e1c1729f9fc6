/*
 * Decides whether the host can spare more address space. Async-signal-safe, and leaves errno alone.
 * Limits are read anew each time, since a host may lower them whenever it likes.
 */
#ifndef SHM_BASE_MEMORY_LIMITS_H
#define SHM_BASE_MEMORY_LIMITS_H

#include <stdbool.h>
#include <stddef.h>

/* These are returned negated, in place of -ENOMEM, to name the limit that was near. No errno has
 * these values. */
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
	/* Refused sooner, so that many threads still leave the ring room to grow. */
	bool is_per_thread;
};

/* Returns 0, or the negated limit that is too near. Opens a file in /proc, but only if a limit is
 * finite. */
int memory_limits_admit(const struct memory_request *request);
/* Whether vm.max_map_count is near. Slow: it reads the list of all mappings. */
bool memory_limits_mappings_are_scarce(void);
/* Returns the negated limit that most likely made mmap fail with ENOMEM, or else -ENOMEM. Slow, for
 * the same reason. */
int memory_limits_explain_failure(void);
/* Call when a seccomp filter forbids read(). From then on we check only our own share of a limit,
 * and not the host's usage. */
void memory_limits_avoid_proc(void);

/* Turns a negated enum memory_limit into -ENOMEM, for public functions. Other errors pass
 * through. */
int memory_limit_as_errno(int error);

#endif
