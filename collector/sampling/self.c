#include "collector/sampling/self.h"
#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/sample.h"
#include "collector/sampling/timer.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>

/* The kernel keeps other mappings at least this far below the first thread's stack. */
#define FIRST_STACK_GAP_BYTES (128UL << 20)
/* Covers what libc keeps above the point from which we measure a stack. */
#define STACK_MARGIN_BYTES 8192

_Thread_local struct thread *self_thread;
_Atomic uint32_t self_threads_starting;

static pthread_key_t end_key;
static bool has_end_key;
static void (*process_may_end)(void);
static _Atomic bool first_has_ended;
static _Atomic uint32_t registered_count;

struct registration {
	struct stack_bounds stack;
	uintptr_t start_routine;
	const struct registers *caller; /* only for a new thread */
	bool is_first;
	uint64_t mask;
};

bool self_awaits_last_thread(void)
{
	/* Read in this order, since a thread registers before it stops counting as starting. */
	return atomic_load(&first_has_ended) && (recording.observer || recording.needs_helper) &&
	       (atomic_load(&self_threads_starting) > 0 || atomic_load(&registered_count) > 0);
}

/* Returns true if this is the last thread whose end we will be notified of. */
static int leave(void *argument)
{
	struct thread *thread = argument;
	bool is_first = thread->tid == kernel_pid();
	bool was_awaited = self_awaits_last_thread();

	if (is_first)
		atomic_store(&first_has_ended, true);
	atomic_fetch_sub(&registered_count, 1);
	thread_remove_signal_stack(thread);
	registry_remove(thread);
	return (is_first || was_awaited) && !self_awaits_last_thread();
}

static void on_thread_end(void *unused)
{
	(void)unused;
	struct thread *thread = self_thread;

	if (!thread || !process_is_ours())
		return;
	if (thread->spans.before_thread_end)
		thread->spans.before_thread_end(thread);
	self_thread = NULL;
	if (lock_run(leave, thread))
		process_may_end();
}

bool self_first_thread_has_ended(void)
{
	return atomic_load(&first_has_ended);
}

void self_init(void (*before_last_thread_ends)(void))
{
	process_may_end = before_last_thread_ends;
	has_end_key = pthread_key_create(&end_key, on_thread_end) == 0;
}

static int enter(void *argument)
{
	const struct registration *self = argument;
	uint32_t tid = kernel_tid();
	struct thread *thread = registry_find(tid);
	bool is_unaccounted = !thread && self->caller;

	/* A handler of the host may have got here first. */
	if (self_thread)
		return 0;
	if (thread) {
		timer_disarm(thread);
		thread->tags.sets[thread->tags.in_force].size = 0;
	} else {
		thread = registry_add(tid);
		if (!thread)
			return -ENOMEM;
	}
	thread->is_foreign = false;
	thread->is_first = self->is_first;
	thread->may_block_ticks =
		self->mask & SIGNAL_BIT(TIMER_SIGNAL) && !guarded_handlers_can_run(self->mask);
	atomic_store(&thread->known_mask, self->mask);
	thread->stack = self->stack;
	thread->pthread = (uintptr_t)pthread_self();
	thread->interpreter_word = NULL;
	thread->start_routine = self->start_routine;
	thread->start_frame = 0;
	self_thread = thread;
	atomic_fetch_add(&registered_count, 1);
	if (!registry_is_sampling())
		return 0;

	thread_install_signal_stack(thread);
	if (self->caller)
		sample_learn_thread_root(self->caller, self->stack);
	timer_arm(thread, is_unaccounted ? 0 : kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID));
	return 0;
}

static void register_thread(struct registration *self)
{
	/* Any value but NULL makes on_thread_end() run. pthread_setspecific may allocate, so it is
	 * called outside the lock. */
	if (!has_end_key || !process_is_ours() || pthread_setspecific(end_key, &end_key) != 0)
		return;
	self->mask = kernel_change_mask(SIG_BLOCK, 0);
	lock_run(enter, self);
}

static int note_blocking(void *unused)
{
	(void)unused;
	self_thread->may_block_ticks = true;
	timer_renew_signal(self_thread);
	return 0;
}

void self_before_unblocking(uint64_t signals)
{
	struct thread *thread = self_thread;

	if (thread &&
	    timer_endangers_handler(thread,
				    atomic_fetch_and(&thread->known_mask, ~signals) & ~signals) &&
	    process_is_ours())
		registry_protect_handlers(signals);
}

void self_after_blocking(uint64_t earlier_mask, uint64_t mask)
{
	struct thread *thread = self_thread;

	/* If SIGPROF was already blocked, the thread may be inside a guarded handler. */
	if (!thread || (earlier_mask & SIGNAL_BIT(TIMER_SIGNAL) && guarded_handlers_can_run(0)))
		return;
	atomic_store(&thread->known_mask, mask);
	if (mask & SIGNAL_BIT(TIMER_SIGNAL) && !thread->may_block_ticks &&
	    !guarded_handlers_can_run(mask) && process_is_ours())
		lock_run(note_blocking, NULL);
}

static void open_timer_signal(uint64_t mask)
{
	int number = self_thread ? self_thread->timer_signal : 0;

	if (number && mask & RESERVED_SIGNALS & SIGNAL_BIT(number))
		kernel_change_mask(SIG_UNBLOCK, SIGNAL_BIT(number));
}

