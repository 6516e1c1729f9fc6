#include "collector/wall/intervals.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"

#define STATE_KEY "thread_state"
#define LONGEST_KERNEL_TICK_NS (10 * NS_PER_MS)
/* A cursor that trails by more tolerances than this is waiting for a poll. */
#define USUAL_LAG_IN_TOLERANCES 4
/* A smaller change between the two clocks is the delay between reading them. Following it would
 * leave gaps between records. */
#define CLOCK_STEP_NS NS_PER_MS

/* CLOCK_REALTIME minus CLOCK_MONOTONIC, modulo 2^64. Relaxed: either value will do. */
static _Atomic uint64_t clock_offset_ns;

static uint64_t load(const _Atomic uint64_t *value)
{
	return atomic_load_explicit(value, memory_order_relaxed);
}

static uint64_t add(_Atomic uint64_t *value, uint64_t amount)
{
	return atomic_fetch_add_explicit(value, amount, memory_order_relaxed) + amount;
}

uint64_t intervals_tolerance_ns(void)
{
	return recording.interval_ns > LONGEST_KERNEL_TICK_NS ? recording.interval_ns
							      : LONGEST_KERNEL_TICK_NS;
}

void intervals_follow_clock(void)
{
	uint64_t before_ns = kernel_wall_time_ns();
	uint64_t monotonic_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t after_ns = kernel_wall_time_ns();
	uint64_t expected_ns = monotonic_ns + load(&clock_offset_ns);

	if (expected_ns + CLOCK_STEP_NS < before_ns || expected_ns > after_ns + CLOCK_STEP_NS)
		atomic_store_explicit(&clock_offset_ns, after_ns - monotonic_ns,
				      memory_order_relaxed);
}

void intervals_confirm_waits(uint64_t now_ns)
{
	/* Release: the records that closed waits come first. Partner: reader_status(). */
	atomic_store_explicit(&recording.writer.header->status.waits_confirmed_ns,
			      now_ns + load(&clock_offset_ns), memory_order_release);
}

void cursor_init(struct wall_cursor *cursor, uint64_t start_ns)
{
	atomic_init(&cursor->position_ns, start_ns);
	atomic_init(&cursor->skipped_ns, 0);
}

uint64_t cursor_take(struct wall_cursor *cursor, uint64_t length_ns)
{
	return add(&cursor->position_ns, length_ns);
}

uint64_t cursor_take_tick(struct wall_cursor *cursor, uint64_t length_ns)
{
	uint64_t now_ns = kernel_wall_time_ns() - load(&clock_offset_ns);
	uint64_t end_ns = load(&cursor->position_ns) + length_ns;

	if (!load(&cursor->skipped_ns) &&
	    (int64_t)(now_ns - end_ns) <
		    (int64_t)(USUAL_LAG_IN_TOLERANCES * intervals_tolerance_ns()))
		return add(&cursor->position_ns, length_ns);
	add(&cursor->skipped_ns, length_ns);
	return now_ns;
}

void cursor_pass_ticks(struct wall_cursor *cursor)
{
	if (load(&cursor->skipped_ns))
		add(&cursor->position_ns,
		    atomic_exchange_explicit(&cursor->skipped_ns, 0, memory_order_relaxed));
}

void interval_write(uint32_t tid, const struct observation_view *where,
		    struct wall_interval interval, uint32_t *rotation)
{
	struct tag_header header = {TAG_TEXT, sizeof STATE_KEY - 1,
				    (uint16_t)strlen(interval.state)};
	uint8_t tags[STACK_MAX_TAG_BYTES + 32];
	struct writer_record record = {
		.type = RECORD_WALL,
		.flags = where->trace.flags | (interval.is_open ? RECORD_STILL_WAITING : 0),
		.frame_count = (uint16_t)where->trace.count,
		.tid = tid,
		.time_ns = interval.end_ns + load(&clock_offset_ns),
		.weight = interval.length_ns,
		.frames = where->trace.frames,
		.tags = tags,
	};

	if (where->tag_bytes < 0) {
		writer_count_drop(&recording.writer, &record);
		return;
	}
	/* The state goes last, so that it overrides any tag of the host's with the same key. */
	uint8_t *key = tags + where->tag_bytes + sizeof header;
	memcpy(tags, where->tags, (size_t)where->tag_bytes);
	memcpy(key - sizeof header, &header, sizeof header);
	memcpy(key, STATE_KEY, header.key_bytes);
	memcpy(key + header.key_bytes, interval.state, header.value_bytes);
	record.tag_bytes = (uint16_t)(key + header.key_bytes + header.value_bytes - tags);
	writer_append(&recording.writer, &record, rotation);
}
