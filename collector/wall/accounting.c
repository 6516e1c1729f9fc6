#include "collector/wall/accounting.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"
#include "collector/wall/task_files.h"

#define STATE_KEY "thread_state"
#define RECORD_TAG_BYTES (STACK_MAX_TAG_BYTES + 32)
/* Less preempted time than this is left for a later tick, so that a busy thread writes only one
 * record per tick. */
#define MIN_PREEMPTED_NS NS_PER_MS
/* How late a tick can be: timers fire on the kernel's own tick, and on a loaded machine several of
 * those late. */
#define MAX_TICK_DELAY_NS (200 * NS_PER_MS)
/* An older tick's stack is too stale to be charged with runnable time. */
#define RECENT_TICK_NS (2 * NS_PER_SECOND)

_Static_assert(sizeof(struct observation) + SEGMENT_MAX_DEPTH * sizeof(uint64_t) +
			       STACK_MAX_TAG_BYTES <=
		       sizeof((struct wall_account *)0)->observations,
	       "an empty account holds any observation");

/* A wall record being built. The thread_state tag is appended last, so that it overrides any tag of
 * the host's with the same key. */
struct record_builder {
	struct writer_record record;
	int tag_bytes; /* without the state; negative when the tags could not be read */
	uint32_t *rotation;
	uint8_t tags[RECORD_TAG_BYTES];
};

static void builder_init(struct record_builder *builder, const struct wall_account *account,
			 const struct stack_trace *trace, uint32_t *rotation)
{
	builder->record = (struct writer_record){
		.type = RECORD_WALL,
		.flags = trace->flags,
		.frame_count = (uint16_t)trace->count,
		.tid = account->thread->tid,
		.time_ns = kernel_wall_time_ns(),
		.frames = trace->frames,
		.tags = builder->tags,
	};
	builder->rotation = rotation;
}

static void builder_write(struct record_builder *builder, const char *state, uint64_t weight_ns)
{
	struct tag_header header = {TAG_TEXT, sizeof STATE_KEY - 1, (uint16_t)strlen(state)};

	builder->record.weight = weight_ns;
	if (weight_ns == 0)
		return;
	if (builder->tag_bytes < 0) {
		writer_count_drop(&recording.writer, &builder->record);
		return;
	}
	uint8_t *key = builder->tags + builder->tag_bytes + sizeof header;
	memcpy(key - sizeof header, &header, sizeof header);
	memcpy(key, STATE_KEY, header.key_bytes);
	memcpy(key + header.key_bytes, state, header.value_bytes);
	builder->record.tag_bytes =
		(uint16_t)(key + header.key_bytes + header.value_bytes - builder->tags);
	writer_append(&recording.writer, &builder->record, builder->rotation);
}

void wall_account_init(struct wall_account *account, struct thread *thread)
{
	memset(account, 0, offsetof(struct wall_account, observations));
	atomic_store_explicit(&account->running_charged_ns, thread->accounted_ns,
			      memory_order_relaxed);
	account->thread = thread;
	account->cpu_ns = thread->accounted_ns;
	account->lane_rotation = thread->tid;
}

/* Returns the running time up to `clock_ns` that is not recorded yet, and marks it as recorded. */
static uint64_t take_running(struct wall_account *account, uint64_t clock_ns)
{
	uint64_t charged_ns =
		atomic_load_explicit(&account->running_charged_ns, memory_order_relaxed);

	while (charged_ns < clock_ns)
		if (atomic_compare_exchange_weak_explicit(&account->running_charged_ns, &charged_ns,
							  clock_ns, memory_order_relaxed,
							  memory_order_relaxed))
			return clock_ns - charged_ns;
	return 0;
}

static uint64_t take_preempted(struct wall_account *account)
{
	return atomic_exchange_explicit(&account->preempted_ns, 0, memory_order_relaxed);
}

static size_t observation_bytes(size_t frame_count, size_t tag_bytes)
{
	return sizeof(struct observation) + frame_count * sizeof(uint64_t) +
	       ((tag_bytes + 7) & ~7UL);
}

static uint8_t *tags_of(struct observation *observation)
{
	return (uint8_t *)(observation->frames + observation->frame_count);
}

static void fill_observation(struct observation *observation, const struct stack_trace *trace,
			     const uint8_t *tags, size_t tag_bytes)
{
	*observation = (struct observation){.frame_count = (uint16_t)trace->count,
					    .tag_bytes = (uint16_t)tag_bytes,
					    .flags = trace->flags};
	memcpy(observation->frames, trace->frames, trace->count * sizeof *trace->frames);
	memcpy(tags_of(observation), tags, tag_bytes);
}

