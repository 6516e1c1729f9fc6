#include "collector/wall/task_files.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/base/seccomp_filter.h"
#include "shm/base/lines.h"
#include "shm/session/host_socket.h"

#include <fcntl.h>
#include <sys/resource.h>

/* We keep files open because that is faster, and because a process that has changed its user can
 * still read files that it can't open any more. A slot holds one thread's files. */
#define MAX_SLOTS 96
/* The limit when the helper thread shares the host's descriptor table. */
#define SLOTS_IN_HOST_TABLE 4
/* One slot per 10 of RLIMIT_NOFILE, to leave room for the socket and the modules. */
#define LIMIT_PER_SLOT 10
#define TEXT_BYTES 256

enum task_file {
	FILE_SYSCALL,
	FILE_SCHEDSTAT,
	FILE_STAT,
	FILE_KINDS
};

struct open_file {
	struct kept_descriptor descriptor;
	uint32_t tid;
};

static struct open_file open_files[MAX_SLOTS][FILE_KINDS];
/* `syscall` files that the exporter has opened for us. Those of threads that have ended stay until
 * their entries are needed. */
static struct open_file received_files[HOST_MAX_TASK_FILES];
static uint32_t received_count;
static uint64_t files_accepted;
static _Atomic uint32_t slot_count;
static _Atomic bool is_allowed;

static const long calls[] = {SYS_pread64, SYS_fcntl, SYS_fstat};

static int do_nothing(void *unused)
{
	(void)unused;
	return 0;
}

void task_files_before_filter(const struct sock_fprog *filter)
{
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (!seccomp_filter_allows(filter, calls[i]))
			atomic_store(&is_allowed, false);
	/* A poll that has already passed the check must finish before the filter is installed.
	 * Polls hold the lock, so wait for it. */
	if (slot_count && process_is_ours())
		lock_run(do_nothing, NULL);
}

/* Steps past the number and one separator. */
static uint64_t take_number(const char **text, unsigned base)
{
	static const char digits[] = "0123456789abcdef";
	uint64_t number = 0;

	for (const char *digit; (digit = memchr(digits, **text, base)); ++*text)
		number = number * base + (uint64_t)(digit - digits);
	*text += **text != '\0';
	return number;
}

