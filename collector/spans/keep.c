#include "collector/spans/keep.h"
#include "collector/base/kernel.h"
#include "collector/heap/estimate.h"
#include "collector/heap/work_stack.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"

/* Of each class of duration, this many spans a second are all kept. */
#define UNTHINNED_PER_SECOND 1024
/* From this duration up, spans have lanes of their own, which shorter ones can't overwrite. */
#define LONG_NS (100 * NS_PER_MS)
/* When a stall ends, many threads end their spans at once, and each holds a lane for a moment. */
#define APPEND_ATTEMPTS 200

/* Each class is thinned by itself, so that a flood of short spans costs no long one its record. */
static const uint32_t class_limits_ms[] = {10, 30, 100, 300, 1000, 3000, UINT32_MAX};
#define CLASS_COUNT (sizeof class_limits_ms / sizeof *class_limits_ms)

/* For each class: a second of the clock in the top half, and the spans in that second below. */
static _Atomic uint64_t class_counts[CLASS_COUNT];

struct kept_span {
	const struct ended_span *span;
	uint32_t count; /* how many spans it stands for */
};

static uint32_t count_in_class(const struct ended_span *span)
{
	uint64_t duration_ms = (span->end_ns - span->ref.start_ns) / NS_PER_MS;
	uint64_t second = (uint32_t)(kernel_coarse_time_ns() / NS_PER_SECOND);
	size_t class = 0;

	while (class + 1 < CLASS_COUNT && duration_ms >= class_limits_ms[class])
		class ++;

	/* Relaxed: a count that a race has spoiled only changes the odds, which the record states.
	 */
	uint64_t before = atomic_fetch_add_explicit(&class_counts[class], 1, memory_order_relaxed);
	if (before >> 32 == second)
		return (uint32_t)before;
	atomic_store_explicit(&class_counts[class], second << 32 | 1, memory_order_relaxed);
	return 0;
}

/* Returns how many spans this one stands for, or 0 to leave it out. The odds halve each time that
 * the second's count doubles. They depend only on earlier spans, so the counts have no bias. */
static uint32_t thin(const struct ended_span *span)
{
	/* An exporter may have recorded this one as open, and only its record says that it ended.
	 * The table's size bounds how many there can be. */
	if (span->ref.slot && span->end_ns - span->ref.start_ns >= SPAN_SHOWN_OPEN_NS)
		return 1;

	uint32_t earlier = count_in_class(span);
	uint32_t odds = 1;

	while (earlier / odds >= UNTHINNED_PER_SECOND)
		odds *= 2;
	return estimate_random(&(uint64_t){span->ref.start_ns + earlier}) % odds == 0 ? odds : 0;
}

static size_t append(uint8_t *out, size_t size, const void *bytes, size_t added)
{
	if (added)
		memcpy(out + size, bytes, added);
	return size + added;
}

static void grow_lanes(struct segment_writer *writer, enum record_type type)
{
	const struct lane_pool *pool = writer_pool(writer, type);
	uint32_t lanes = atomic_load(&pool->count);

	if (lanes < WRITER_FIRST_SPAN_LANES)
		writer_grow(writer, type, WRITER_FIRST_SPAN_LANES);
	else if (writer->heads[writer->pooled_lanes[pool->first]].position > writer->lane_bytes / 2)
		writer_grow(writer, type, WRITER_SPAN_LANES / 2);
}

static void write_record(void *argument)
{
	const struct kept_span *kept = argument;
	const struct ended_span *span = kept->span;
	static const struct tag_set no_tags;
	struct thread *thread = self_thread;
	uint8_t bytes[sizeof(struct span_record) + STACK_MAX_TAG_BYTES + sizeof(struct span_slot)];
	size_t size = append(bytes, 0, &(struct span_record){span->cpu_ns, span->ref, 0},
			     sizeof(struct span_record));
	int shared_bytes = stack_join_tags(thread->tid, &no_tags, bytes + size);

	size += shared_bytes > 0 ? (size_t)shared_bytes : 0;
	size = append(bytes, size, span->tags, span->tag_bytes);
	if (span->slot_tags && (span->slot_tag_bytes != span->tag_bytes ||
				memcmp(span->slot_tags, span->tags, span->tag_bytes) != 0))
		size = append(bytes, size, span->slot_tags, span->slot_tag_bytes);
	if (span->ids) {
		size = append(bytes, size, &(struct tag_header){TAG_SPAN, 0, SPAN_IDS_BYTES},
			      sizeof(struct tag_header));
		size = append(bytes, size, span->ids, SPAN_IDS_BYTES);
	}

	uint64_t duration_ns = span->end_ns - span->ref.start_ns;
	struct writer_record record = {
		.type = duration_ns >= LONG_NS ? RECORD_LONG_SPAN : RECORD_SHORT_SPAN,
		.tag_bytes = (uint16_t)size,
		.tid = thread->tid,
		.time_ns = span->end_ns,
		.weight = duration_ns,
		.extra_count = kept->count - 1,
		.tags = bytes,
	};
	grow_lanes(&recording.writer, record.type);
	for (int attempt = 0; attempt < APPEND_ATTEMPTS; attempt++)
		if (writer_append(&recording.writer, &record, &thread->lane_rotation) == 0)
			return;
	writer_count(&recording.writer, COUNTER_DROPPED_SPANS, kept->count);
}

static void write_if_ours(void *argument)
{
	const struct kept_span *kept = argument;

	/* A span from before this ring is the parent process's to record, or an earlier ring's. */
	if (recording_state() == SEGMENT_RUNNING &&
	    kept->span->ref.start_ns >= recording.writer.header->identity.start_time_ns)
		write_record(argument);
}

void span_keep(const struct ended_span *span)
{
	struct kept_span kept = {span, thin(span)};

	if (kept.count == 0 || !recording_enter())
		return;
	work_stack_run(write_if_ours, &kept);
	recording_leave();
}