/* Iterates over the observations: pass NULL to get the first. Returns NULL after the last. */
static struct observation *next_observation(struct wall_account *account, struct observation *last)
{
	uint8_t *next =
		last ? (uint8_t *)last + observation_bytes(last->frame_count, last->tag_bytes)
		     : account->observations;

	return next < account->observations + account->used_bytes ? (struct observation *)next
								  : NULL;
}

struct observation *wall_account_observe(struct wall_account *account,
					 const struct stack_trace *trace, const uint8_t *tags,
					 size_t tag_bytes)
{
	size_t frame_bytes = trace->count * sizeof *trace->frames;
	size_t size = observation_bytes(trace->count, tag_bytes);
	struct observation *found = NULL;

	while ((found = next_observation(account, found)))
		if (found->frame_count == trace->count && found->tag_bytes == tag_bytes &&
		    found->flags == trace->flags &&
		    memcmp(found->frames, trace->frames, frame_bytes) == 0 &&
		    memcmp(tags_of(found), tags, tag_bytes) == 0)
			return found;
	if (size > sizeof account->observations - account->used_bytes) {
		account->current = NULL;
		return NULL;
	}

	found = (struct observation *)(account->observations + account->used_bytes);
	account->used_bytes += (uint32_t)size;
	fill_observation(found, trace, tags, tag_bytes);
	return found;
}

void wall_account_set_current(struct wall_account *account, struct observation *current)
{
	account->current = current;
}

void wall_account_read_name(struct wall_account *account)
{
	task_read_name(account->thread->tid, account->name);
}

uint64_t wall_account_advance(struct wall_account *account, uint64_t elapsed_ns, uint64_t cpu_ns)
{
	int64_t off_cpu_ns = (int64_t)(elapsed_ns - (cpu_ns - account->cpu_ns));

	account->cpu_ns = cpu_ns;
	account->off_cpu_ns += off_cpu_ns;
	return off_cpu_ns > 0 ? (uint64_t)off_cpu_ns : 0;
}

void wall_account_add_blocked(struct wall_account *account, struct observation *stack,
			      uint64_t observed_ns)
{
	*(stack ? &stack->observed_ns : &account->unlocated_ns) += observed_ns;
}

void wall_account_add_runnable(struct wall_account *account, uint64_t waited_ns,
			       struct observation *woken_in, uint64_t woken_ns)
{
	struct observation *before = account->current;

	account->off_cpu_ns -= (int64_t)waited_ns;
	atomic_fetch_add_explicit(&account->preempted_ns, waited_ns - woken_ns,
				  memory_order_relaxed);
	if (woken_in)
		woken_in->runnable_ns += woken_ns;
	/* Earlier polls took that wait for blocked time, since the CPU clock had not moved. */
	if (before)
		before->observed_ns -=
			woken_ns < before->observed_ns / 2 ? woken_ns : before->observed_ns / 2;
}

static bool try_lock_last_tick(struct wall_account *account)
{
	/* Acquire: see what the previous holder wrote. Partner: unlock_last_tick(). */
	return !atomic_exchange_explicit(&account->is_last_tick_locked, true, memory_order_acquire);
}

static void unlock_last_tick(struct wall_account *account)
{
	atomic_store_explicit(&account->is_last_tick_locked, false, memory_order_release);
}

void wall_account_charge_tick(struct wall_account *account, const struct stack_trace *trace,
			      const struct tag_set *own)
{
	struct thread *thread = account->thread;
	struct record_builder builder;

	atomic_store_explicit(&account->has_ticked, true, memory_order_relaxed);
	builder_init(&builder, account, trace, &thread->lane_rotation);
	builder.tag_bytes = stack_join_tags(thread->tid, own, builder.tags);
	builder_write(&builder, "running", take_running(account, thread->accounted_ns));
	if (atomic_load_explicit(&account->preempted_ns, memory_order_relaxed) >= MIN_PREEMPTED_NS)
		builder_write(&builder, "runnable", take_preempted(account));

	if (builder.tag_bytes < 0 ||
	    observation_bytes(trace->count, (size_t)builder.tag_bytes) >
		    sizeof account->last_tick ||
	    !try_lock_last_tick(account))
		return;
	fill_observation((struct observation *)account->last_tick, trace, builder.tags,
			 (size_t)builder.tag_bytes);
	account->last_tick_ns = builder.record.time_ns;
	unlock_last_tick(account);
}

