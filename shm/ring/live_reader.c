#include "shm/ring/live_reader.h"
#include "shm/ring/live_layout.h"

#include <errno.h>

#define MAX_ATTEMPTS 4
/* More than fit in any address space. They keep sums from overflowing, and bound the work. */
#define MAX_TOTAL_OBJECTS (UINT64_C(1) << 44)
#define MAX_TOTAL_BYTES (UINT64_C(1) << 60)
#define MAX_RECORD_OBJECTS (UINT64_C(1) << 32)

union slot_copy {
	struct live_slot slot;
	uint64_t words[RECORD_MAX_BYTES / 8];
};

struct amount {
	uint64_t objects;
	uint64_t bytes;
};

struct visit {
	struct segment_reader *reader;
	const struct reader_sink *sink;
	struct amount seen;
	struct amount stackless;
};

/* The two totals are stored one after the other, so either may be a sample ahead. */
static struct amount amount_of(const struct live_totals *totals)
{
	return (struct amount){totals->objects ? totals->objects : totals->bytes != 0,
			       totals->bytes};
}

static bool add_within_limits(struct amount *sum, struct amount more)
{
	if (more.objects > MAX_TOTAL_OBJECTS - sum->objects ||
	    more.bytes > MAX_TOTAL_BYTES - sum->bytes)
		return false;
	sum->objects += more.objects;
	sum->bytes += more.bytes;
	return true;
}

/* -EAGAIN when the site does not match its checksum. An empty slot's site is not copied. */
static int copy_slot(struct segment_reader *reader, uint64_t offset, uint64_t room,
		     union slot_copy *copy)
{
	struct live_slot *slot = &copy->slot;
	int result = reader_copy(reader, offset, copy->words, sizeof *slot);

	if (result < 0)
		return result;
	if (slot->size_bytes == 0 || slot->size_bytes % LIVE_SLOT_UNIT_BYTES ||
	    slot->size_bytes > RECORD_MAX_BYTES || slot->size_bytes > room)
		return -EBADMSG;
	if (amount_of(&slot->totals).objects == 0)
		return 0;

	size_t rest_bytes = live_site_bytes(&slot->site) - sizeof slot->site;
	if (sizeof *slot + rest_bytes > slot->size_bytes ||
	    slot->site.frame_count > SEGMENT_MAX_DEPTH)
		return -EAGAIN;
	result = reader_copy(reader, offset + sizeof *slot, copy->words + sizeof *slot / 8,
			     rest_bytes);
	if (result < 0)
		return result;
	return live_site_checksum(&slot->site) == slot->checksum ? 0 : -EAGAIN;
}

static int deliver(const union slot_copy *copy, struct amount left, const struct reader_sink *sink)
{
	const struct live_site *site = &copy->slot.site;
	struct reader_record record = {
		.header = {.type = RECORD_INUSE,
			   .flags = site->flags,
			   .tid = site->tid,
			   .time_ns = copy->slot.time_ns,
			   .frame_count = site->frame_count,
			   .tag_bytes = site->tag_bytes},
		.frames = copy->words + sizeof copy->slot / 8,
	};
	int result = 0;

	record.tags = (const uint8_t *)(record.frames + site->frame_count);
	while (result == 0 && left.objects) {
		uint64_t records = (left.objects + MAX_RECORD_OBJECTS - 1) / MAX_RECORD_OBJECTS;
		struct amount part = {left.objects / records, left.bytes / records};

		record.header.extra_count = (uint32_t)(part.objects - 1);
		record.header.weight = part.bytes;
		left.objects -= part.objects;
		left.bytes -= part.bytes;
		result = sink->record(sink->context, &record);
	}
	return result;
}

/* Returns the slot's size, or -errno. */
static int visit_slot(struct visit *visit, uint64_t offset, uint64_t room)
{
	union slot_copy copy;
	int result = -EAGAIN;

	copy.slot = (struct live_slot){0};
	for (int attempt = 0; result == -EAGAIN && attempt < MAX_ATTEMPTS; attempt++)
		result = copy_slot(visit->reader, offset, room, &copy);
	if (result < 0 && result != -EAGAIN)
		return result;

	struct amount amount = amount_of(&copy.slot.totals);
	if (!add_within_limits(&visit->seen, amount))
		return -EBADMSG;
	if (result == -EAGAIN)
		add_within_limits(&visit->stackless, amount);
	else if ((result = deliver(&copy, amount, visit->sink)) < 0)
		return result;
	return (int)copy.slot.size_bytes;
}

int reader_visit_live(struct segment_reader *reader, const struct reader_sink *sink)
{
	struct visit visit = {.reader = reader, .sink = sink};
	struct live_table table = {0};
	uint64_t table_off = 0;
	int result = reader_copy(reader, offsetof(struct segment_header, extras.live_off),
				 &table_off, sizeof table_off);

	if (result == 0)
		result = table_off ? reader_copy(reader, table_off, &table, sizeof table) : -ENOENT;
	if (result < 0)
		return result;
	visit.stackless = amount_of(&table.stackless);
	if (!add_within_limits(&visit.seen, visit.stackless))
		return -EBADMSG;

	for (uint64_t at = sizeof table; at < table.used_bytes; at += (uint64_t)result) {
		result = visit_slot(&visit, table_off + at, table.used_bytes - at);
		if (result < 0)
			return result;
	}
	if (visit.stackless.objects)
		sink->missed(sink->context, visit.stackless.objects, visit.stackless.bytes);
	return 0;
}
