#include "shm/ring/names_writer.h"

#include <string.h>

#define EPOCH_MASK (UINT32_MAX >> NAME_SLOT_BITS)
/* An epoch ends at this much text. The rest of its table is for names whose ids were reserved
 * before that, and are defined later. */
#define EPOCH_TEXT_BYTES (NAME_TEXT_BYTES / 4 * 3)
#define SMALLEST_PAGE_BYTES 4096U
#define NO_ROOM UINT32_MAX

static uint32_t next_id_of(uint64_t cursor)
{
	return (uint32_t)(cursor >> 32);
}

static uint32_t epoch_of(uint32_t id)
{
	return id >> NAME_SLOT_BITS;
}

/* Slot 0 is never used, so no id is 0, even after a frame has dropped its high bits. */
static uint64_t start_of_next_epoch(uint64_t cursor)
{
	return (uint64_t)((epoch_of(next_id_of(cursor)) + 1) << NAME_SLOT_BITS | 1) << 32;
}

static bool copy_in(const struct segment_writer *writer, void *to, const void *from, size_t size)
{
	if (size && writer_reserve(writer, to, size) < 0)
		return false;
	memcpy(to, from, size);
	return true;
}

static void copy_table(const struct names_writer *names, struct segment_writer *writer,
		       uint32_t epoch, uint32_t slots, uint32_t text_bytes)
{
	const struct own_region *kept = names->kept[epoch % 2];
	const struct name_table *from = (const struct name_table *)kept->start;
	struct name_table *to = writer->names[epoch % 2];
	size_t kept_bytes = atomic_load(&kept->mapped_bytes);

	/* Text space may have been allocated whose private copy was never made. */
	kept_bytes = kept_bytes > sizeof from->slots ? kept_bytes - sizeof from->slots : 0;
	if (text_bytes > kept_bytes)
		text_bytes = (uint32_t)kept_bytes;
	if (text_bytes && !(copy_in(writer, to->text, from->text, text_bytes) &&
			    copy_in(writer, to->slots, from->slots, slots * sizeof *to->slots)))
		writer_count(writer, COUNTER_NAMES_REFUSED, 1);
}

static void begin_keeping(struct names_writer *names)
{
	const struct own_region_plan plan = {.capacity_bytes = sizeof(struct name_table)};
	struct own_region *first = NULL;

	/* kept[0] is set last, since a forked child takes it to mean that both exist. */
	if (own_region_new(&plan, &first) == 0 && own_region_new(&plan, &names->kept[1]) == 0)
		names->kept[0] = first;
	else
		own_region_free(first);
}

/* A name that can't be kept shows as unknown in later rings. */
static void keep(struct own_region *kept, uint32_t slot, uint32_t offset, const uint8_t *entry,
		 uint32_t size)
{
	struct name_table *table = (struct name_table *)kept->start;

	if (own_region_grow(kept, sizeof table->slots + offset + size) < 0)
		return;
	memcpy(table->text + offset, entry, size);
	atomic_store(&table->slots[slot], offset);
}

void names_begin_ring(struct names_writer *names, struct segment_writer *writer, bool keeps_names)
{
	uint64_t cursor = atomic_load(&names->cursor);
	uint32_t id = next_id_of(cursor);

	atomic_store(&names->reserved_bytes[0], 0);
	atomic_store(&names->reserved_bytes[1], 0);
	if (names->kept[0]) {
		copy_table(names, writer, epoch_of(id), id % NAME_SLOTS, (uint32_t)cursor);
		copy_table(names, writer, epoch_of(id) - 1, NAME_SLOTS,
			   atomic_load(&names->last_bytes));
		return;
	}

	cursor = start_of_next_epoch(cursor);
	atomic_store(&names->cursor, cursor);
	atomic_store(&names->first_epoch, epoch_of(next_id_of(cursor)));
	atomic_store(&names->last_bytes, 0);
	if (keeps_names)
		begin_keeping(names);
}

uint32_t names_reserve(struct names_writer *names)
{
	uint64_t cursor = atomic_load(&names->cursor);

	for (;;) {
		bool is_full = next_id_of(cursor) % NAME_SLOTS == NAME_SLOTS - 1 ||
			       (uint32_t)cursor > EPOCH_TEXT_BYTES;
		uint64_t taken = is_full ? start_of_next_epoch(cursor) : cursor;

		/* Store the old epoch's size before the switch. Until then last_bytes is for the
		 * table of two epochs ago, which nobody writes. */
		if (is_full)
			atomic_store(&names->last_bytes, (uint32_t)cursor);
		if (atomic_compare_exchange_weak(&names->cursor, &cursor,
						 taken + (UINT64_C(1) << 32)))
			return next_id_of(taken);
	}
}

