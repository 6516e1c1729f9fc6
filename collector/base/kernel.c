#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "shm/base/hot_path.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

HOT_DATA kernel_clock_function *_Atomic kernel_fast_clock;
static _Atomic bool avoids_fast_clock;
static _Atomic bool bus_errors_are_caught;
static bool is_valgrind;

bool kernel_bus_errors_are_caught(void)
{
	return atomic_load_explicit(&bus_errors_are_caught, memory_order_relaxed);
}

void kernel_set_bus_errors_caught(bool are_caught)
{
	atomic_store(&bus_errors_are_caught, are_caught);
}

uint64_t kernel_block_signals(void)
{
	return kernel_change_mask(SIG_SETMASK, kernel_bus_errors_are_caught() ? ~SIGNAL_BIT(SIGBUS)
									      : ALL_SIGNALS);
}

void kernel_send_again(int number, const siginfo_t *info)
{
	if (info->si_code == SI_TKILL)
		raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), number);
	else if (raw_syscall(SYS_rt_sigqueueinfo, kernel_pid(), number, info) < 0)
		raw_syscall(SYS_kill, kernel_pid(), number);
}

uint64_t kernel_clock_ns(clockid_t clock)
{
	return clock_ns_by_syscall(clock);
}

/* Uses libc's own clock_gettime and not an interposer's: libfaketime's takes a lock. */
void kernel_find_fast_clock(void)
{
	int counter = PR_TSC_ENABLE;

	raw_syscall(SYS_prctl, PR_GET_TSC, &counter);
	if (kernel_fast_clock || avoids_fast_clock || counter != PR_TSC_ENABLE)
		return;

	void *libc = dlopen(LIBC_NAME, RTLD_LAZY | RTLD_NOLOAD);
	if (libc)
		kernel_fast_clock = (kernel_clock_function *)dlsym(libc, "clock_gettime");
}

void kernel_avoid_fast_clock(void)
{
	avoids_fast_clock = true;
	kernel_fast_clock = NULL;
}

HOT_CODE uint64_t kernel_wall_time_ns(void)
{
	return kernel_read_fast_ns(CLOCK_REALTIME);
}

/* Reads the digits at *text, and steps past them. */
static uint32_t read_number(const char **text)
{
	uint32_t number = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + (uint32_t)(**text - '0');
	return number;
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

uint32_t kernel_count_threads(void)
{
	struct stat tasks = {0};

	/* A folder in /proc has a link from each entry, its parent and itself. */
	raw_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0);
	return tasks.st_nlink > 2 ? (uint32_t)tasks.st_nlink - 2 : 0;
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

void kernel_look_for_valgrind(void)
{
	const char *preloads = getenv("LD_PRELOAD");

	is_valgrind = preloads && strstr(preloads, "/vgpreload_core-");
}

bool kernel_is_valgrind(void)
{
	return is_valgrind;
}

/* Don't probe under valgrind. It would report on the child too, and it needs more system calls for
 * itself than we make. */
bool kernel_may_kill(void)
{
	return !is_valgrind && raw_syscall(SYS_prctl, PR_GET_SECCOMP) != 0;
}

uint32_t kernel_count_cores(void)
{
	uint64_t mask[32] = {0};
	uint32_t count = 0;

	if (kernel_may_kill() || raw_syscall(SYS_sched_getaffinity, 0, sizeof mask, mask) < 0)
		return 0;
	for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
		count += (uint32_t)__builtin_popcountll(mask[i]);
	return count;
}

static bool try_in_child(bool (*attempt)(void), const long *calls, size_t count)
{
	/* No exit signal, so neither SIGCHLD nor a plain wait reports this child. */
	uint64_t mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	long child = raw_syscall(SYS_clone, 0);
	if (child == 0) {
		raw_syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
		for (size_t i = 0; i < count; i++)
			raw_syscall(calls[i], -1);
		raw_syscall(SYS_exit_group, !attempt || attempt() ? 0 : 1);
	}

	int status = -1;
	while (child > 0 && raw_syscall(SYS_wait4, child, &status, __WCLONE) == -EINTR)
		;
	kernel_change_mask(SIG_SETMASK, mask);
	return status == 0;
}

bool kernel_try_in_child(bool (*attempt)(void))
{
	return try_in_child(attempt, NULL, 0);
}

bool kernel_allows(bool (*attempt)(void))
{
	return kernel_may_kill() ? try_in_child(attempt, NULL, 0) : attempt();
}

bool kernel_tolerates(const long *calls, size_t count)
{
	return !kernel_may_kill() || try_in_child(NULL, calls, count);
}
