#include "shm/ring/ring_request.h"
#include "shm/ring/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLD_MAX_RATE_HZ 1000

/* Only a ring of our own user is written to, and so never a file that another has linked there. */
static int write_request(int fd, const uint8_t *id, struct ring_request request)
{
	struct segment_header header;
	struct stat file;

	if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
	    pread(fd, &header, sizeof header, 0) != sizeof header ||
	    memcmp(header.magic, SEGMENT_MAGIC, sizeof header.magic) != 0 ||
	    memcmp(header.identity.id, id, SEGMENT_ID_BYTES) != 0 || !header.status.takes_requests)
		return -ENOTCONN;
	if (header.status.state >= SEGMENT_STOPPED || !reader_host_alive(fd))
		return -ESRCH;
	/* A release that tells no modes would take such a request, and ignore it. */
	if (request.rate_hz > OLD_MAX_RATE_HZ && !(header.identity.flags & SEGMENT_CPU_MODES))
		return -ERANGE;

	union ring_request_word last = {.word = header.status.request};
	union ring_request_word served = {.word = header.status.served_request};
	if (last.word != served.word && !request.rate_hz)
		request.rate_hz = last.request.rate_hz;
	if (last.word != served.word && !request.state)
		request.state = last.request.state;
	request.serial = last.request.serial + 1;
	request.serial += request.serial == served.request.serial;
	return pwrite(fd, &request, sizeof request,
		      offsetof(struct segment_header, status.request)) < 0
		       ? -errno
		       : 0;
}

int ring_request_leave(const char *folder, const uint8_t id[SEGMENT_ID_BYTES],
		       struct ring_request request)
{
	char name[2 * SEGMENT_ID_BYTES + 1];
	char path[PATH_MAX];

	for (size_t i = 0; i < SEGMENT_ID_BYTES; i++)
		snprintf(name + 2 * i, 3, "%02x", id[i]);
	snprintf(path, sizeof path, "%s/%s" SEGMENT_SUFFIX, folder, name);

	int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return -ENOTCONN;
	int result = write_request(fd, id, request);
	close(fd);
	return result;
}
