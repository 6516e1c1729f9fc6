#include "collector/sampling/registry.h"
#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "collector/base/lock.h"
#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/timer.h"
#include "collector/tags/assigned_tags.h"

#define BUCKET_COUNT 512
/* Moving a timer to another signal costs microseconds. After this many moves, a thread stays with
 * SIGPROF. */
#define MAX_RETURNS_TO_TIMER_SIGNAL 100

static struct thread *buckets[BUCKET_COUNT];
static bool has_found_guarded_handlers;
static uint32_t thread_count;
static bool sampling;

static struct thread **link_to(uint32_t tid)
{
	struct thread **link = &buckets[tid % BUCKET_COUNT];

	while (*link && (*link)->tid != tid)
		link = &(*link)->next;
	return link;
}

static void insert(struct thread *thread)
{
	thread->next = buckets[thread->tid % BUCKET_COUNT];
	buckets[thread->tid % BUCKET_COUNT] = thread;
	recording_set_thread_count(++thread_count);
}

static uint64_t cpu_time_of(uint32_t tid)
{
	return kernel_clock_ns(kernel_thread_clock(tid));
}

/* Gives timers to the threads that have none, for as long as the quota allows. */
static void restore_timers(void)
{
	if (!sampling || !timer_shortage_has_ended())
		return;
	for (size_t i = 0; i < BUCKET_COUNT; i++) {
		for (struct thread *thread = buckets[i]; thread; thread = thread->next) {
			if (atomic_load(&thread->timer_serial) || thread->refusals ||
			    !timer_disarm(thread))
				continue;

			uint64_t now_ns = cpu_time_of(thread->tid);
			if (now_ns == 0) /* it has ended */
				continue;
			timer_arm(thread, now_ns);
			if (!atomic_load(&thread->timer_serial))
				return;
		}
	}
}

bool registry_give_up_timer(void)
{
	for (size_t i = 0; sampling && i < BUCKET_COUNT; i++) {
		for (struct thread *thread = buckets[i]; thread; thread = thread->next) {
			if (atomic_load(&thread->timer_serial)) {
				timer_give_up(thread);
				return true;
			}
		}
	}
	return false;
}

struct thread *registry_add(uint32_t tid)
{
	struct thread *thread = thread_new(tid);

	restore_timers();
	if (thread)
		insert(thread);
	else if (sampling)
		writer_count(&recording.writer, COUNTER_THREADS_UNARMED, 1);
	return thread;
}

struct thread *registry_find(uint32_t tid)
{
	return *link_to(tid);
}

