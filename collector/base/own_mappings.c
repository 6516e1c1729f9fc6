#include "collector/base/own_mappings.h"
#include "shm/base/lines.h"

#include <string.h>

#define LINE_BYTES 112 /* all of a mapping but its path */

struct visitor {
	void (*visit)(void *context, uint64_t start, uint64_t inode);
	void *context;
	size_t lines;
};

static void read_lines(const char *path, void (*take)(char *line, void *context), void *context)
{
	char line[LINE_BYTES];

	lines_read(path, line, sizeof line, take, context);
}

/* "start-end r-xp offset major:minor inode path" */
static void take_mapping(char *line, void *context)
{
	struct visitor *visitor = context;
	char *rights = lines_next_field(line);
	uint64_t inode =
		lines_number(lines_next_field(lines_next_field(lines_next_field(rights))), 10);

	visitor->lines++;
	if (inode && rights[2] == 'x')
		visitor->visit(visitor->context, lines_number(line, 16), inode);
}

void own_mappings_list(void (*visit)(void *context, uint64_t start, uint64_t inode), void *context)
{
	struct visitor visitor = {visit, context, 0};

	read_lines("/proc/self/maps", take_mapping, &visitor);
	if (visitor.lines == 0) /* the first thread has ended */
		read_lines("/proc/thread-self/maps", take_mapping, &visitor);
}

static void take_library_size(char *line, void *kib)
{
	if (strncmp(line, "VmLib:", strlen("VmLib:")) == 0)
		*(uint64_t *)kib = lines_number(lines_next_field(line), 10);
}

uint64_t own_mappings_library_kib(void)
{
	uint64_t kib = 0;

	read_lines("/proc/self/status", take_library_size, &kib);
	return kib;
}
