#include "shm/session/refusal.h"
#include "shm/base/memory_limits.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define PREFIX "refused-"

int session_refusal_leave(const char *folder, int error)
{
	char path[PATH_MAX];
	char name[] = "/" PREFIX "000";
	size_t length = strlen(folder);
	unsigned number = (unsigned)-error;

	if (length + sizeof name > sizeof path)
		return -ENAMETOOLONG;
	for (char *digit = name + sizeof name - 2; *digit == '0'; digit--, number /= 10)
		*digit = (char)('0' + number % 10);
	memcpy(path, folder, length + 1);
	memcpy(path + length, name, sizeof name);

	/* Needs no descriptor, of which there may be none left. */
	long result = raw_syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | 0600, 0);
	return result == -EEXIST || result == -ENOENT ? 0 : (int)result;
}

int session_refusal_in(const char *name)
{
	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return 0;

	long number = strtol(name + strlen(PREFIX), NULL, 10);
	return number > 0 && number < SESSION_REFUSAL_LIMIT ? (int)-number : 0;
}

const char *session_refusal_text(int error)
{
	switch (error) {
	case -ENOSPC:
	case -EDQUOT:
		return "its file system is full; each process needs about 1 MiB there, and "
		       "RINGPROF_RUNTIME_DIR picks another place";
	case -EFBIG:
		return "the process's limit on file size (ulimit -f) is below the ring's size; "
		       "raise "
		       "it, or lower RINGPROF_RING_MAX";
	case -LIMIT_ADDRESS_SPACE:
		return "the process is near its limit on address space (ulimit -v); raise it";
	case -LIMIT_DATA:
		return "the process is near its limit on data (ulimit -d); raise it";
	case -LIMIT_MAPPINGS:
		return "the process is near the limit on mappings; raise the sysctl "
		       "vm.max_map_count";
	case -LIMIT_LOCKED_MEMORY:
		return "the process locks its memory, and is at its limit on that (ulimit -l); "
		       "raise it";
	default:
		return strerror(-error);
	}
}
