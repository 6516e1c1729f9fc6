#include "shm/session/user_stderr.h"
#include "shm/base/raw_syscall.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void user_stderr_identify(char id[USER_STDERR_ID_BYTES])
{
	struct stat file = {0};

	if (raw_syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0 &&
	    raw_syscall(SYS_newfstatat, STDERR_FILENO, "", &file, AT_EMPTY_PATH) == 0)
		snprintf(id, USER_STDERR_ID_BYTES, "%llu:%llu", (unsigned long long)file.st_dev,
			 (unsigned long long)file.st_ino);
	else
		snprintf(id, USER_STDERR_ID_BYTES, USER_STDERR_NONE);
}
