#include "exporter/model/path_text.h"
#include "exporter/base/memory.h"

#include <string.h>

char *path_normalized(const char *path)
{
	char *copy = memory_copy_string(path);
	char *start = copy + (*path == '/');
	char *end = start;

	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");

		if (length == 2 && strncmp(path, "..", length) == 0) {
			char *slash = memrchr(start, '/', (size_t)(end - start));

			end = slash ? slash : start;
		} else if (length != 1 || *path != '.') {
			if (end > start)
				*end++ = '/';
			end = mempcpy(end, path, length);
		}
		path += length;
	}
	*end = '\0';
	return copy;
}

const char *path_tail(const char *path, unsigned parts)
{
	const char *at = path + strlen(path);

	while (at > path && (at[-1] != '/' || --parts > 0))
		at--;
	return at;
}

unsigned path_common_parts(const char *left, const char *right)
{
	const char *in_left = left + strlen(left);
	const char *in_right = right + strlen(right);
	unsigned parts = 0;

	for (; in_left > left && in_right > right && in_left[-1] == in_right[-1];
	     in_left--, in_right--)
		parts += in_left[-1] == '/';
	return parts + (*in_left && *in_left != '/' && (in_left == left || in_left[-1] == '/') &&
			(in_right == right || in_right[-1] == '/'));
}
