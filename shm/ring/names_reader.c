#include "shm/ring/names_reader.h"

#include <errno.h>
#include <unistd.h>

uint64_t names_find(int ring_fd)
{
	uint64_t offset = 0;

	if (pread(ring_fd, &offset, sizeof offset,
		  offsetof(struct segment_header, extras.names_off)) != sizeof offset)
		return 0;
	return offset <= UINT32_MAX ? offset : 0;
}

int names_read(int ring_fd, uint64_t names_off, uint32_t id, struct reader_name *name)
{
	uint64_t table_off = names_off + (id >> NAME_SLOT_BITS) % 2 * sizeof(struct name_table);
	const struct name_entry *entry = &name->entry;
	uint64_t offset;

	if (names_off == 0 ||
	    pread(ring_fd, &offset, sizeof offset,
		  (off_t)(table_off + id % NAME_SLOTS * sizeof offset)) != sizeof offset ||
	    offset >= NAME_TEXT_BYTES)
		return -ENOENT;

	ssize_t size = pread(ring_fd, name, sizeof *name,
			     (off_t)(table_off + offsetof(struct name_table, text) + offset));
	if (size < (ssize_t)sizeof *entry || entry->id != id ||
	    entry->function_bytes > NAME_MAX_FUNCTION_BYTES ||
	    entry->file_bytes > NAME_MAX_FILE_BYTES ||
	    (size_t)size < sizeof *entry + entry->function_bytes + entry->file_bytes ||
	    entry->checksum != name_checksum(entry, name->text, name->text + entry->function_bytes))
		return -ENOENT;
	return 0;
}
