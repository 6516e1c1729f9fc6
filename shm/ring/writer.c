#include "shm/ring/writer.h"
#include "shm/base/hot_path.h"

#include <errno.h>
#include <string.h>

#ifdef WRITER_TEST_POINTS
#define TEST_POINT(point) writer_test_point(point)
#else
#define TEST_POINT(point) ((void)0)
#endif

/* A writer stays on one lane for 2^this many records, which keeps the lane's lines warm. */
#define RECORDS_PER_LANE_LOG2 3
#define USUAL_RECORD_BYTES 384

struct lane {
	struct lane_head *head;
	struct lane_tail *tail;
	uint8_t *bytes;
	uint32_t size;
};

static bool lane_claim(struct segment_writer *writer, struct lane_pool *pool, uint32_t *rotation,
		       struct lane *lane)
{
	/* Acquire: a lane's space before its use. Partner: writer_grow(). */
	uint32_t ready = atomic_load_explicit(&pool->count, memory_order_acquire);
	uint32_t slot = ready ? ((*rotation)++ >> RECORDS_PER_LANE_LOG2) % ready : 0;

	/* Twice round: a claim lasts nanoseconds, unless its holder was preempted, stopped or
	 * killed. */
	for (uint32_t probe = 0; probe < 2 * ready; probe++) {
		uint32_t index = writer->pooled_lanes[pool->first + slot];
		uint32_t unclaimed = 0;

		/* Acquire: the last holder's bytes and totals. Partner: writer_append()'s last
		 * store. */
		if (atomic_compare_exchange_strong_explicit(&writer->heads[index].claimed,
							    &unclaimed, 1, memory_order_acquire,
							    memory_order_relaxed)) {
			*lane = (struct lane){
				.head = &writer->heads[index],
				.tail = &writer->tails[index],
				.bytes = writer->lanes + (size_t)index * writer->lane_bytes,
				.size = writer->lane_bytes,
			};
			return true;
		}
		slot = slot + 1 == ready ? 0 : slot + 1;
	}
	return false;
}

/* Moves the tail past every record that writing up to `end` would touch. */
static void lane_make_room(const struct lane *lane, uint64_t head, uint64_t end)
{
	if (end <= lane->size)
		return;

	uint64_t tail = atomic_load_explicit(&lane->tail->position, memory_order_relaxed);
	if (head - tail > lane->size)
		tail = head; /* someone damaged the file */
	while (end - tail > lane->size) {
		uint16_t size;

		memcpy(&size, lane->bytes + (tail & (lane->size - 8)), sizeof size);
		tail = size >= sizeof(struct record_header) && size <= head - tail ? tail + size
										   : head;
	}
	/* Release, then the fence: the head before the tail, and the tail before the bytes that
	 * overwrite. Partner: lane_copy() in reader_lanes.c. Dying here only loses old records. */
	atomic_store_explicit(&lane->tail->position, tail, memory_order_release);
	atomic_thread_fence(memory_order_release);
}

/* Calling memcpy would touch three more pages: its GOT entry, its code and its tuning variables. */
static inline __attribute__((always_inline)) void
copy_without_libc(uint8_t *to, const uint8_t *from, size_t size)
{
	size_t done = 0;

	for (; done + 8 <= size; done += 8) {
		memcpy(to + done, from + done, 8);
		__asm__("" : : : "memory"); /* or the compiler makes these loops a call again */
	}
	for (; done < size; done++) {
		to[done] = from[done];
		__asm__("" : : : "memory");
	}
}

static inline __attribute__((always_inline)) uint64_t
lane_put(const struct lane *lane, uint64_t position, const void *source, size_t size)
{
	size_t offset = position & (lane->size - 1);
	size_t first = lane->size - offset;

	if (size > first) {
		memcpy(lane->bytes + offset, source, first);
		memcpy(lane->bytes, (const uint8_t *)source + first, size - first);
	} else {
		copy_without_libc(lane->bytes + offset, source, size);
	}
	return position + size;
}

