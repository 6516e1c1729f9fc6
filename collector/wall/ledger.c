#include "collector/wall/ledger.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"

#define STATE_KEY "thread_state"
#define RECORD_TAG_BYTES (STACK_MAX_TAG_BYTES + 32)
/* Less than this waits for a later tick, so that a busy thread writes one record a tick. */
#define LEAST_PREEMPTED_NS NS_PER_MS
/* Timers fire on the kernel's tick, and on a loaded machine several ticks late. */
#define LATEST_TICK_NS (200 * NS_PER_MS)
#define RECENT_TICK_NS (2 * NS_PER_SECOND)

_Static_assert(sizeof(struct sighting) + SEGMENT_MAX_DEPTH * sizeof(uint64_t) +
			       STACK_MAX_TAG_BYTES <=
		       sizeof((struct ledger *)0)->sightings,
	       "an empty ledger holds any sighting");

/* A record in the making. Its state goes last, where it hides a tag of the host's with that key. */
struct draft {
	struct writer_record record;
	int tag_bytes; /* without the state; negative when the tags could not be read */
	uint32_t *rotation;
	uint8_t tags[RECORD_TAG_BYTES];
};

static void draft_init(struct draft *draft, const struct ledger *ledger,
		       const struct stack_trace *trace, uint32_t *rotation)
{
	draft->record = (struct writer_record){
		.type = RECORD_WALL,
		.flags = trace->flags,
		.frame_count = (uint16_t)trace->count,
		.tid = ledger->thread->tid,
		.time_ns = kernel_wall_time_ns(),
		.frames = trace->frames,
		.tags = draft->tags,
	};
	draft->rotation = rotation;
}

static void draft_write(struct draft *draft, const char *state, uint64_t weight_ns)
{
	struct tag_header header = {TAG_TEXT, sizeof STATE_KEY - 1, (uint16_t)strlen(state)};

	draft->record.weight = weight_ns;
	if (weight_ns == 0)
		return;
	if (draft->tag_bytes < 0) {
		writer_count_drop(&recording.writer, &draft->record);
		return;
	}
	uint8_t *key = draft->tags + draft->tag_bytes + sizeof header;
	memcpy(key - sizeof header, &header, sizeof header);
	memcpy(key, STATE_KEY, header.key_bytes);
	memcpy(key + header.key_bytes, state, header.value_bytes);
	draft->record.tag_bytes =
		(uint16_t)(key + header.key_bytes + header.value_bytes - draft->tags);
	writer_append(&recording.writer, &draft->record, draft->rotation);
}

void ledger_init(struct ledger *ledger, struct thread *thread)
{
	memset(ledger, 0, offsetof(struct ledger, sightings));
	atomic_store_explicit(&ledger->running_booked_ns, thread->booked_ns, memory_order_relaxed);
	ledger->thread = thread;
	ledger->cpu_ns = thread->booked_ns;
	ledger->lane_rotation = thread->tid;
}

/* Takes what is not yet booked of the running time up to `clock_ns`. */
static uint64_t take_running(struct ledger *ledger, uint64_t clock_ns)
{
	uint64_t booked_ns = atomic_load_explicit(&ledger->running_booked_ns, memory_order_relaxed);

	while (booked_ns < clock_ns)
		if (atomic_compare_exchange_weak_explicit(&ledger->running_booked_ns, &booked_ns,
							  clock_ns, memory_order_relaxed,
							  memory_order_relaxed))
			return clock_ns - booked_ns;
	return 0;
}

static uint64_t take_preempted(struct ledger *ledger)
{
	return atomic_exchange_explicit(&ledger->preempted_ns, 0, memory_order_relaxed);
}

static size_t sighting_bytes(size_t frame_count, size_t tag_bytes)
{
	return sizeof(struct sighting) + frame_count * sizeof(uint64_t) + ((tag_bytes + 7) & ~7UL);
}

static uint8_t *tags_of(struct sighting *sighting)
{
	return (uint8_t *)(sighting->frames + sighting->frame_count);
}

