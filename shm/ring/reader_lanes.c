/* The reader's side of the lanes' protocol. */
#include "shm/ring/reader_mapping.h"

#include <errno.h>
#include <string.h>

#define COPY_BYTES (2 * RECORD_MAX_BYTES)
/* How often one drain starts again after a writer lapped it. The next drain counts the rest. */
#define MAX_RESTARTS 64

static uint32_t type_of(const struct segment_reader *reader, uint32_t lane)
{
	const volatile struct lane_head *heads =
		(const struct lane_head *)(reader->base + reader->geometry.heads_off);
	uint32_t type = heads[lane].type;

	return type ? type : RECORD_CPU;
}

static int copy_lane_type(const struct segment_reader *reader, void *lane)
{
	uint32_t type = type_of(reader, *(uint32_t *)lane);

	return type > UINT8_MAX ? -EBADMSG : (int)type;
}

int reader_lane_type(struct segment_reader *reader, uint32_t lane)
{
	return lane < reader->geometry.lane_capacity ? reader_guarded(copy_lane_type, reader, &lane)
						     : -EINVAL;
}

struct lane_copy {
	uint32_t lane;
	uint32_t type;
	uint64_t from;           /* where to copy from; never before the tail as last seen */
	size_t size;             /* how much was copied */
	struct lane_cursor head; /* read before the copy */
	uint64_t tail;           /* read after it: the copy is good from here on */
	uint64_t words[COPY_BYTES / 8];
};

static int lane_copy(const struct segment_reader *reader, void *argument)
{
	struct lane_copy *copy = argument;
	const struct segment_geometry *geometry = &reader->geometry;
	struct lane_head *head =
		(struct lane_head *)(reader->base + geometry->heads_off) + copy->lane;
	struct lane_tail *tail =
		(struct lane_tail *)(reader->base + geometry->tails_off) + copy->lane;
	const uint8_t *bytes =
		reader->base + geometry->lanes_off + (uint64_t)copy->lane * geometry->lane_bytes;

	copy->type = type_of(reader, copy->lane);
	copy->head.records = atomic_load_explicit(&head->records, memory_order_acquire);
	copy->head.weight = atomic_load_explicit(&head->weight, memory_order_acquire);
	/* Acquire: the records up to the head. Partner: writer_append(). */
	copy->head.position = atomic_load_explicit(&head->position, memory_order_acquire);

	uint64_t available =
		copy->head.position > copy->from ? copy->head.position - copy->from : 0;
	size_t offset = copy->from & (geometry->lane_bytes - 1);
	copy->size = available < COPY_BYTES ? available : COPY_BYTES;
	size_t first = geometry->lane_bytes - offset;
	if (first > copy->size)
		first = copy->size;
	memcpy(copy->words, bytes + offset, first);
	memcpy((uint8_t *)copy->words + first, bytes, copy->size - first);

	/* The copy before the tail. Partner: lane_make_room() in writer.c. */
	atomic_thread_fence(memory_order_acquire);
	copy->tail = atomic_load_explicit(&tail->position, memory_order_acquire);
	return (copy->head.position | copy->tail | copy->from) % 8 ? -EBADMSG : 0;
}

/* Moves the cursor over overwritten records, to a place whose running totals are known. */
static int skip_missed(uint32_t type, struct lane_cursor *cursor, const struct lane_cursor *to,
		       const struct reader_sink *sink)
{
	uint64_t records = to->records - cursor->records;
	uint64_t weight = to->weight - cursor->weight;
	uint64_t bytes = to->position - cursor->position;

	if (bytes == 0)
		return records || weight ? -EBADMSG : 0;
	/* A CPU record counts as one. */
	if (records == 0 || records > INT64_MAX || weight > INT64_MAX ||
	    (type == RECORD_CPU && records > bytes / sizeof(struct record_header)))
		return -EBADMSG;
	sink->missed(sink->context, records, weight);
	*cursor = *to;
	return 0;
}

/* Delivers the complete records in a valid copy, and moves copy->from past them. */
static int deliver(struct lane_copy *copy, struct lane_cursor *cursor,
		   const struct reader_sink *sink)
{
	const uint64_t *words = copy->words;
	size_t left = copy->size;
	struct reader_record record;
	const struct record_header *header = &record.header;

	while (left >= sizeof *header) {
		memcpy(&record.header, words, sizeof *header);
		if (header->size_bytes % 8 || header->size_bytes > RECORD_MAX_BYTES ||
		    header->size_bytes <
			    sizeof *header + header->frame_count * 8UL + header->tag_bytes ||
		    header->frame_count > SEGMENT_MAX_DEPTH || header->weight > INT64_MAX)
			return -EBADMSG;
		if (header->size_bytes > left)
			break;

		struct lane_cursor here = {copy->from, header->records_before,
					   header->weight_before};
		int result = skip_missed(copy->type, cursor, &here, sink);
		record.frames = words + sizeof *header / 8;
		record.tags = (const uint8_t *)(record.frames + header->frame_count);
		if (result == 0)
			result = sink->record(sink->context, &record);
		if (result < 0)
			return result;

		copy->from += header->size_bytes;
		*cursor = (struct lane_cursor){copy->from, here.records + 1 + header->extra_count,
					       here.weight + header->weight};
		words += header->size_bytes / 8;
		left -= header->size_bytes;
	}
	/* Only a full copy may end inside a record. */
	return left && copy->size < COPY_BYTES ? -EBADMSG : 0;
}

int reader_drain(struct segment_reader *reader, uint32_t lane, struct lane_cursor *cursor,
		 const struct reader_sink *sink)
{
	struct lane_copy copy;
	uint64_t goal = 0;
	unsigned restarts = 0;

	if (lane >= reader->geometry.lane_capacity)
		return -EINVAL;
	copy.lane = lane;
	copy.from = cursor->position;
	do {
		int result = reader_guarded(lane_copy, reader, &copy);
		if (result < 0)
			return result;
		if (goal == 0)
			goal = copy.head.position;

		if (copy.tail > copy.from) {
			if (++restarts > MAX_RESTARTS)
				return 0;
			copy.from = copy.tail;
			continue;
		}
		/* In a running ring, a lane always holds its newest record. In a copy of that ring
		 * it may not, if the writer lapped the copier. Then only the head's totals show how
		 * much was lost. */
		if (copy.size == 0 && copy.head.position > cursor->position)
			return skip_missed(copy.type, cursor, &copy.head, sink);
		if (copy.head.position < cursor->position ||
		    (copy.size && copy.head.position - copy.from > reader->geometry.lane_bytes))
			return -EBADMSG;
		result = deliver(&copy, cursor, sink);
		if (result < 0 || copy.size == 0)
			return result;
	} while (cursor->position < goal);
	return 0;
}
