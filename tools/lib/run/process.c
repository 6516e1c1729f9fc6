#include "tools/lib/run/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DESCRIPTORS_WITHOUT_PROC 4096

void process_fill_closed_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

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

static bool is_running_child(pid_t pid, long parent)
{
	enum {
		PARENT_FIELD = 4,
		THREADS_FIELD = 20
	};
	char text[1024] = "";

	snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t size = read(fd, text, sizeof text - 1);
	close(fd);
	text[size > 0 ? size : 0] = '\0';

	/* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
	char *cursor = strrchr(text, ')');
	if (!cursor || strlen(cursor) < 4)
		return false;
	bool zombie = cursor[2] == 'Z';
	if (strtol(cursor + 3, &cursor, 10) != parent)
		return false;
	for (int field = PARENT_FIELD + 1; field < THREADS_FIELD && cursor; field++)
		cursor = strchr(cursor + 1, ' ');
	/* A process whose first thread has ended looks like a zombie. */
	return !zombie || (cursor && strtol(cursor, NULL, 10) > 1);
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
		    is_running_child(pid, strtol(self, NULL, 10)))
			children->pids[children->count++] = pid;
	}
	closedir(listing);
	return 0;
}
