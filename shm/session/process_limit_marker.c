#include "shm/session/process_limit_marker.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define PREFIX "crowded-"
#define DIGITS 16

static bool make_path(char path[PATH_MAX], const char *folder, uint64_t pid_namespace, uid_t user)
{
	uint64_t key = pid_namespace << 32 | user;

	if (strlen(folder) + sizeof "/" PREFIX + DIGITS > PATH_MAX)
		return false;

	char *end = stpcpy(stpcpy(path, folder), "/" PREFIX);
	for (int i = 0; i < DIGITS; i++, key <<= 4)
		*end++ = "0123456789abcdef"[key >> 60];
	*end = '\0';
	return true;
}

static uint64_t age_ns(int folder_fd, const char *path, struct stat *file)
{
	if (raw_syscall(SYS_newfstatat, folder_fd, path, file, AT_SYMLINK_NOFOLLOW) < 0)
		return UINT64_MAX;
	return clock_ns_by_syscall(CLOCK_REALTIME) - timespec_ns(file->st_mtim);
}

bool process_limit_marker_create(const char *folder, uint64_t pid_namespace)
{
	char path[PATH_MAX];

	if (!make_path(path, folder, pid_namespace, (uid_t)raw_syscall(SYS_geteuid)))
		return false;
	raw_syscall(SYS_unlinkat, AT_FDCWD, path, 0);
	return raw_syscall(SYS_mknodat, AT_FDCWD, path, S_IFREG | 0600, 0) == 0;
}

uint64_t process_limit_marker_age_ns(const char *folder, uint64_t pid_namespace)
{
	uid_t user = (uid_t)raw_syscall(SYS_geteuid);
	struct stat file = {0};
	char path[PATH_MAX];
	uint64_t age = make_path(path, folder, pid_namespace, user) ? age_ns(AT_FDCWD, path, &file)
								    : UINT64_MAX;

	/* Other users may write to the folder. */
	return age < PROCESS_LIMIT_MARKER_LIFE_NS && file.st_uid == user ? age : UINT64_MAX;
}

void process_limit_marker_remove_if_old(int folder_fd, const char *name)
{
	struct stat file = {0};

	if (strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
	    age_ns(folder_fd, name, &file) >= PROCESS_LIMIT_MARKER_LIFE_NS)
		raw_syscall(SYS_unlinkat, folder_fd, name, 0);
}