void self_open_timer_signal(void)
{
	open_timer_signal(kernel_change_mask(SIG_BLOCK, 0));
}

static int note_signal_stack(void *is_small)
{
	self_thread->has_small_signal_stack = *(bool *)is_small;
	timer_renew_signal(self_thread);
	return 0;
}

void self_note_signal_stack(bool is_small)
{
	const struct thread *thread = is_small ? self_register() : self_thread;

	if (thread && thread->has_small_signal_stack != is_small && process_is_ours())
		lock_run(note_signal_stack, &is_small);
}

static int renew_signals(void *unused)
{
	(void)unused;
	registry_renew_signals();
	return 0;
}

void self_renew_reserved_signal(void)
{
	if (reserved_signal_was_taken() && process_is_ours())
		lock_run(renew_signals, NULL);
}

static int discard_ticks(void *blocked)
{
	struct thread *thread = registry_find(kernel_tid());

	/* If the exec fails, the thread gets another at its next tick. */
	if (thread)
		timer_drop_event(thread);
	for (int number = 1; number < NSIG && perf_event_may_discard(); number++)
		if (*(uint64_t *)blocked & SIGNAL_BIT(number))
			timer_discard_pending(number);
	return 0;
}

void self_before_exec(void)
{
	if (!perf_event_was_used() || !process_is_ours())
		return;

	/* A signal that is not blocked arrives before the thread enters the kernel. */
	uint64_t blocked =
		kernel_change_mask(SIG_BLOCK, 0) & (SIGNAL_BIT(TIMER_SIGNAL) | RESERVED_SIGNALS);
	if (blocked)
		lock_run(discard_ticks, &blocked);
}

static int set_refusals(void *refusals)
{
	timer_disarm(self_thread);
	self_thread->refusals = *(uint8_t *)refusals;
	if (registry_is_sampling())
		timer_arm(self_thread, kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID));
	return 0;
}

void self_refuse_ticks(enum thread_refusal reason, bool refuses)
{
	const struct thread *thread = refuses ? self_register() : self_thread;
	uint8_t refusals = !thread   ? 0
			   : refuses ? thread->refusals | reason
				     : thread->refusals & ~reason;

	if (thread && refusals != thread->refusals && process_is_ours())
		lock_run(set_refusals, &refusals);
}

size_t self_stack_bytes_of(const pthread_attr_t *attributes)
{
	pthread_attr_t defaults;
	size_t size = 0;

	if (attributes) {
		pthread_attr_getstacksize(attributes, &size);
	} else if (pthread_attr_init(&defaults) == 0) {
		pthread_attr_getstacksize(&defaults, &size);
		pthread_attr_destroy(&defaults);
	}
	return size;
}

void self_register_new(uintptr_t start_routine, size_t stack_bytes, const struct registers *caller)
{
	/* glibc keeps its thread descriptor at the top of the thread's stack; musl may not. Calling
	 * pthread_getattr_np instead would allocate, and so create a malloc arena for a thread that
	 * may never need one. */
	uintptr_t top = LIBC_IS_MUSL ? caller->value[REGISTER_SP] : (uintptr_t)pthread_self();
	struct registration self = {.start_routine = start_routine, .caller = caller};

	if (top - caller->value[REGISTER_SP] < stack_bytes && stack_bytes > STACK_MARGIN_BYTES)
		self.stack = (struct stack_bounds){top - stack_bytes + STACK_MARGIN_BYTES, top};
	ringprof_heap_mute();
	register_thread(&self);
	open_timer_signal(self.mask);
	ringprof_heap_unmute();
}

static struct stack_bounds first_stack(void)
{
	struct rlimit limit = {0};
	uintptr_t top = getauxval(AT_RANDOM); /* the kernel put these bytes above the first frame */

	raw_syscall(SYS_prlimit64, 0, RLIMIT_STACK, 0, &limit);
	size_t size =
		limit.rlim_cur < FIRST_STACK_GAP_BYTES ? limit.rlim_cur : FIRST_STACK_GAP_BYTES;
	return (struct stack_bounds){top > size ? top - size : top, top};
}

static struct stack_bounds stack_by_asking_libc(void)
{
	pthread_attr_t attributes;
	void *low = NULL;
	size_t size = 0;

	if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
		pthread_attr_getstack(&attributes, &low, &size);
		pthread_attr_destroy(&attributes);
	}
	return (struct stack_bounds){(uintptr_t)low, (uintptr_t)low + size};
}

struct thread *self_register(void)
{
	if (self_thread || !process_is_ours())
		return self_thread;

	int saved_errno = errno;
	struct registration self = {.is_first = kernel_tid() == kernel_pid()};
	ringprof_heap_mute();
	self.stack = self.is_first ? first_stack() : stack_by_asking_libc();
	self.start_routine = self.is_first ? getauxval(AT_ENTRY) : 0;
	register_thread(&self);
	ringprof_heap_unmute();
	errno = saved_errno;
	return self_thread;
}

void self_register_after_fork(void)
{
	atomic_store(&self_threads_starting, 0);
	atomic_store(&first_has_ended, false);
	atomic_store(&registered_count, self_thread != NULL);
	registry_reset(self_thread);
	if (self_thread)
		return;

	/* If the thread had been found by its id alone, it keeps its old signal stack, which is now
	 * in no list and so is never reused. */
	struct thread *thread = registry_add(kernel_tid());
	if (thread)
		thread->is_foreign = thread->may_block_ticks = true;
}