static int open_task_file(uint32_t tid, enum task_file kind)
{
	static const char *const names[] = {"/syscall", "/schedstat", "/stat"};
	char path[64];

	stpcpy(lines_put_number(stpcpy(path, "/proc/self/task/"), tid), names[kind]);
	return (int)raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static bool read_text(int fd, char text[TEXT_BYTES])
{
	long size = fd < 0 ? 0 : raw_syscall(SYS_pread64, fd, text, TEXT_BYTES - 1, 0);

	text[size > 0 ? size : 0] = '\0';
	return size > 0;
}

static struct open_file *find_received_file(uint32_t tid)
{
	for (uint32_t i = 0; i < received_count; i++)
		if (received_files[i].tid == tid)
			return &received_files[i];
	return NULL;
}

static bool is_in_use(struct open_file *file)
{
	char text[TEXT_BYTES];

	return file && read_text(descriptor_get(&file->descriptor), text);
}

void task_files_accept(uint32_t tid, int fd)
{
	struct open_file *file = find_received_file(tid);

	if (!file && received_count < HOST_MAX_TASK_FILES)
		file = &received_files[received_count++];
	for (uint32_t i = 0; !file && i < received_count; i++)
		if (raw_syscall(SYS_tgkill, kernel_pid(), received_files[i].tid, 0) < 0)
			file = &received_files[i];
	if (!file || !atomic_load(&is_allowed) || is_in_use(file)) {
		raw_syscall(SYS_close, fd);
		return;
	}
	descriptor_drop(&file->descriptor);
	file->tid = tid;
	files_accepted += descriptor_keep(&file->descriptor, fd);
}

uint64_t task_files_accepted_count(void)
{
	return files_accepted;
}

static bool read_task_file(uint32_t tid, enum task_file kind, char text[TEXT_BYTES])
{
	struct open_file *received = kind == FILE_SYSCALL ? find_received_file(tid) : NULL;

	if (received && atomic_load(&is_allowed) &&
	    read_text(descriptor_get(&received->descriptor), text))
		return true;
	if (!slot_count || !atomic_load(&is_allowed))
		return false;

	struct open_file *file = &open_files[tid % slot_count][kind];
	/* The read fails if the descriptor belongs to an earlier thread that had the same id. */
	if (file->tid == tid && read_text(descriptor_get(&file->descriptor), text))
		return true;

	int fd = open_task_file(tid, kind);
	if (fd < 0)
		return false;
	bool was_read = read_text(fd, text);
	descriptor_drop(&file->descriptor);
	file->tid = tid;
	descriptor_keep(&file->descriptor, fd);
	return was_read;
}

/* A /proc that was mounted for another PID namespace lists our threads under other ids. */
static bool proc_is_ours(void)
{
	char link[16] = "";

	raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", link, sizeof link - 1);
	return take_number(&(const char *){link}, 10) == kernel_pid();
}

void task_files_begin(unsigned filter_count)
{
	static unsigned filters_tried = ~0U;
	struct rlimit limit = {0};
	char text[TEXT_BYTES];

	if (filters_tried != filter_count)
		atomic_store(&is_allowed, kernel_tolerates(calls, sizeof calls / sizeof *calls));
	filters_tried = filter_count;

	raw_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
	uint64_t affordable = 1 + limit.rlim_cur / LIMIT_PER_SLOT;
	uint32_t most = descriptors_are_private() ? MAX_SLOTS : SLOTS_IN_HOST_TABLE;
	slot_count = !proc_is_ours() ? 0 : affordable < most ? (uint32_t)affordable : most;
	/* Open the main thread's files at once: a server's worker process may be about to change
	 * its user or call chroot. */
	read_task_file(kernel_pid(), FILE_SYSCALL, text);
	read_task_file(kernel_pid(), FILE_SCHEDSTAT, text);
}

void task_files_close(void)
{
	for (uint32_t slot = 0; slot < slot_count; slot++)
		for (size_t kind = 0; kind < FILE_KINDS; kind++)
			descriptor_drop(&open_files[slot][kind].descriptor);
	slot_count = 0;
	while (received_count)
		descriptor_drop(&received_files[--received_count].descriptor);
}

static const char *find_last(const char *text, char letter)
{
	const char *found = NULL;

	for (; *text; text++)
		if (*text == letter)
			found = text;
	return found;
}

/* "ID (NAME) STATE ...", and the name may hold anything. Returns where the name ends. */
static const char *read_stat(uint32_t tid, char text[TEXT_BYTES])
{
	const char *end = read_task_file(tid, FILE_STAT, text) ? find_last(text, ')') : NULL;

	return end && end[1] ? end : NULL;
}

enum task_state task_read_state(uint32_t tid, struct task_position *position)
{
	char text[TEXT_BYTES];

	*position = (struct task_position){0};
	if (!read_task_file(tid, FILE_SYSCALL, text)) {
		const char *name_end = read_stat(tid, text);

		return !name_end ? TASK_UNREADABLE : name_end[2] == 'R' ? TASK_BUSY : TASK_HIDDEN;
	}
	if (text[0] == 'r') /* "running" */
		return TASK_BUSY;
	/* The line holds the system call's number and arguments, if the thread is in one, and ends
	 * with the stack pointer and the program counter. */
	for (const char *at = text; *at;) {
		if (*at++ != 'x')
			continue;
		position->sp = position->pc;
		position->pc = take_number(&at, 16);
		/* The thread is waiting for our lock, which this very poll holds. Counted as
		 * blocked, that stack would take time from its real waits. */
		if (position->sp == 0 && position->pc == lock_address() &&
		    take_number(&(const char *){text}, 10) == SYS_futex)
			return TASK_BUSY;
	}
	return TASK_BLOCKED;
}

bool task_read_queueing(uint32_t tid, struct task_queueing *queueing)
{
	char text[TEXT_BYTES];
	const char *at = text;

	if (!read_task_file(tid, FILE_SCHEDSTAT, text))
		return false;
	take_number(&at, 10);
	queueing->waited_ns = take_number(&at, 10);
	queueing->timeslices = take_number(&at, 10);
	return queueing->timeslices > 0; /* 0 when the kernel keeps no statistics */
}

void task_read_name(uint32_t tid, char name[STACK_THREAD_NAME_BYTES])
{
	char text[TEXT_BYTES];
	const char *end = read_stat(tid, text);
	const char *start = end ? memchr(text, '(', (size_t)(end - text)) : NULL;

	if (!start || end - start > STACK_THREAD_NAME_BYTES)
		return;
	memcpy(name, start + 1, (size_t)(end - start - 1));
	name[end - start - 1] = '\0';
}
