#include "exporter/base/whole_io.h"

#include <errno.h>
#include <unistd.h>

int whole_read(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t step = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (step <= 0)
			return step < 0 ? -errno : -EBADMSG;
		done += (size_t)step;
	}
	return 0;
}

int whole_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t step =
			pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));

		if (step <= 0)
			return step < 0 ? -errno : -ENOSPC;
		done += (size_t)step;
	}
	return 0;
}