uint32_t names_epoch(const struct names_writer *names)
{
	return epoch_of(next_id_of(atomic_load_explicit(&names->cursor, memory_order_relaxed)));
}

bool names_is_current(const struct names_writer *names, uint32_t id)
{
	return id != 0 && epoch_of(id) == names_epoch(names);
}

/* Two writers that race at the end of an epoch may be given the same bytes. The checksum then
 * fails, and a name is lost, but none is wrong. */
static uint32_t take_text(struct names_writer *names, uint32_t id, uint32_t size)
{
	uint64_t cursor = atomic_load(&names->cursor);

	while (epoch_of(next_id_of(cursor)) == epoch_of(id)) {
		if ((uint32_t)cursor > NAME_TEXT_BYTES - size)
			return NO_ROOM;
		if (atomic_compare_exchange_weak(&names->cursor, &cursor, cursor + size))
			return (uint32_t)cursor;
	}

	uint32_t epoch = epoch_of(next_id_of(cursor));
	if (epoch != ((epoch_of(id) + 1) & EPOCH_MASK) ||
	    epoch == atomic_load(&names->first_epoch) ||
	    atomic_load(&names->last_bytes) > NAME_TEXT_BYTES - size)
		return NO_ROOM;
	uint32_t offset = atomic_fetch_add(&names->last_bytes, size);
	return offset > NAME_TEXT_BYTES - size ? NO_ROOM : offset;
}

/* writer_reserve() writes garbage to the range, so pass it only bytes that we are about to
 * write. */
static bool reserve(const struct segment_writer *writer, struct name_table *table,
		    _Atomic uint32_t *reserved_bytes, uint32_t slot, uint32_t offset, uint32_t size)
{
	if (offset + size > atomic_load(reserved_bytes)) {
		if (writer_reserve(writer, table->text + offset, size) < 0)
			return false;
		if (offset <= atomic_load(reserved_bytes))
			atomic_store(reserved_bytes, (offset + size + SMALLEST_PAGE_BYTES - 1) &
							     -SMALLEST_PAGE_BYTES);
	}
	return writer_reserve(writer, (uint8_t *)&table->slots[slot], sizeof table->slots[slot]) ==
	       0;
}

void names_define(struct names_writer *names, struct segment_writer *writer, uint32_t id,
		  const struct name_text *text)
{
	/* The end of a path says more than its beginning. */
	size_t file_skip =
		text->file_bytes > NAME_MAX_FILE_BYTES ? text->file_bytes - NAME_MAX_FILE_BYTES : 0;
	struct name_entry entry = {
		.id = id & FRAME_NAME_MASK,
		.first_line = text->first_line,
		.function_bytes = text->function_bytes > NAME_MAX_FUNCTION_BYTES
					  ? NAME_MAX_FUNCTION_BYTES
					  : (uint16_t)text->function_bytes,
		.file_bytes = (uint16_t)(text->file_bytes - file_skip),
	};
	uint32_t size = (sizeof entry + entry.function_bytes + entry.file_bytes + 7) & ~7U;

	if (id == 0 || !writer->names[0])
		return;
	struct name_table *table = writer->names[epoch_of(id) % 2];
	uint32_t offset = take_text(names, id, size);
	if (offset == NO_ROOM || !reserve(writer, table, &names->reserved_bytes[epoch_of(id) % 2],
					  id % NAME_SLOTS, offset, size)) {
		writer_count(writer, COUNTER_NAMES_REFUSED, 1);
		return;
	}

	uint8_t *bytes = table->text + offset;
	if (entry.function_bytes)
		memcpy(bytes + sizeof entry, text->function, entry.function_bytes);
	if (entry.file_bytes)
		memcpy(bytes + sizeof entry + entry.function_bytes, text->file + file_skip,
		       entry.file_bytes);
	entry.checksum = name_checksum(&entry, text->function,
				       entry.file_bytes ? text->file + file_skip : NULL);
	memcpy(bytes, &entry, sizeof entry);
	/* Release: the entry before its offset. Dying before this leaves the name unknown. */
	atomic_store_explicit(&table->slots[id % NAME_SLOTS], offset, memory_order_release);
	if (names->kept[0])
		keep(names->kept[epoch_of(id) % 2], id % NAME_SLOTS, offset, bytes, size);
}
