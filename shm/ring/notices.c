#include "shm/ring/notices.h"
#include "shm/ring/writer.h"

#include <string.h>
#include <unistd.h>

void notices_write(struct segment_writer *writer, const char *text)
{
	_Atomic uint32_t *count = &writer->header->status.notices;
	uint32_t size = (uint32_t)strnlen(text, NOTICE_TEXT_BYTES);
	uint32_t slot = atomic_load(count);

	for (uint32_t i = 0; i < NOTICE_SLOTS; i++)
		if (atomic_load(&writer->notices[i].size_bytes) == size &&
		    memcmp(writer->notices[i].text, text, size) == 0)
			return;
	while (slot < NOTICE_SLOTS && !atomic_compare_exchange_weak(count, &slot, slot + 1))
		;
	if (slot >= NOTICE_SLOTS)
		return;
	memcpy(writer->notices[slot].text, text, size);
	/* Release: the text before its size. Partner: the two reads in notices_read(). */
	atomic_store_explicit(&writer->notices[slot].size_bytes, size, memory_order_release);
}

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
	return offset <= UINT32_MAX && pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

bool notices_read(int ring_fd, uint32_t slot, char text[NOTICE_TEXT_BYTES + 1])
{
	uint64_t offset = 0;
	uint32_t size = 0;

	if (slot >= NOTICE_SLOTS ||
	    !read_at(ring_fd, &offset, sizeof offset,
		     offsetof(struct segment_header, extras.notices_off)) ||
	    offset == 0)
		return false;
	offset += slot * sizeof(struct notice_slot);
	if (!read_at(ring_fd, &size, sizeof size, offset) || size == 0 ||
	    size > NOTICE_TEXT_BYTES ||
	    !read_at(ring_fd, text, size, offset + offsetof(struct notice_slot, text)))
		return false;
	text[size] = '\0';
	return true;
}