void writer_count_drop(struct segment_writer *writer, const struct writer_record *record)
{
	enum profile_type type = profile_type_of_record(record->type);
	uint64_t count = 1 + (uint64_t)record->extra_count;

	if (record_is_span(record->type)) /* its writer tries again, and counts it if that fails */
		return;
	/* A record that belongs in no lane has no counters of its own, but its loss must show. */
	if (type == PROFILE_TYPE_COUNT || profile_type_table[type].is_gauge) {
		writer_count(writer, COUNTER_DROPPED_RECORDS, count);
		return;
	}
	writer_count(writer, profile_type_table[type].dropped_count, count);
	writer_count(writer, profile_type_table[type].dropped_weight, record->weight);
}

static int count_drop(struct segment_writer *writer, const struct writer_record *record, int error)
{
	writer_count_drop(writer, record);
	return error;
}

HOT_CODE void writer_prefetch(struct segment_writer *writer, enum record_type type,
			      uint32_t rotation)
{
	const struct lane_pool *pool = writer_pool(writer, type);
	uint32_t ready = atomic_load_explicit(&pool->count, memory_order_acquire);

	if (ready == 0)
		return;

	size_t index =
		writer->pooled_lanes[pool->first + (rotation >> RECORDS_PER_LANE_LOG2) % ready];
	const uint8_t *bytes = writer->lanes + index * writer->lane_bytes;
	__builtin_prefetch(&writer->tails[index], 1);
	uint64_t head = atomic_load_explicit(&writer->heads[index].position, memory_order_relaxed);
	for (size_t ahead = 0; ahead < USUAL_RECORD_BYTES; ahead += CACHE_LINE_BYTES)
		__builtin_prefetch(bytes + ((head + ahead) & (writer->lane_bytes - 1)), 1);
}

HOT_CODE int writer_append(struct segment_writer *writer, const struct writer_record *record,
			   uint32_t *rotation)
{
	size_t frame_bytes = record->frame_count * sizeof *record->frames;
	size_t size = (sizeof(struct record_header) + frame_bytes + record->tag_bytes + 7) & ~7UL;
	struct lane lane;

	if (size > RECORD_MAX_BYTES || record->frame_count > SEGMENT_MAX_DEPTH)
		return count_drop(writer, record, -EMSGSIZE);
	if (!lane_claim(writer, writer_pool(writer, record->type), rotation, &lane))
		return count_drop(writer, record, -EBUSY);
	TEST_POINT(WRITER_CLAIMED);

	/* Relaxed: the claim orders these. */
	uint64_t head = atomic_load_explicit(&lane.head->position, memory_order_relaxed);
	struct record_header header = {
		.size_bytes = (uint16_t)size,
		.type = record->type,
		.flags = record->flags,
		.tid = record->tid,
		.time_ns = record->time_ns,
		.weight = record->weight,
		.records_before = atomic_load_explicit(&lane.head->records, memory_order_relaxed),
		.weight_before = atomic_load_explicit(&lane.head->weight, memory_order_relaxed),
		.frame_count = record->frame_count,
		.tag_bytes = record->tag_bytes,
		.extra_count = record->extra_count,
	};

	lane_make_room(&lane, head, head + size);
	TEST_POINT(WRITER_ANNOUNCED);
	uint64_t position = lane_put(&lane, head, &header, sizeof header);
	TEST_POINT(WRITER_HALF_COPIED);
	position = lane_put(&lane, position, record->frames, frame_bytes);
	lane_put(&lane, position, record->tags, record->tag_bytes);
	TEST_POINT(WRITER_COPIED);

	/* Release: the record before the head. Partner: reader_drain(). Dying before this store
	 * leaves the record invisible; dying before the last one pins this lane and no other. */
	atomic_store_explicit(&lane.head->position, head + size, memory_order_release);
	TEST_POINT(WRITER_PUBLISHED);
	atomic_store_explicit(&lane.head->records, header.records_before + 1 + header.extra_count,
			      memory_order_relaxed);
	atomic_store_explicit(&lane.head->weight, header.weight_before + header.weight,
			      memory_order_relaxed);
	TEST_POINT(WRITER_TOTALLED);
	atomic_store_explicit(&lane.head->claimed, 0, memory_order_release);
	return 0;
}
