/*
 * What the collector keeps for one thread. It sits above a stack of its own:
 *
 *   guard | work stack | rest of the signal stack | struct thread
 *
 * These blocks are reused but never unmapped, so a late signal's pointer to one is always good.
 */
#ifndef COLLECTOR_SAMPLING_THREAD_H
#define COLLECTOR_SAMPLING_THREAD_H

#include "collector/sampling/cpu_mode.h"
#include "collector/tags/thread_tags.h"
#include "collector/unwind/unwind.h"
#include "shm/ring/span_layout.h"

/* The work stack, and 16 KiB for the kernel's frame, which takes 12 KiB with AMX. */
#define THREAD_SIGNAL_STACK_BYTES (80U * 1024)
/* Where our handler moves when the signal arrived on some other stack. */
#define THREAD_WORK_STACK_BYTES (64U * 1024)
#define THREAD_RECENT_FRAMES 128
#define THREAD_OBSERVER_BYTES (30U * 1024)

/* From this size up, one more signal frame is unlikely to be the one too many. */
#define THREAD_ROOMY_STACK_BYTES (64U * 1024)

/* Reasons why a thread must get no tick. Its time is still accounted for. */
enum thread_refusal {
	REFUSAL_TINY_STACK = 1 << 0, /* its alternate stack can't hold a signal frame */
	/* It reads SIGPROF from a signalfd, which we can't filter. It may still get a reserved
	 * signal. */
	REFUSAL_SIGNALFD = 1 << 1,
};

/* For rates above the kernel's tick. It belongs to the handler, as accounted_ns does. */
struct thread_perf {
	void *page;  /* the mapping that keeps its perf event alive; NULL when it has none */
	bool is_due; /* it is to get an event at its timer's next tick */
	bool may_get_sigprof; /* from its event, or from one that has just been closed */
	uint16_t slot;        /* 1 + its place among the threads with events, or 0 */
	uint32_t budget;      /* the signals after which the event stops; 0 for no limit */
	/* CPU time past accounted_ns that awaits a sample. */
	uint64_t held_user_ns;
	uint64_t held_kernel_ns;
	uint64_t debt_ns; /* by how much its records have run ahead of its CPU clock */
	/* By the wall clock. */
	uint64_t last_signal_ns;
	uint64_t last_reading_ns; /* of its CPU clock */
	uint64_t last_cost_ns;    /* of a sample */
	uint64_t rest_began_ns;
	uint64_t rest_ns; /* for which no sample is taken */
	uint64_t skipped_ticks;
};

struct thread;

/* See collector/spans/start_clock.h. */
struct start_clock {
	uint64_t base_ns; /* the clock and the counter, as last read together */
	uint64_t base_ticks;
	uint64_t pace;         /* nanoseconds in 2^32 ticks */
	uint64_t usable_ticks; /* from the base; 0 unless the pace is steady */
	uint64_t last_ns;
};

/* For collector/spans. Only the thread itself writes it. */
struct thread_spans {
	struct start_clock clock;
	uint64_t unsaved_since_ns; /* the start of its first span since its tags were saved, or 0 */
	void (*before_thread_end)(struct thread *thread); /* NULL until its first span */
	uint16_t slot_hint;                               /* the slot that its last span had */
	_Atomic bool is_in_table;
	bool has_some; /* its tags may have entries about spans */
	/* If they are known to have just one span, the size of its entries and its ref. Else 0. */
	uint8_t only_bytes;
	uint8_t next_names; /* the names that are waiting for its next span; see span.h */
	_Alignas(8) struct span_ref only;
};

struct thread {
	/* A signal counts as a tick only if it carries this number, which is 0 while there is no
	 * timer. The thread that clears it waits until handlers_inside is 0, and then owns the
	 * fields that the handler writes. */
	_Atomic uint32_t timer_serial;
	_Atomic uint32_t handlers_inside;
	uint32_t tid;
	uint32_t lane_rotation;
	uint32_t recent_frame_count;
	uint64_t next_weight_ns; /* the length of the timer's current period */
	uint64_t accounted_ns;   /* the value of its CPU clock that its records add up to */
	struct cpu_mode_state mode;
	struct thread_perf perf;
	struct stack_bounds stack;
	uintptr_t pthread;      /* 0 when unknown */
	void *interpreter_word; /* for a binding's own use */
	bool signal_stack_was_set_up;
	/* The signals that it blocks, as far as our interposers have seen. Written by the thread
	 * itself. */
	_Atomic uint64_t known_mask;
	struct thread_spans spans;

	/* Under the lock. */
	int timer_id;
	uint8_t timer_signal;            /* what its last timer sent, or 0 */
	uint8_t refusals;                /* enum thread_refusal */
	bool may_block_ticks;            /* it has blocked SIGPROF at some time, or we can't know */
	uint8_t returns_to_timer_signal; /* moves back to SIGPROF, for guarded handlers */
	bool hides_its_mask;             /* it has blocked SIGPROF by a raw system call */
	/* The host's handlers on that stack block only SIGPROF, so the thread must get no reserved
	 * signal. */
	bool has_small_signal_stack;
	bool is_accounting;      /* accounted_ns is in use, whether or not there is a timer */
	bool is_foreign;         /* found in /proc, so we are not notified when it ends */
	bool is_first;           /* it is the first thread, so its start routine has no callers */
	uintptr_t start_routine; /* 0 when unknown */
	uint64_t start_frame;
	struct thread *next;

	/* The buffer for a sample's frames. The next sample uses them as a hint for prefetching. */
	uint64_t recent_frames[THREAD_RECENT_FRAMES];
	struct thread_tags tags;
	/* For the timer_observer's own use. Pages that it leaves untouched cost nothing. */
	_Alignas(16) char observer_room[THREAD_OBSERVER_BYTES];
};

static inline char *thread_signal_stack(const struct thread *thread)
{
	return (char *)thread - THREAD_SIGNAL_STACK_BYTES;
}

/* Under the lock. NULL when the host has no memory to spare. */
struct thread *thread_new(uint32_t tid);
void thread_free(struct thread *thread);
/* In a forked child. */
void thread_forget_free_blocks(void);

/* Whether the kernel can deliver our signal on a stack of this size. */
bool thread_stack_holds_a_signal(size_t size);

static inline stack_t thread_signal_stack_range(const struct thread *thread)
{
	return (stack_t){.ss_sp = thread_signal_stack(thread),
			 .ss_size = THREAD_SIGNAL_STACK_BYTES};
}

/* Call on the thread itself. Installs our signal stack, even in place of the host's. Returns 0 or
 * -errno. */
int thread_impose_signal_stack(struct thread *thread, stack_t *earlier);
/* On the thread itself. Neither touches an alternate stack that is the host's. */
void thread_install_signal_stack(struct thread *thread);
void thread_remove_signal_stack(const struct thread *thread);

#endif
