#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "shm/base/hot_path.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <sys/wait.h>

HOT_DATA static int (*fast_clock)(clockid_t clock, struct timespec *now);

static uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t kernel_clock_ns(clockid_t clock)
{
	struct timespec now = {0};

	raw_syscall(SYS_clock_gettime, clock, &now);
	return timespec_ns(now);
}

/* libc's own function, not whichever comes first: libfaketime's takes a lock. */
void kernel_find_fast_clock(void)
{
	void *libc = fast_clock ? NULL : dlopen(LIBC_NAME, RTLD_LAZY | RTLD_NOLOAD);

	if (libc)
		fast_clock = (int (*)(clockid_t, struct timespec *))dlsym(libc, "clock_gettime");
}

HOT_CODE uint64_t kernel_wall_time_ns(void)
{
	struct timespec now;

	if (fast_clock && fast_clock(CLOCK_REALTIME, &now) == 0)
		return timespec_ns(now);
	return kernel_clock_ns(CLOCK_REALTIME);
}

/* Reads the digits at *text, and steps past them. */
static uint32_t read_number(const char **text)
{
	uint32_t number = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + (uint32_t)(**text - '0');
	return number;
}

void *kernel_map_sparse(size_t size)
{
	long memory = raw_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (raw_failed(memory))
		return NULL;
	raw_syscall(SYS_madvise, memory, size, MADV_NOHUGEPAGE);
	return (void *)memory;
}

unsigned kernel_major_version(void)
{
	struct utsname names = {0};

	raw_syscall(SYS_uname, &names);
	return read_number(&(const char *){names.release});
}

void kernel_sleep_ns(uint64_t duration_ns)
{
	struct timespec duration = kernel_timespec(duration_ns);

	raw_syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &duration, 0);
}

void kernel_random(void *bytes, size_t size)
{
	if (raw_syscall(SYS_getrandom, bytes, size, GRND_NONBLOCK) == (long)size)
		return;

	uint64_t state = kernel_clock_ns(CLOCK_REALTIME) ^ (uint64_t)kernel_tid() << 40;
	for (size_t i = 0; i < size; i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		((uint8_t *)bytes)[i] = (uint8_t)(state >> 56);
	}
}

long kernel_list_numbers(const char *folder, void (*visit)(uint32_t number, int folder_fd))
{
	_Alignas(struct dirent) char entries[4096] = "";
	long fd = raw_syscall(SYS_openat, AT_FDCWD, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	long count = 0;
	long size;

	if (fd < 0)
		return fd;
	while ((size = raw_syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0) {
		for (long offset = 0; offset < size;) {
			const struct dirent *entry = (const struct dirent *)(entries + offset);
			const char *digit = entry->d_name;
			uint32_t number = read_number(&digit);

			if (*digit == '\0') {
				visit(number, (int)fd);
				count++;
			}
			offset += entry->d_reclen;
		}
	}
	raw_syscall(SYS_close, fd);
	return count;
}

bool kernel_allows(bool (*attempt)(void))
{
	if (raw_syscall(SYS_prctl, PR_GET_SECCOMP) == 0)
		return attempt();

	/* No exit signal, so neither SIGCHLD nor a plain wait reports this child. */
	uint64_t mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	long child = raw_syscall(SYS_clone, 0);
	if (child == 0) {
		raw_syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
		raw_syscall(SYS_exit_group, attempt() ? 0 : 1);
	}

	int status = -1;
	while (child > 0 && raw_syscall(SYS_wait4, child, &status, __WCLONE) == -EINTR)
		;
	kernel_change_mask(SIG_SETMASK, mask);
	return status == 0;
}
