#include "exporter/service/control/address.h"
#include "exporter/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

int control_folder_claim(int folder_fd)
{
	int fd = file_open_private_folder(folder_fd, CONTROL_FOLDER_NAME);

	/* flock() blocks only briefly, while a client tests the lock in control_folder_open(). */
	if (fd < 0 || flock(fd, LOCK_EX) == 0)
		return fd;
	close(fd);
	return -EPERM;
}

int control_folder_open(const char *folder)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof path, "%s/" CONTROL_FOLDER_NAME, folder) >= PATH_MAX)
		return -ENAMETOOLONG;

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR ? -ESRCH : -errno;
	/* A running exporter holds the lock, so if we can take it, there is none. */
	if (flock(fd, LOCK_SH | LOCK_NB) < 0)
		return fd;
	close(fd);
	return -ESRCH;
}

int control_address_of(const char *folder, int control_fd, const char *name,
		       struct control_address *address)
{
	char *path = address->socket.sun_path;
	int capacity = sizeof address->socket.sun_path;

	*address = (struct control_address){.socket.sun_family = AF_UNIX};
	snprintf(path, capacity, "/proc/self/fd/%d", control_fd);
	int length =
		access(path, F_OK) == 0
			? snprintf(path, capacity, "/proc/self/fd/%d/%s", control_fd, name)
			: snprintf(path, capacity, "%s/" CONTROL_FOLDER_NAME "/%s", folder, name);
	if (length >= capacity)
		return -ENAMETOOLONG;
	snprintf(address->url, sizeof address->url, "ipc://%s", path);
	return 0;
}