static void fill_sighting(struct sighting *sighting, const struct stack_trace *trace,
			  const uint8_t *tags, size_t tag_bytes)
{
	*sighting = (struct sighting){.frame_count = (uint16_t)trace->count,
				      .tag_bytes = (uint16_t)tag_bytes,
				      .flags = trace->flags};
	memcpy(sighting->frames, trace->frames, trace->count * sizeof *trace->frames);
	memcpy(tags_of(sighting), tags, tag_bytes);
}

/* The first after NULL, and NULL after the last. */
static struct sighting *next_sighting(struct ledger *ledger, struct sighting *last)
{
	uint8_t *next = last ? (uint8_t *)last + sighting_bytes(last->frame_count, last->tag_bytes)
			     : ledger->sightings;

	return next < ledger->sightings + ledger->used_bytes ? (struct sighting *)next : NULL;
}

struct sighting *ledger_sighting(struct ledger *ledger, const struct stack_trace *trace,
				 const uint8_t *tags, size_t tag_bytes)
{
	size_t frame_bytes = trace->count * sizeof *trace->frames;
	size_t size = sighting_bytes(trace->count, tag_bytes);
	struct sighting *found = NULL;

	while ((found = next_sighting(ledger, found)))
		if (found->frame_count == trace->count && found->tag_bytes == tag_bytes &&
		    found->flags == trace->flags &&
		    memcmp(found->frames, trace->frames, frame_bytes) == 0 &&
		    memcmp(tags_of(found), tags, tag_bytes) == 0)
			return found;
	if (size > sizeof ledger->sightings - ledger->used_bytes) {
		ledger->current = NULL;
		return NULL;
	}

	found = (struct sighting *)(ledger->sightings + ledger->used_bytes);
	ledger->used_bytes += (uint32_t)size;
	fill_sighting(found, trace, tags, tag_bytes);
	return found;
}

static bool take_last_tick(struct ledger *ledger)
{
	/* Acquire: what the last holder wrote. Partner: return_last_tick(). */
	return !atomic_exchange_explicit(&ledger->is_last_tick_taken, true, memory_order_acquire);
}

static void return_last_tick(struct ledger *ledger)
{
	atomic_store_explicit(&ledger->is_last_tick_taken, false, memory_order_release);
}

void ledger_book_tick(struct ledger *ledger, const struct stack_trace *trace,
		      const struct tag_set *own)
{
	struct thread *thread = ledger->thread;
	struct draft draft;

	atomic_store_explicit(&ledger->has_ticked, true, memory_order_relaxed);
	draft_init(&draft, ledger, trace, &thread->lane_rotation);
	draft.tag_bytes = stack_join_tags(thread->tid, own, draft.tags);
	draft_write(&draft, "running", take_running(ledger, thread->booked_ns));
	if (atomic_load_explicit(&ledger->preempted_ns, memory_order_relaxed) >= LEAST_PREEMPTED_NS)
		draft_write(&draft, "runnable", take_preempted(ledger));

	if (draft.tag_bytes < 0 ||
	    sighting_bytes(trace->count, (size_t)draft.tag_bytes) > sizeof ledger->last_tick ||
	    !take_last_tick(ledger))
		return;
	fill_sighting((struct sighting *)ledger->last_tick, trace, draft.tags,
		      (size_t)draft.tag_bytes);
	ledger->last_tick_ns = draft.record.time_ns;
	return_last_tick(ledger);
}

static void write_sighting(struct ledger *ledger, struct sighting *sighting, uint64_t blocked_ns)
{
	struct draft draft;

	draft_init(&draft, ledger,
		   &(struct stack_trace){.frames = sighting->frames,
					 .count = sighting->frame_count,
					 .flags = sighting->flags},
		   &ledger->lane_rotation);
	draft.tag_bytes = sighting->tag_bytes;
	memcpy(draft.tags, tags_of(sighting), sighting->tag_bytes);
	draft_write(&draft, "blocked", blocked_ns);
	draft_write(&draft, "runnable", sighting->runnable_ns);
}

