#include "shm/ring/memory_reader.h"
#include "shm/ring/layout.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	return offset <= UINT32_MAX && pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

void memory_copy_read(int fd, struct memory_copy *copy)
{
	if (!read_at(fd, &copy->offset, sizeof copy->offset,
		     offsetof(struct segment_header, extras.memory_off)) ||
	    copy->offset < sizeof(struct segment_header) ||
	    !read_at(fd, &copy->section, sizeof copy->section, copy->offset))
		memset(copy, 0, sizeof *copy);
}

const struct reading_slot *memory_copy_reading(const struct memory_copy *copy)
{
	const struct reading_slot *slots = copy->section.readings;
	unsigned newer = slots[1].serial > slots[0].serial;

	for (unsigned i = 0; i < 2; i++) {
		const struct reading_slot *slot = &slots[newer ^ i];

		if (slot->serial && slot->check == reading_slot_check(slot))
			return slot;
	}
	return NULL;
}

int memory_copy_dump(int fd, const struct memory_copy *copy, uint64_t after, struct dump_slot *slot,
		     void **bytes)
{
	const struct dump_slot *slots = copy->section.dumps;
	unsigned newer = slots[1].serial > slots[0].serial;

	for (unsigned i = 0; i < 2; i++) {
		uint64_t index = newer ^ i;

		*slot = slots[index];
		if (slot->serial <= after || slot->bytes > DUMP_SLOT_BYTES ||
		    slot->ranges * sizeof(struct dump_range) > slot->bytes)
			continue;
		*bytes = malloc(slot->bytes + 1);
		if (!*bytes)
			return -ENOMEM;
		if (read_at(fd, *bytes, slot->bytes,
			    copy->offset + MEMORY_SECTION_BYTES + index * DUMP_SLOT_BYTES) &&
		    slot->check == dump_slot_check(slot, *bytes))
			return 0;
		free(*bytes);
	}
	return -ENOENT;
}
