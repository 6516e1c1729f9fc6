#include "collector/control/own_mappings.h"
#include "shm/raw_syscall.h"

#include <fcntl.h>
#include <string.h>

#define LINE_BYTES 112 /* all of a mapping but its path */

struct visitor {
	void (*visit)(void *context, uint64_t start, uint64_t inode);
	void *context;
};

/* Hands over the start of each line. */
static void read_lines(const char *path, void (*take)(const char *line, void *context),
		       void *context)
{
	long fd = raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char line[LINE_BYTES] = "";
	char bytes[1024] = "";
	size_t length = 0;

	if (fd < 0)
		return;
	for (long size; (size = raw_syscall(SYS_read, fd, bytes, sizeof bytes)) > 0;) {
		for (long i = 0; i < size; i++) {
			if (bytes[i] == '\n') {
				line[length] = '\0';
				length = 0;
				take(line, context);
			} else if (length < sizeof line - 1) {
				line[length++] = bytes[i];
			}
		}
	}
	raw_syscall(SYS_close, fd);
}

static uint64_t number_at(const char *text, unsigned base)
{
	uint64_t number = 0;

	for (;; text++) {
		unsigned digit = *text >= 'a' ? *text - 'a' + 10U : (unsigned)(*text - '0');

		if (digit >= base)
			return number;
		number = number * base + digit;
	}
}

static const char *next_field(const char *text)
{
	text += strcspn(text, " \t");
	return text + strspn(text, " \t");
}

/* "start-end r-xp offset major:minor inode path" */
static void take_mapping(const char *line, void *context)
{
	const struct visitor *visitor = context;
	const char *rights = next_field(line);
	uint64_t inode = number_at(next_field(next_field(next_field(rights))), 10);

	if (inode && rights[2] == 'x')
		visitor->visit(visitor->context, number_at(line, 16), inode);
}

void own_mappings_list(void (*visit)(void *context, uint64_t start, uint64_t inode), void *context)
{
	read_lines("/proc/self/maps", take_mapping, &(struct visitor){visit, context});
}

static void take_library_size(const char *line, void *kib)
{
	if (strncmp(line, "VmLib:", strlen("VmLib:")) == 0)
		*(uint64_t *)kib = number_at(next_field(line), 10);
}

uint64_t own_mappings_library_kib(void)
{
	uint64_t kib = 0;

	read_lines("/proc/self/status", take_library_size, &kib);
	return kib;
}
