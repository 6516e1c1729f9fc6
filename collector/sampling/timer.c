#include "collector/sampling/timer.h"
#include "collector/base/kernel.h"
#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/limit_notices.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/perf_sample.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"
#include "collector/sampling/timer_quota.h"
#include "collector/unwind/modules.h"
#include "shm/base/hot_path.h"

/* A timer's value holds a signature, its thread's page-aligned address, and a serial number. The
 * kernel's timer id could serve as the serial number, but emulators don't pass it on. */
#define POINTER_BITS 48
#define SERIAL_MASK UINT64_C(4095)
/* A handler takes microseconds, unless its thread is starved or held by a debugger. */
#define HANDLER_WAIT_NS NS_PER_SECOND
#define HANDLER_POLL_NS 20000
/* Timers fire on the kernel's tick, and a thread that shares a core can miss several. */
#define LONGEST_LATENESS_NS (50 * NS_PER_MS)

#ifndef sigev_notify_thread_id /* before glibc 2.41 */
#define sigev_notify_thread_id _sigev_un._tid
#endif

static uint64_t random_state;
static uint32_t timers_held;
static bool some_went_without;

/* Set in the top bits of our timers' values. No pointer of the host's has them, and a second copy
 * of the collector has others. */
static uint64_t signature(void)
{
	return ((uintptr_t)&random_state >> 12 | 0x8000) << POINTER_BITS;
}

HOT_CODE struct thread *timer_thread_of(const siginfo_t *info)
{
	uint64_t value = (uintptr_t)info->si_value.sival_ptr ^ signature();

	return info->si_code == SI_TIMER && value >> POINTER_BITS == 0
		       ? (struct thread *)(value & ~SERIAL_MASK)
		       : NULL;
}

bool timer_sent(const siginfo_t *info)
{
	return timer_thread_of(info) || perf_event_sent(info);
}

/* The only way to tell whose signal is pending is to dequeue it. One of the host's is then put
 * back. Our ticks are pending for the thread, and so come before any signal that is pending for the
 * process. */
bool timer_discard_pending(int number)
{
	const uint64_t ours = SIGNAL_BIT(number);
	siginfo_t info = {0};

	while (raw_syscall(SYS_rt_sigtimedwait, &ours, &info, &(struct timespec){0}, sizeof ours) >
	       0) {
		if (!timer_sent(&info)) {
			kernel_send_again(number, &info);
			return true;
		}
	}
	return false;
}

HOT_CODE bool timer_is_current(const struct thread *thread, const siginfo_t *info)
{
	return atomic_load(&thread->timer_serial) ==
	       ((uintptr_t)info->si_value.sival_ptr & SERIAL_MASK);
}

/* A random first period gives brief threads a chance, and threads in step different phases. */
static uint64_t first_period_ns(const struct thread *thread)
{
	random_state = (random_state ^ kernel_wall_time_ns() ^ thread->tid) *
			       UINT64_C(6364136223846793005) +
		       1;
	return 1 + (random_state >> 32) % recording.interval_ns;
}

static void report_shortage(void)
{
	some_went_without = true;
	limit_notice_timers();
}

static bool create_timer(struct thread *thread, const struct sigevent *event)
{
	if (!timer_quota_allows(timers_held)) {
		report_shortage();
		return false;
	}

	long result = raw_syscall(SYS_timer_create, kernel_thread_clock(thread->tid), event,
				  &thread->timer_id);
	if (result == -EAGAIN) {
		timer_quota_note_shortage();
		report_shortage();
	}
	timers_held += result == 0;
	return result == 0;
}

static bool wait_for_handlers(const struct thread *thread)
{
	/* Sequentially consistent, as in the handler: either the handler sees no timer, or we see
	 * that it is running. */
	for (uint64_t waited_ns = 0; atomic_load(&thread->handlers_inside);
	     waited_ns += HANDLER_POLL_NS) {
		if (waited_ns > HANDLER_WAIT_NS)
			return false;
		kernel_sleep_ns(HANDLER_POLL_NS);
	}
	return true;
}

static void delete_timer(struct thread *thread)
{
	if (!atomic_exchange(&thread->timer_serial, 0))
		return;
	raw_syscall(SYS_timer_delete, thread->timer_id);
	timers_held--;
	if (!thread->perf.page)
		return;

	/* A handler that saw the event vanish would weigh its sample as if there had been none. */
	bool is_idle = wait_for_handlers(thread);
	perf_event_close(thread);
	if (is_idle)
		perf_sample_end(thread);
}

void timer_give_up(struct thread *thread)
{
	delete_timer(thread);
	timer_quota_note_shortage();
	report_shortage();
	writer_count(&recording.writer, COUNTER_THREADS_UNARMED, 1);
}

bool timer_shortage_has_ended(void)
{
	if (!some_went_without || !timer_quota_allows(timers_held))
		return false;
	some_went_without = false;
	return true;
}

void timer_forget_all(void)
{
	timers_held = 0;
	some_went_without = false;
	perf_event_forget_all();
}

static int signal_for(const struct thread *thread)
{
	/* Without our interposers, a perf event's SIGPROF could stay pending across exec. */
	bool wants_reserved = thread->may_block_ticks ||
			      (recording.needs_perf_events && !startup_modules_interposed());
	bool may_take = wants_reserved && !thread->has_small_signal_stack &&
			!guarded_handlers_can_run(atomic_load(&thread->known_mask));
	int reserved = may_take ? reserved_signal_take() : 0;

	return reserved ? reserved : TIMER_SIGNAL;
}

/* With TIMER_ABSTIME, the first tick comes when the thread's clock reads `first_ns`. With no flags,
 * it comes after `first_ns`. */
