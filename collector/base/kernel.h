/* Thin wrappers around system calls. They are safe in a handler and after fork, and keep errno. */
#ifndef COLLECTOR_BASE_KERNEL_H
#define COLLECTOR_BASE_KERNEL_H

#include "shm/base/clock.h"
#include "shm/base/raw_syscall.h"

#include <signal.h>
#include <stdatomic.h>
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

/* The kernel's struct sigaction, on both architectures. All zeros is the default action. */
struct kernel_action {
	void (*handler)(int, siginfo_t *, void *);
	uint64_t flags;
	void (*restorer)(void);
	uint64_t mask;
};

/* Whether an action's handler is a function, and neither SIG_DFL nor SIG_IGN. */
static inline bool kernel_is_function(void (*handler)(int, siginfo_t *, void *))
{
	return (uintptr_t)handler > (uintptr_t)SIG_IGN;
}

/* The action that the kernel holds, which may be ours and not the host's. */
static inline struct kernel_action kernel_action_of(int number)
{
	struct kernel_action action = {0};

	raw_syscall(SYS_rt_sigaction, number, 0, &action, sizeof action.mask);
	return action;
}

/* The signals that the kernel knows, out of libc's larger set. */
static inline uint64_t kernel_signals_in(const sigset_t *set)
{
	return *(const unsigned long *)set;
}

static inline void kernel_put_signals(sigset_t *set, uint64_t signals)
{
	*(unsigned long *)set = signals;
}

/* Whether a set is so large that it means "any signal", and not ours in particular. */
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

/* Passed as the unused fifth argument of rt_sigprocmask. A tick that arrives as the call returns
 * finds it in the register, and so charges the time to the host and not to us. */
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

/* Whether our handler catches SIGBUS, which is raised by touching a truncated ring. */
bool kernel_bus_errors_are_caught(void);
void kernel_set_bus_errors_caught(bool are_caught);

/* Begins a critical section that no handler of the host may interrupt. Blocks every signal except
 * SIGBUS while we catch that, since a fault whose signal is blocked kills the process. Returns the
 * previous mask. */
uint64_t kernel_block_signals(void);

/* Whether kernel_block_signals() has made this mask. */
static inline bool kernel_is_critical_mask(uint64_t mask)
{
	return mask & SIGNAL_BIT(LIBC_CANCEL_SIGNAL) && !(mask & SIGNAL_BIT(SIGBUS));
}

/* Makes a signal of the host's pending again, after we have dequeued it. It must be blocked. */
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
/* Undoes that permanently. The host is about to make reading the time stamp counter fault. */
void kernel_avoid_fast_clock(void);
uint64_t kernel_wall_time_ns(void);

typedef int kernel_clock_function(clockid_t clock, struct timespec *now);
/* libc's clock_gettime, or NULL. Only for the functions below. */
extern kernel_clock_function *_Atomic kernel_fast_clock;

static inline bool kernel_has_fast_clock(void)
{
	return atomic_load_explicit(&kernel_fast_clock, memory_order_relaxed) != NULL;
}

static inline __attribute__((always_inline)) uint64_t kernel_read_fast_ns(clockid_t id)
{
	kernel_clock_function *clock =
		atomic_load_explicit(&kernel_fast_clock, memory_order_relaxed);
	struct timespec now;

	if (__builtin_expect(clock && clock(id, &now) == 0, 1))
		return timespec_ns(now);
	return kernel_clock_ns(id);
}

/* The wall time as of the kernel's last tick, which is cheaper to read. */
static inline uint64_t kernel_coarse_time_ns(void)
{
	return kernel_read_fast_ns(CLOCK_REALTIME_COARSE);
}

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
/* Safe anywhere. The threads of this process, the helper thread included. 0 without /proc. */
uint32_t kernel_count_threads(void);
/* The CPUs that the calling thread may run on. 0 when unknown, as under a seccomp filter. */
uint32_t kernel_count_cores(void);

/* Whether the calling thread is under a seccomp filter, which might kill it for a system call. */
bool kernel_may_kill(void);
/* Ordinary thread. Whether attempt() returns true without getting the process killed. Under a
 * seccomp filter it runs in a disposable child, which the host does not see. */
bool kernel_allows(bool (*attempt)(void));
/* The same, but always in a child, which attempt() may change as it likes. */
bool kernel_try_in_child(bool (*attempt)(void));
/* As kernel_allows(), for system calls that may fail, so long as they don't kill. */
bool kernel_tolerates(const long *calls, size_t count);

/* At load. Valgrind emulates the kernel, and reports some of our techniques as errors in the
 * host. */
void kernel_look_for_valgrind(void);
bool kernel_is_valgrind(void);

#endif