static void write_observation(struct wall_account *account, struct observation *observation,
			      uint64_t blocked_ns)
{
	struct record_builder builder;

	builder_init(&builder, account,
		     &(struct stack_trace){.frames = observation->frames,
					   .count = observation->frame_count,
					   .flags = observation->flags},
		     &account->lane_rotation);
	builder.tag_bytes = observation->tag_bytes;
	memcpy(builder.tags, tags_of(observation), observation->tag_bytes);
	builder_write(&builder, "blocked", blocked_ns);
	builder_write(&builder, "runnable", observation->runnable_ns);
}

/* Records time that has no stack as [unsampled], under the thread's start routine. The thread's own
 * tags are left out, since we don't know which were in force. */
static void write_unsampled(struct wall_account *account, const char *state, uint64_t weight_ns)
{
	struct record_builder builder;

	if (weight_ns == 0)
		return;
	struct stack_trace trace = sample_unsampled_trace(account->thread);
	builder_init(&builder, account, &trace, &account->lane_rotation);
	builder.tag_bytes =
		stack_join_named_tags(account->thread->tid, account->name, NULL, builder.tags);
	builder_write(&builder, state, weight_ns);
}

static void keep_only_current(struct wall_account *account)
{
	struct observation *current = account->current;

	account->used_bytes = 0;
	account->unlocated_ns = 0;
	if (!current)
		return;
	current->observed_ns = 0;
	current->runnable_ns = 0;
	account->used_bytes = (uint32_t)observation_bytes(current->frame_count, current->tag_bytes);
	account->current = memmove(account->observations, current, account->used_bytes);
}

static void flush_blocked(struct wall_account *account, uint64_t slack_ns, bool is_final)
{
	uint64_t left_ns = account->off_cpu_ns > 0 ? (uint64_t)account->off_cpu_ns : 0;
	uint64_t all_observed_ns = account->unlocated_ns;

	for (struct observation *each = NULL; (each = next_observation(account, each));)
		all_observed_ns += each->observed_ns;
	/* Don't extrapolate far: the stacks get at most twice the time that their polls covered. */
	uint64_t most_ns = 2 * all_observed_ns + slack_ns;
	uint64_t shared_ns = all_observed_ns == 0 ? 0 : left_ns < most_ns ? left_ns : most_ns;
	uint64_t unobserved_ns = left_ns - shared_ns;

	account->off_cpu_ns -= (int64_t)shared_ns;
	for (struct observation *each = NULL; (each = next_observation(account, each));) {
		uint64_t part_ns =
			each->observed_ns == all_observed_ns
				? shared_ns
				: (uint64_t)((double)shared_ns * (double)each->observed_ns /
					     (double)all_observed_ns);

		write_observation(account, each, part_ns);
		shared_ns -= part_ns;
		all_observed_ns -= each->observed_ns;
	}
	if (is_final || unobserved_ns > slack_ns) {
		account->off_cpu_ns -= (int64_t)unobserved_ns;
		shared_ns += unobserved_ns;
	}
	write_unsampled(account, "unknown", shared_ns);
	keep_only_current(account);
}

static void flush_preempted(struct wall_account *account)
{
	struct observation *tick = (struct observation *)account->last_tick;

	if (try_lock_last_tick(account)) {
		if (kernel_wall_time_ns() - account->last_tick_ns < RECENT_TICK_NS) {
			tick->runnable_ns = take_preempted(account);
			write_observation(account, tick, 0);
		}
		unlock_last_tick(account);
	}
	write_unsampled(account, "runnable", take_preempted(account));
}

void wall_account_flush(struct wall_account *account, uint64_t slack_ns, bool is_final)
{
	bool has_ticked =
		atomic_exchange_explicit(&account->has_ticked, false, memory_order_relaxed);
	uint64_t charged_ns =
		atomic_load_explicit(&account->running_charged_ns, memory_order_relaxed);
	uint64_t preempted_ns = atomic_load_explicit(&account->preempted_ns, memory_order_relaxed);

	flush_blocked(account, slack_ns, is_final);
	/* Ticks normally record running and preempted time, but a thread that blocks our signal
	 * gets none. */
	if (is_final || account->cpu_ns > charged_ns + recording.interval_ns + MAX_TICK_DELAY_NS)
		write_unsampled(account, "running", take_running(account, account->cpu_ns));
	if (is_final || (!has_ticked && preempted_ns > slack_ns))
		flush_preempted(account);
}
