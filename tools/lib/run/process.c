#include "tools/lib/run/process.h"
#include "exporter/base/memory.h"
#include "exporter/source/proc/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define DESCRIPTORS_WITHOUT_PROC 4096

/* All descriptors that we opened are close-on-exec, so one that is not was inherited. */
static void close_if_inherited(int fd)
{
	if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
		close(fd);
}

void process_release_descriptors(void)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null > STDERR_FILENO) {
		dup2(null, STDIN_FILENO);
		dup2(null, STDOUT_FILENO);
		close(null);
	}
	fcntl(STDERR_FILENO, F_SETFD, 0);

	DIR *listing = opendir("/proc/self/fd");
	if (!listing) {
		for (int fd = 0; fd < DESCRIPTORS_WITHOUT_PROC; fd++)
			close_if_inherited(fd);
		return;
	}
	for (struct dirent *entry; (entry = readdir(listing));)
		close_if_inherited((int)strtol(entry->d_name, NULL, 10));
	closedir(listing);
}

int process_list_children(struct child_list *children)
{
	char self[24] = "";

	children->count = 0;
	if (readlink("/proc/self", self, sizeof self - 1) < 0)
		return -errno;
	DIR *listing = opendir("/proc");
	if (!listing)
		return -errno;
	for (struct dirent *entry; (entry = readdir(listing));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && children->count < sizeof children->pids / sizeof *children->pids &&
		    process_is_running_child(pid, (pid_t)strtol(self, NULL, 10)))
			children->pids[children->count++] = pid;
	}
	closedir(listing);
	return 0;
}

int variable_add(const char *variable, const char *item, const char *separator, enum list_end end)
{
	const char *given = getenv(variable);
	const char *old = given ? given : "";
	AUTO_FREE char *joined = memory_format("%s%s%s", end == AT_FRONT ? item : old,
					       *old ? separator : "", end == AT_FRONT ? old : item);

	return setenv(variable, joined, 1) < 0 ? -errno : 0;
}
