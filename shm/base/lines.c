#include "shm/base/lines.h"
#include "shm/base/raw_syscall.h"

#include <fcntl.h>
#include <string.h>

int lines_read(const char *path, char *line, size_t capacity,
	       void (*take)(char *line, void *context), void *context)
{
	long fd = raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char bytes[1024] = "";
	size_t length = 0;
	long size;

	if (fd < 0)
		return (int)fd;
	while ((size = raw_syscall(SYS_read, fd, bytes, sizeof bytes)) > 0) {
		for (long i = 0; i < size; i++) {
			if (bytes[i] == '\n') {
				line[length] = '\0';
				length = 0;
				take(line, context);
			} else if (length < capacity - 1) {
				line[length++] = bytes[i];
			}
		}
	}
	raw_syscall(SYS_close, fd);
	return (int)size;
}

uint64_t lines_number(const char *text, unsigned base)
{
	uint64_t number = 0;

	for (;; text++) {
		unsigned digit = *text >= 'a' ? *text - 'a' + 10U : (unsigned)(*text - '0');

		if (digit >= base)
			return number;
		number = number * base + digit;
	}
}

char *lines_put_number(char *out, uint32_t number)
{
	uint32_t unit = 1;

	while (number / unit >= 10)
		unit *= 10;
	for (; unit; unit /= 10)
		*out++ = (char)('0' + number / unit % 10);
	*out = '\0';
	return out;
}

char *lines_next_field(char *text)
{
	text += strcspn(text, " \t");
	return text + strspn(text, " \t");
}