static void start_timer(struct thread *thread, int flags, uint64_t first_ns)
{
	static uint32_t timers_made;
	uint32_t serial = 1 + timers_made++ % SERIAL_MASK;
	struct sigevent event = {
		.sigev_value.sival_ptr = (void *)(signature() | (uintptr_t)thread | serial),
		.sigev_signo = signal_for(thread),
		.sigev_notify = SIGEV_THREAD_ID,
	};

	event.sigev_notify_thread_id = (pid_t)thread->tid;
	thread->timer_signal = (uint8_t)event.sigev_signo;
	if (thread->refusals & ~(event.sigev_signo == TIMER_SIGNAL ? 0 : REFUSAL_SIGNALFD))
		return;
	if (create_timer(thread, &event)) {
		struct itimerspec times = {
			.it_interval = kernel_timespec(recording.interval_ns),
			.it_value = kernel_timespec(first_ns),
		};

		thread->perf.is_due = recording.needs_perf_events && !recording.discards_ticks;
		atomic_store(&thread->timer_serial, serial);
		if (raw_syscall(SYS_timer_settime, thread->timer_id, flags, &times, 0) == 0)
			return;
	}
	if (kernel_clock_ns(kernel_thread_clock(thread->tid)))
		writer_count(&recording.writer, COUNTER_THREADS_UNARMED, 1);
}

/* Returns whether the thread has one now. */
static bool open_event(struct thread *thread)
{
	thread->perf.is_due = false;
	if (!perf_event_open_for(thread))
		return false;
	thread->next_weight_ns = recording.interval_ns;
	perf_sample_begin(thread);
	return true;
}

/* Any other thread gets its event at its first tick, so brief and idle threads never pay for one.
 */
static void open_event_if_cheap(struct thread *thread)
{
	if (thread->perf.is_due && atomic_load(&thread->timer_serial) &&
	    perf_event_is_cheap_for(thread))
		open_event(thread);
}

void timer_arm(struct thread *thread, uint64_t from_ns)
{
	if (!recording.needs_timers && !recording.serve_request)
		return;
	thread->is_accounting = true;
	thread->accounted_ns = from_ns;
	thread->next_weight_ns = first_period_ns(thread);
	if (thread->start_routine && !thread->start_frame)
		thread->start_frame = unwind_frame_at(thread->start_routine);

	if (recording.observer)
		recording.observer->begin(thread);
	cpu_mode_begin(&thread->mode, from_ns ? thread->tid : 0);
	start_timer(thread, 0, thread->next_weight_ns);
	open_event_if_cheap(thread);
}

static bool is_far_behind(const struct thread *thread, uint64_t clock_ns)
{
	/* Relaxed: its handler may be adding to it, and either value will do. */
	uint64_t accounted_ns = __atomic_load_n(&thread->accounted_ns, __ATOMIC_RELAXED);

	return clock_ns > accounted_ns + recording.interval_ns + LONGEST_LATENESS_NS;
}

bool timer_endangers_handler(const struct thread *thread, uint64_t mask)
{
	/* Relaxed: a thread that changes it holds the lock, and checks the mask afterwards. */
	return __atomic_load_n(&thread->timer_signal, __ATOMIC_RELAXED) > TIMER_SIGNAL &&
	       guarded_handlers_can_run(mask);
}

bool timer_is_stalled(const struct thread *thread)
{
	return atomic_load(&thread->timer_serial) && !recording.discards_ticks &&
	       is_far_behind(thread, kernel_clock_ns(kernel_thread_clock(thread->tid)));
}

static void restart_timer(struct thread *thread)
{
	delete_timer(thread);
	if (!wait_for_handlers(thread))
		return;

	uint64_t clock_ns = kernel_clock_ns(kernel_thread_clock(thread->tid));
	/* Continue the current period, unless the thread is so far behind that the next sample
	 * would be charged with other code's time. */
	if (!is_far_behind(thread, clock_ns))
		start_timer(thread, TIMER_ABSTIME, thread->accounted_ns + thread->next_weight_ns);
	else if (timer_disarm(thread))
		timer_arm(thread, kernel_clock_ns(kernel_thread_clock(thread->tid)));
}

void timer_renew_signal(struct thread *thread)
{
	bool had_sigprof_event = thread->perf.page && thread->timer_signal == TIMER_SIGNAL;

	if (!thread->is_accounting || signal_for(thread) == thread->timer_signal)
		return;
	restart_timer(thread);
	/* The event may have fired since the thread blocked SIGPROF. */
	if (had_sigprof_event && thread->tid == kernel_tid() && perf_event_may_discard())
		timer_discard_pending(TIMER_SIGNAL);
	open_event_if_cheap(thread);
}

void timer_renew_event(struct thread *thread)
{
	bool had_event = thread->perf.page;

	if (!atomic_load(&thread->timer_serial) || !(had_event || thread->perf.is_due))
		return;
	perf_event_close(thread);
	if (open_event(thread) || !had_event)
		return;
	/* The timer's periods must again begin where the thread's records end. */
	perf_sample_end(thread);
	restart_timer(thread);
	thread->perf.is_due = false;
}

void timer_drop_event(struct thread *thread)
{
	if (thread->perf.page)
		restart_timer(thread);
}

bool timer_disarm(struct thread *thread)
{
	delete_timer(thread);
	perf_event_release(thread);

	bool is_idle = wait_for_handlers(thread);
	if (thread->is_accounting && recording.observer)
		recording.observer->end(thread);
	if (!is_idle)
		return false;
	if (thread->is_accounting)
		sample_record_remainder(thread, kernel_clock_ns(kernel_thread_clock(thread->tid)));
	thread->is_accounting = false;
	return true;
}