struct thread *registry_find_pthread(uintptr_t pthread)
{
	for (size_t i = 0; pthread && i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			if (thread->pthread == pthread)
				return thread;
	return NULL;
}

void registry_remove(struct thread *thread)
{
	bool is_idle = timer_disarm(thread);

	assigned_tags_clear(thread->tid);
	*link_to(thread->tid) = thread->next;
	recording_set_thread_count(--thread_count);
	if (is_idle)
		thread_free(thread);
}

uint32_t registry_count(void)
{
	return thread_count;
}

bool registry_has(bool (*test)(const struct thread *thread))
{
	for (size_t i = 0; i < BUCKET_COUNT; i++)
		for (const struct thread *thread = buckets[i]; thread; thread = thread->next)
			if (test(thread))
				return true;
	return false;
}

bool registry_is_sampling(void)
{
	return sampling;
}

void registry_start_sampling(void)
{
	sampling = true;
	recording.needs_perf_events = perf_event_plan(recording.period_ns);
	recording_set_thread_count(thread_count);
	own_time_resume();
	for (size_t i = 0; i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			timer_arm(thread, cpu_time_of(thread->tid));
}

bool registry_stop_sampling(void)
{
	bool all_idle = true;

	own_time_pause();
	sampling = false;
	for (size_t i = 0; i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			all_idle &= timer_disarm(thread);
	return all_idle;
}

static void drop_ended_threads(void)
{
	for (size_t i = 0; i < BUCKET_COUNT; i++) {
		for (struct thread *thread = buckets[i], *next; thread; thread = next) {
			next = thread->next;
			if (thread->is_foreign &&
			    raw_syscall(SYS_tgkill, kernel_pid(), thread->tid, 0) == -ESRCH)
				registry_remove(thread);
		}
	}
}

enum thread_maker {
	MAKER_UNKNOWN,
	MAKER_LIBC,
	MAKER_HOST /* by clone, perhaps with no room on its stack for a signal */
};

/* glibc registers a robust mutex list for each of its threads. A seccomp filter might kill us for
 * asking. */
static enum thread_maker maker_of(uint32_t tid)
{
	void *list = NULL;

	if (LIBC_IS_MUSL || kernel_may_kill() ||
	    raw_syscall(SYS_get_robust_list, tid, &list, &(size_t){0}) < 0)
		return MAKER_UNKNOWN;
	return list ? MAKER_LIBC : MAKER_HOST;
}

/* A /proc of another PID namespace lists ids that aren't ours. */
static bool is_new_thread(uint32_t tid)
{
	return !registry_find(tid) && !own_time_is_of_thread(tid) &&
	       raw_syscall(SYS_tgkill, kernel_pid(), tid, 0) == 0;
}

static void adopt(uint32_t tid, int folder_fd)
{
	struct thread *thread = is_new_thread(tid) ? registry_add(tid) : NULL;

	(void)folder_fd;
	if (!thread)
		return;
	/* Once per scan, however many threads it finds. */
	if (!has_found_guarded_handlers)
		guarded_handlers_find();
	has_found_guarded_handlers = true;
	thread->is_foreign = true;
	thread->may_block_ticks = true;
	thread->has_small_signal_stack = maker_of(tid) == MAKER_HOST;
	if (sampling)
		timer_arm(thread, cpu_time_of(tid));
}

static void adopt_if_libcs(uint32_t tid, int folder_fd)
{
	if (!registry_find(tid) && maker_of(tid) == MAKER_LIBC)
		adopt(tid, folder_fd);
}

static void return_to_timer_signal(struct thread *thread)
{
	timer_renew_signal(thread);
	if (thread->returns_to_timer_signal == MAX_RETURNS_TO_TIMER_SIGNAL)
		return;
	thread->returns_to_timer_signal++;
	thread->may_block_ticks = false;
}

static int protect_handlers(void *open_signals)
{
	struct thread *thread = registry_find(kernel_tid());

	if (!thread)
		return 0;
	atomic_fetch_and(&thread->known_mask, ~*(uint64_t *)open_signals);
	if (timer_endangers_handler(thread, atomic_load(&thread->known_mask)))
		return_to_timer_signal(thread);
	return 0;
}

void registry_protect_handlers(uint64_t open_signals)
{
	lock_run(protect_handlers, &open_signals);
}

void registry_renew_signals(void)
{
	int reserved = sampling && reserved_signal_was_taken() ? reserved_signal_take() : 0;

	for (size_t i = 0; reserved && i < BUCKET_COUNT; i++) {
		for (struct thread *thread = buckets[i]; thread; thread = thread->next) {
			if (timer_endangers_handler(thread, atomic_load(&thread->known_mask)))
				return_to_timer_signal(thread);
			else if (thread->timer_signal != TIMER_SIGNAL &&
				 thread->timer_signal != reserved)
				timer_renew_signal(thread);
		}
	}
}

void registry_drop_unsafe_events(void)
{
	for (size_t i = 0; sampling && perf_event_was_used() && i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			if (perf_event_must_close(thread))
				timer_drop_event(thread);
}

static int renew_own_event(void *unused)
{
	(void)unused;
	struct thread *thread = registry_find(kernel_tid());

	if (thread)
		timer_renew_event(thread);
	return 0;
}

void registry_renew_own_event(void)
{
	lock_run(renew_own_event, NULL);
}

static void unstall(struct thread *thread)
{
	/* For an instant after it starts, a thread of libc's looks like one made by a raw clone. */
	if (thread->is_foreign && thread->has_small_signal_stack) {
		if (!timer_is_stalled(thread) || maker_of(thread->tid) != MAKER_LIBC)
			return;
		thread->has_small_signal_stack = false;
	} else if (thread->may_block_ticks || guarded_handlers_can_run(0) ||
		   !timer_is_stalled(thread)) {
		return;
	}
	thread->may_block_ticks = thread->hides_its_mask = true;
	timer_renew_signal(thread);
}

static void unstall_threads(void)
{
	for (size_t i = 0; sampling && i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			unstall(thread);
	registry_renew_signals();
}

static void discover(void (*take)(uint32_t tid, int folder_fd))
{
	drop_ended_threads();
	restore_timers();
	has_found_guarded_handlers = false;
	kernel_list_numbers("/proc/self/task", take);
	unstall_threads();
}

size_t registry_discover(void)
{
	discover(adopt);
	return thread_count;
}

static int find_missing_time(void *unused)
{
	(void)unused;
	uint32_t threads = kernel_count_threads();

	/* Listing the threads uses one of the host's descriptors for a moment, so compare the count
	 * first. */
	if (sampling && threads && threads != thread_count)
		discover(adopt_if_libcs);
	else
		unstall_threads();
	return 0;
}

void registry_find_missing_time(void)
{
	if (!own_time_has_thread())
		lock_run(find_missing_time, NULL);
}

void registry_reset(struct thread *survivor)
{
	/* The other threads' blocks are left alone: the fork may have caught a list half changed,
	 * and the child pays nothing for pages that it never touches. */
	memset(buckets, 0, sizeof buckets);
	thread_count = 0;
	sampling = false;
	thread_forget_free_blocks();
	timer_forget_all();
	own_time_forget();
	assigned_tags_after_fork(survivor ? survivor->tid : 0, kernel_tid());
	if (!survivor)
		return;
	survivor->tid = kernel_tid();
	survivor->is_accounting = false;
	survivor->perf = (struct thread_perf){0};
	atomic_store(&survivor->timer_serial, 0);
	atomic_store(&survivor->handlers_inside, 0);
	insert(survivor);
}
