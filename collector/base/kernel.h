/* Small services straight from the kernel. Safe in a handler and after fork; errno is left alone.
 */
#ifndef COLLECTOR_BASE_KERNEL_H
#define COLLECTOR_BASE_KERNEL_H

#include "shm/base/clock.h"
#include "shm/base/raw_syscall.h"

#include <signal.h>
#include <stddef.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define ALL_SIGNALS (~UINT64_C(0))

static inline uint32_t kernel_pid(void)
{
	return (uint32_t)raw_syscall(SYS_getpid);
}

static inline uint32_t kernel_tid(void)
{
	return (uint32_t)raw_syscall(SYS_gettid);
}

/* A signal's action as the kernel has it, on both machines. All zeros is the default. */
struct kernel_action {
	void (*handler)(int, siginfo_t *, void *);
	uint64_t flags;
	void (*restorer)(void);
	uint64_t mask;
};

/* The signals that the kernel knows, out of libc's larger set. */
static inline uint64_t kernel_signals_in(const sigset_t *set)
{
	return *(const unsigned long *)set;
}

static inline void kernel_put_signals(sigset_t *set, uint64_t signals)
{
	*(unsigned long *)set = signals;
}

/* Whether a set means "any signal", and not ours in particular. */
static inline bool kernel_is_blanket_set(uint64_t signals)
{
	return __builtin_popcountll(signals) >= 20;
}

/* Returns the mask as it was. */
static inline uint64_t kernel_change_mask(int how, uint64_t signals)
{
	uint64_t earlier = 0;

	raw_syscall(SYS_rt_sigprocmask, how, &signals, &earlier, sizeof signals);
	return earlier;
}

/* As the unused fifth argument of rt_sigprocmask. A tick that comes as the call returns finds it in
 * the register, and knows that the time before was the host's. */
#define MASK_CHANGE_FOR_HOST 0x686f7374

static inline uint64_t kernel_change_mask_for_host(int how, uint64_t signals)
{
	uint64_t earlier = 0;

	raw_syscall(SYS_rt_sigprocmask, how, &signals, &earlier, sizeof signals,
		    MASK_CHANGE_FOR_HOST);
	return earlier;
}

/* libc keeps this signal for itself, and lets no program block it. */
#define LIBC_CANCEL_SIGNAL 32

/* Whether a handler of ours takes SIGBUS, which a ring gives once someone has truncated it. */
bool kernel_bus_errors_are_caught(void);
void kernel_set_bus_errors_caught(bool are_caught);

/* For work that no handler of the host may interrupt. Blocks every signal, but for SIGBUS while
 * that is caught: a fault with its signal blocked kills. Returns the mask as it was. */
uint64_t kernel_block_signals(void);

/* Whether kernel_block_signals() has made this mask. */
static inline bool kernel_is_critical_mask(uint64_t mask)
{
	return mask & SIGNAL_BIT(LIBC_CANCEL_SIGNAL) && !(mask & SIGNAL_BIT(SIGBUS));
}

/* Makes a signal pending again that was the host's, and that we took. It must be blocked. */
void kernel_send_again(int number, const siginfo_t *info);

/* The kernel's encoding: the complement of the id, then "one thread" and "scheduler time". */
static inline clockid_t kernel_thread_clock(uint32_t tid)
{
	return (clockid_t)(~tid << 3 | 6);
}

/* 0 when the clock can't be read, as when its thread is gone. */
uint64_t kernel_clock_ns(clockid_t clock);

/* Ordinary thread. Lets kernel_wall_time_ns() go without a system call. */
void kernel_find_fast_clock(void);
/* Takes that back for good: the host is about to make reading the time stamp counter a fault. */
void kernel_avoid_fast_clock(void);
uint64_t kernel_wall_time_ns(void);

static inline struct timespec kernel_timespec(uint64_t time_ns)
{
	return (struct timespec){(time_t)(time_ns / NS_PER_SECOND),
				 (long)(time_ns % NS_PER_SECOND)};
}

unsigned kernel_major_version(void);
void kernel_sleep_ns(uint64_t duration_ns);
/* Fit for ids that must not repeat, but not for secrets. */
void kernel_random(void *bytes, size_t size);

/* Calls visit() for each entry of a folder in /proc whose name is a number, and passes the
 * descriptor that the folder is open as. Returns how many there were, or -errno. */
long kernel_list_numbers(const char *folder, void (*visit)(uint32_t number, int folder_fd));

/* Whether the calling thread has a seccomp filter to beware of. */
bool kernel_may_kill(void);
/* Ordinary thread. Whether attempt() returns true without getting the process killed: under a
 * seccomp filter it runs in a disposable child, of which the host hears nothing. */
bool kernel_allows(bool (*attempt)(void));
/* The same, but always in a child, which attempt() may change as it likes. */
bool kernel_try_in_child(bool (*attempt)(void));
/* As kernel_allows(), for system calls that may fail, so long as they don't kill. */
bool kernel_tolerates(const long *calls, size_t count);

/* At load. Valgrind stands in for the kernel, and takes some of our ways for the host's errors. */
void kernel_look_for_valgrind(void);
bool kernel_is_valgrind(void);

#endif
