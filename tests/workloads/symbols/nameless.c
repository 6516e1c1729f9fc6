/*
 * nameless HOW LIBRARY [FILTER]: loads a copy of the library, runs it, prints errno and its number
 * of descriptors, and waits for the end of its input.
 *
 * HOW is `deleted`, from a file that is deleted at once; `closed`, from a memfd that is closed at
 * once; or `open`, from a memfd that stays open.
 *
 * FILTER is a seccomp filter that kills the process for calling socket(): `own`, or `inherited`
 * across an exec. `harmless` is an inherited filter that allows socket(), as a container's does.
 * `large` is the same, in a process that would be slow to fork.
 */
#include "tests/workloads/call_filter.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int main(int argc, char **argv)
{
	bool is_large = argc > 3 && strcmp(argv[3], "large") == 0;
	bool is_harmless = is_large || (argc > 3 && strcmp(argv[3], "harmless") == 0);
	unsigned fatal_call = is_harmless ? SYS_reboot : SYS_socket;

	if (argc < 3 ||
	    (argc > 3 && !filter_call(fatal_call, SECCOMP_RET_KILL_PROCESS, FILTER_THIS_THREAD)))
		return 2;
	if (is_large)
		setenv("IS_LARGE", "1", 1);
	if (argc > 3 && strcmp(argv[3], "own") != 0)
		return execl(argv[0], argv[0], argv[1], argv[2], NULL);
	if (getenv("IS_LARGE") &&
	    mmap(NULL, (size_t)sysconf(_SC_PAGESIZE) * 40000, PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
		return 2;

	bool is_file = strcmp(argv[1], "deleted") == 0;
	char path[32] = "./unpacked.so";
	int copy = is_file ? open(path, O_WRONLY | O_CREAT, 0700) : memfd_create("plugin", 0);

	if (sendfile(copy, open(argv[2], O_RDONLY), NULL, 1 << 30) <= 0)
		return 1;
	if (!is_file)
		snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
	errno = 0;

	void *library = dlopen(path, RTLD_NOW);
	int error = errno;
	if (!library)
		return 1;
	if (is_file)
		unlink(path);
	if (strcmp(argv[1], "open") != 0)
		close(copy);
	((void (*)(void))dlsym(library, "plugin_burn"))();
	printf("errno %d, %d descriptors\n", error, count_descriptors());
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