/* Under the thread's start routine. Which of its own tags were in force is not known. */
static void write_unsampled(struct ledger *ledger, const char *state, uint64_t weight_ns)
{
	struct draft draft;

	if (weight_ns == 0)
		return;
	struct stack_trace trace = sample_unsampled_trace(ledger->thread);
	draft_init(&draft, ledger, &trace, &ledger->lane_rotation);
	draft.tag_bytes =
		stack_join_named_tags(ledger->thread->tid, ledger->name, NULL, draft.tags);
	draft_write(&draft, state, weight_ns);
}

static void keep_only_current(struct ledger *ledger)
{
	struct sighting *current = ledger->current;

	ledger->used_bytes = 0;
	ledger->unseen_claim_ns = 0;
	if (!current)
		return;
	current->claim_ns = 0;
	current->runnable_ns = 0;
	ledger->used_bytes = (uint32_t)sighting_bytes(current->frame_count, current->tag_bytes);
	ledger->current = memmove(ledger->sightings, current, ledger->used_bytes);
}

static void settle_blocked(struct ledger *ledger, uint64_t slack_ns, bool is_final)
{
	uint64_t left_ns = ledger->off_cpu_ns > 0 ? (uint64_t)ledger->off_cpu_ns : 0;
	uint64_t claims_ns = ledger->unseen_claim_ns;

	for (struct sighting *each = NULL; (each = next_sighting(ledger, each));)
		claims_ns += each->claim_ns;
	/* A few looks can't speak for much more time than they cover. */
	uint64_t most_ns = 2 * claims_ns + slack_ns;
	uint64_t shared_ns = claims_ns == 0 ? 0 : left_ns < most_ns ? left_ns : most_ns;
	uint64_t unclaimed_ns = left_ns - shared_ns;

	ledger->off_cpu_ns -= (int64_t)shared_ns;
	for (struct sighting *each = NULL; (each = next_sighting(ledger, each));) {
		uint64_t part_ns = each->claim_ns == claims_ns
					   ? shared_ns
					   : (uint64_t)((double)shared_ns * (double)each->claim_ns /
							(double)claims_ns);

		write_sighting(ledger, each, part_ns);
		shared_ns -= part_ns;
		claims_ns -= each->claim_ns;
	}
	if (is_final || unclaimed_ns > slack_ns) {
		ledger->off_cpu_ns -= (int64_t)unclaimed_ns;
		shared_ns += unclaimed_ns;
	}
	write_unsampled(ledger, "unknown", shared_ns);
	keep_only_current(ledger);
}

static void settle_preempted(struct ledger *ledger)
{
	struct sighting *tick = (struct sighting *)ledger->last_tick;

	if (take_last_tick(ledger)) {
		if (kernel_wall_time_ns() - ledger->last_tick_ns < RECENT_TICK_NS) {
			tick->runnable_ns = take_preempted(ledger);
			write_sighting(ledger, tick, 0);
		}
		return_last_tick(ledger);
	}
	write_unsampled(ledger, "runnable", take_preempted(ledger));
}

void ledger_settle(struct ledger *ledger, uint64_t slack_ns, bool is_final)
{
	bool has_ticked =
		atomic_exchange_explicit(&ledger->has_ticked, false, memory_order_relaxed);
	uint64_t booked_ns = atomic_load_explicit(&ledger->running_booked_ns, memory_order_relaxed);
	uint64_t preempted_ns = atomic_load_explicit(&ledger->preempted_ns, memory_order_relaxed);

	settle_blocked(ledger, slack_ns, is_final);
	/* A thread that blocks our signal gets no ticks to take these. */
	if (is_final || ledger->cpu_ns > booked_ns + recording.interval_ns + LATEST_TICK_NS)
		write_unsampled(ledger, "running", take_running(ledger, ledger->cpu_ns));
	if (is_final || (!has_ticked && preempted_ns > slack_ns))
		settle_preempted(ledger);
}
