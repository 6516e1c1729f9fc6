#include "collector/control/supervisor.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/base/linkage.h"
#include "collector/unwind/modules.h"
#include "shm/session/restart.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A multiple of every page size. */
#define UNIT_BYTES (64UL * 1024)
#define STACK_BYTES UNIT_BYTES
#define RESTART_PAUSE_NS (100 * NS_PER_MS)
#define EXIT_CANNOT_RUN 127
#define KEPT_RANGE_COUNT 3
#define FALLBACK_DESCRIPTOR_LIMIT 65536

/* For code that runs after the host's memory is unmapped. It may call nothing outside this
 * library. */
#define SELF_CONTAINED __attribute__((no_sanitize("address", "undefined"), no_stack_protector))

struct range {
	uintptr_t start;
	uintptr_t end;
};

/* Lies in a mapping of its own, above the supervisor's stack and below its strings. */
struct supervisor_arguments {
	char **argv;
	char **environment;
	bool keeps_stderr;
	struct range kept[KEPT_RANGE_COUNT]; /* in order of address */
};

static void close_unless_standard(uint32_t fd, int folder_fd)
{
	if (fd > STDERR_FILENO && fd != (uint32_t)folder_fd)
		raw_syscall(SYS_close, fd);
}

static void leave_host(const struct supervisor_arguments *arguments)
{
	const struct kernel_action default_action = {0};

	raw_syscall(SYS_setsid); /* out of reach of the terminal's signals */
	raw_syscall(SYS_prctl, PR_SET_NAME, "ringprof-keeper");
	raw_syscall(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE); /* the exporter reads the clock */
	raw_syscall(SYS_chdir, "/");
	for (int number = 1; number < NSIG; number++)
		raw_syscall(SYS_rt_sigaction, number, &default_action, 0, sizeof(uint64_t));

	for (int fd = 0; fd < (arguments->keeps_stderr ? 2 : 3); fd++) {
		raw_syscall(SYS_close, fd);
		raw_syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
	}
	if (kernel_list_numbers("/proc/self/fd", close_unless_standard) < 0)
		for (uint32_t fd = 0; fd < FALLBACK_DESCRIPTOR_LIMIT; fd++)
			close_unless_standard(fd, -1);
}

SELF_CONTAINED static void unmap_host(const struct supervisor_arguments *arguments)
{
	uintptr_t from = 0;

	for (size_t i = 0; i < KEPT_RANGE_COUNT; i++) {
		if (arguments->kept[i].start > from)
			raw_syscall(SYS_munmap, from, arguments->kept[i].start - from);
		if (arguments->kept[i].end > from)
			from = arguments->kept[i].end;
	}
	/* Where the address space ends depends on the machine, and munmap refuses to pass it. */
	for (unsigned bits = 48; bits >= 39; bits--)
		if (raw_syscall(SYS_munmap, from, (1UL << bits) - UNIT_BYTES - from) == 0)
			break;
}

SELF_CONTAINED static long spawn_exporter(const struct supervisor_arguments *arguments)
{
	long child = raw_syscall(SYS_clone, SIGCHLD);

	if (child == 0) {
		const uint64_t no_signals = 0;

		raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0, sizeof no_signals);
		raw_syscall(SYS_execve, arguments->argv[0], arguments->argv,
			    arguments->environment);
		raw_syscall(SYS_exit_group, EXIT_CANNOT_RUN);
	}
	return child;
}

SELF_CONTAINED static uint64_t monotonic_ns(void)
{
	struct timespec now = {0, 0};

	raw_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* Every signal stays blocked in the supervisor. If all processes get a SIGTERM, only the exporter
 * should act on it. */
SELF_CONTAINED static void supervise(void *argument)
{
	const struct supervisor_arguments *arguments = argument;
	struct restart_history history = {0};
	int code = EXIT_CANNOT_RUN;

	leave_host(arguments);
	long exporter = spawn_exporter(arguments);
	/* Release the host's standard error. The exporter has its own copy, and knows when to close
	 * it. */
	raw_syscall(SYS_dup3, STDOUT_FILENO, STDERR_FILENO, 0);
	unmap_host(arguments);

	for (; exporter > 0; exporter = spawn_exporter(arguments)) {
		uint64_t started_ns = monotonic_ns();
		struct timespec pause = {0, RESTART_PAUSE_NS};
		int status = 0;

		while (raw_syscall(SYS_wait4, exporter, &status, 0) == -EINTR)
			;
		code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		if (code == 0 || !restart_is_allowed(&history, status, started_ns, monotonic_ns()))
			break;
		raw_syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, 0);
	}
	raw_syscall(SYS_exit_group, code);
}

static size_t measure_strings(char *const *strings)
{
	size_t size = 2 * sizeof(char *);

	for (; *strings; strings++)
		size += sizeof(char *) + strlen(*strings) + 1;
	return size;
}

static char **copy_strings(char *const *strings, char **free_space)
{
	char **copy = (char **)(((uintptr_t)*free_space + 7) & ~(uintptr_t)7);
	size_t count = 0;

	while (strings[count])
		count++;
	*free_space = (char *)(copy + count + 1);
	for (size_t i = 0; i < count; i++) {
		copy[i] = *free_space;
		*free_space = stpcpy(copy[i], strings[i]) + 1;
	}
	return copy;
}

static void keep_range(struct supervisor_arguments *arguments, size_t index, uintptr_t start,
		       uintptr_t end)
{
	struct range range = {start & ~(UNIT_BYTES - 1),
			      (end + UNIT_BYTES - 1) & ~(UNIT_BYTES - 1)};

	for (; index > 0 && arguments->kept[index - 1].start > range.start; index--)
		arguments->kept[index] = arguments->kept[index - 1];
	arguments->kept[index] = range;
}

/* The address range of the collector, including its constants. In a static link those lie among the
 * host's. */
static struct range own_module(const struct mapped_module *code)
{
	const struct mapped_module *first =
		linkage_is_static() ? startup_module_at(code->start - 1) : code;
	const struct mapped_module *last =
		linkage_is_static() ? startup_module_at(code->start + code->size) : code;

	return (struct range){first->start, last->start + last->size};
}

pid_t supervisor_start(char *const *argv, char *const *environment, bool keeps_stderr)
{
	const struct mapped_module *library = startup_module_at((uintptr_t)supervise);
	size_t size = STACK_BYTES + sizeof(struct supervisor_arguments) + measure_strings(argv) +
		      measure_strings(environment);

	if (!library)
		return -ENOEXEC;
	char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (block == MAP_FAILED)
		return -errno;

	struct supervisor_arguments *arguments =
		(struct supervisor_arguments *)(block + STACK_BYTES);
	char *free_space = (char *)(arguments + 1);
	arguments->argv = copy_strings(argv, &free_space);
	arguments->environment = copy_strings(environment, &free_space);
	arguments->keeps_stderr = keeps_stderr;
	keep_range(arguments, 0, (uintptr_t)block, (uintptr_t)block + size);
	keep_range(arguments, 1, own_module(library).start, own_module(library).end);
	/* The kernel writes to libc's record of this thread (rseq), and stack checks read it. */
	keep_range(arguments, 2, (uintptr_t)pthread_self() - UNIT_BYTES,
		   (uintptr_t)pthread_self() + UNIT_BYTES);

	uint64_t mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	long pid = raw_syscall(SYS_clone, 0);
	if (pid == 0)
		arch_call_on_stack(arguments, supervise, arguments);
	kernel_change_mask(SIG_SETMASK, mask);
	munmap(block, size);
	return (pid_t)pid;
}
