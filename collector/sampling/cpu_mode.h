/*
 * Tells whether the kernel's tick that raised a timer's signal fell in user code or in the kernel.
 * The signal itself always arrives in user code, on the way back. Safe in a handler.
 *
 * The registers show how the thread came back: from a system call, from a page fault, or from the
 * tick's own interrupt. Where they leave doubt, the kernel's count of the thread's user and system
 * ticks decides, which is also what getrusage reports.
 */
#ifndef COLLECTOR_SAMPLING_CPU_MODE_H
#define COLLECTOR_SAMPLING_CPU_MODE_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

struct cpu_mode_state {
	uint64_t unread_ns; /* the weight of the samples since the kernel's counts were read */
	/* Kernel time by those counts, less that of the samples that were marked as the kernel's.
	 */
	int64_t owed_ns;
	uint64_t user_ns; /* the counts at that reading */
	uint64_t total_ns;
	uint64_t streak_start_ns; /* user_ns at the last tick in the kernel */
};

/* A `tid` of 0 stands for a thread whose time counts from its birth. */
void cpu_mode_begin(struct cpu_mode_state *state, uint32_t tid);
/* On the thread itself, for a sample of this weight. */
bool cpu_mode_sample_is_kernel(struct cpu_mode_state *state, const ucontext_t *context,
			       uint64_t weight_ns);

struct cpu_mode_tick {
	bool is_kernel;
	uint64_t user_ns; /* that the kernel has counted since the last call */
};

/* Instead of that, for a thread whose timer fires on each of the kernel's ticks.
 * `may_be_own_signal` says that the tick may have fallen in the delivery of our last signal. */
struct cpu_mode_tick cpu_mode_of_tick(struct cpu_mode_state *state, const ucontext_t *context,
				      bool may_be_own_signal);
/* On the thread itself. The user time that the kernel has counted since a tick last found the
 * thread in the kernel. */
uint64_t cpu_mode_user_streak_ns(const struct cpu_mode_state *state);

#endif
