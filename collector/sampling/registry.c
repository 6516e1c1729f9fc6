#include "collector/sampling/registry.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/timer.h"
#include "collector/tags/assigned_tags.h"

#include <fcntl.h>
#include <sys/stat.h>

#define BUCKET_COUNT 512

static struct thread *buckets[BUCKET_COUNT];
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

/* Arms the threads that went without a timer, for as long as one can be spared. */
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

bool registry_is_sampling(void)
{
	return sampling;
}

void registry_start_sampling(void)
{
	sampling = true;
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

static void adopt(uint32_t tid, int folder_fd)
{
	(void)folder_fd;
	/* A /proc of another PID namespace lists ids that aren't ours. */
	if (registry_find(tid) || own_time_is_of_thread(tid) ||
	    raw_syscall(SYS_tgkill, kernel_pid(), tid, 0) < 0)
		return;

	struct thread *thread = registry_add(tid);
	if (!thread)
		return;
	thread->is_foreign = true;
	thread->may_block_ticks = true;
	if (sampling)
		timer_arm(thread, cpu_time_of(tid));
}

void registry_renew_signals(void)
{
	int reserved = sampling && reserved_signal_was_taken() ? reserved_signal_take() : 0;

	for (size_t i = 0; reserved && i < BUCKET_COUNT; i++)
		for (struct thread *thread = buckets[i]; thread; thread = thread->next)
			if (thread->timer_signal != TIMER_SIGNAL &&
			    thread->timer_signal != reserved)
				timer_renew_signal(thread);
}

static void rescue_stalled_threads(void)
{
	for (size_t i = 0; sampling && i < BUCKET_COUNT; i++) {
		for (struct thread *thread = buckets[i]; thread; thread = thread->next) {
			if (thread->may_block_ticks || !timer_is_stalled(thread))
				continue;
			thread->may_block_ticks = thread->hides_its_mask = true;
			timer_renew_signal(thread);
		}
	}
	registry_renew_signals();
}

size_t registry_discover(void)
{
	drop_ended_threads();
	restore_timers();
	rescue_stalled_threads();
	kernel_list_numbers("/proc/self/task", adopt);
	return thread_count;
}

static int find_missing_time(void *unused)
{
	(void)unused;
	struct stat tasks = {0};

	/* Listing takes one of the host's descriptors for a moment, so first we count. */
	raw_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0);
	if (sampling && tasks.st_nlink > 2 && tasks.st_nlink - 2 != thread_count)
		registry_discover();
	else
		rescue_stalled_threads();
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
	survivor->is_booking = false;
	atomic_store(&survivor->timer_serial, 0);
	atomic_store(&survivor->handlers_inside, 0);
	insert(survivor);
}
