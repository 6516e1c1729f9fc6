/*
 * System calls that bypass libc. They leave errno alone, are no cancellation points and can't be
 * interposed, which makes them safe in a handler and after fork. Failure is -errno.
 */
#ifndef SHM_BASE_RAW_SYSCALL_H
#define SHM_BASE_RAW_SYSCALL_H

#include <stdbool.h>
#include <sys/syscall.h>

static inline __attribute__((always_inline)) long raw_syscall6(long number, long a, long b, long c,
							       long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "0"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return result;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
#else
#error "ringprof supports x86-64 and aarch64"
#endif
}

#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
	raw_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define raw_syscall(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Whether the result is an error, for calls that return an address. */
static inline bool raw_failed(long result)
{
	return (unsigned long)result > -4096UL;
}

#endif
