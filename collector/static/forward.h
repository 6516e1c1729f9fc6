/*
 * In libringprof.a each exported function is a jump through a pointer: to the copy in the archive,
 * or to libringprof.so where that is loaded too. make-archive writes one FORWARD line for each.
 *
 * They all take integers and pointers alone, so one signature passes on any of their arguments.
 */
#ifndef COLLECTOR_STATIC_FORWARD_H
#define COLLECTOR_STATIC_FORWARD_H

#include <stdatomic.h>
#include <stdbool.h>

typedef void (*forward_target)(void);

struct forward {
	_Atomic forward_target target; /* NULL until it is resolved */
	forward_target own;
	const char *name;
	bool is_interposer;
};

/* Resolves every pointer, and returns this one's target. */
__attribute__((visibility("hidden"))) forward_target forward_resolve(const struct forward *forward);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and attributes */
#define FORWARD_(function, interposes, binding, parameters, arguments)                             \
	__attribute__((visibility("hidden"))) void linked_##function(void);                        \
	__attribute__((section("ringprof_forwards"),                                               \
		       aligned(8))) static struct forward pointer_##function = {                   \
		(interposes) ? linked_##function : 0, linked_##function, #function, interposes};   \
	__attribute__((visibility("default")))                                                     \
	binding long jump_##function parameters __asm__(#function);                                \
	long jump_##function parameters                                                            \
	{                                                                                          \
		forward_target target =                                                            \
			atomic_load_explicit(&pointer_##function.target, memory_order_acquire);    \
		if (!(interposes) && __builtin_expect(!target, 0))                                 \
			target = forward_resolve(&pointer_##function);                             \
		return ((__typeof__(jump_##function) *)target)arguments;                           \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define FORWARD_SIX_(function, interposes, binding)                                                \
	FORWARD_(function, interposes, binding, (long a, long b, long c, long d, long e, long f),  \
		 (a, b, c, d, e, f))

#define FORWARD_CALL(function) FORWARD_SIX_(function, false, )
/* Weak, so that a host may define one of its own. They start out as ours, because allocators call
 * some of them before the loader may be entered. */
#define FORWARD_INTERPOSER(function) FORWARD_SIX_(function, true, __attribute__((weak)))
#define FORWARD_SYSCALL(function)                                                                  \
	FORWARD_(function, true, __attribute__((weak)),                                            \
		 (long a, long b, long c, long d, long e, long f, long g), (a, b, c, d, e, f, g))

#endif
