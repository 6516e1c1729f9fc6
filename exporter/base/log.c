#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_CALL_SITES 256
#define MAX_TEXT_BYTES 2048
/* A thread blocks at most this long on a full pipe. The text is then dropped. */
#define WRITE_TIMEOUT_MS 100

struct call_site {
	const char *format;
	uint64_t refilled_ns; /* when its whole burst is available again */
	unsigned long suppressed;
	bool was_used_once; /* by log_once() */
};

static _Atomic enum log_level threshold = LOG_WARNING;
/* Guards all that follows, and keeps lines whole. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call_site call_sites[MAX_CALL_SITES];
static int file_fd = -1;
static pid_t stderr_pid; /* see log_use_stderr_of(); 0 for our own standard error */
static ino_t stderr_inode;
static struct log_problem last_problem;

void log_set_level(enum log_level level)
{
	threshold = level;
}

int log_open_file(const char *path)
{
	int fd =
		open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);

	if (fd < 0)
		return -errno;
	pthread_mutex_lock(&lock);
	if (file_fd >= 0)
		close(file_fd);
	file_fd = fd;
	pthread_mutex_unlock(&lock);
	return 0;
}

void log_use_stderr_of(pid_t pid, ino_t inode)
{
	pthread_mutex_lock(&lock);
	stderr_pid = pid;
	stderr_inode = inode;
	pthread_mutex_unlock(&lock);
}

void log_release_stderr(void)
{
	int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	pthread_mutex_lock(&lock);
	stderr_pid = 0;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && null_fd >= 0; fd++) {
		struct stat file;

		if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
			dup2(null_fd, fd);
	}
	pthread_mutex_unlock(&lock);
	if (null_fd > STDERR_FILENO)
		close(null_fd);
}

static void write_text(int fd, const char *text, size_t size)
{
	while (size) {
		int ready =
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, WRITE_TIMEOUT_MS);
		if (ready == 0)
			return;

		ssize_t written =
			ready < 0 ? -1 : write(fd, text, size < PIPE_BUF ? size : PIPE_BUF);
		if (written < 0 && errno == EINTR)
			continue;
		if (written <= 0)
			return;
		text += written;
		size -= (size_t)written;
	}
}

static bool is_stderr_pipe(const struct stat *file)
{
	return S_ISFIFO(file->st_mode) && file->st_ino == stderr_inode;
}

static void write_stderr(const char *text, size_t size)
{
	char path[64];
	struct stat file;

	if (!stderr_pid) {
		write_text(STDERR_FILENO, text, size);
		return;
	}
	/* Check before opening, because opening a device or another FIFO has side effects. Check
	 * again after, because the process may have replaced its descriptor in between. */
	snprintf(path, sizeof path, "/proc/%d/fd/2", (int)stderr_pid);
	if (stat(path, &file) < 0 || !is_stderr_pipe(&file))
		return;
	int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	if (fstat(fd, &file) == 0 && is_stderr_pipe(&file))
		write_text(fd, text, size);
	close(fd);
}

void log_print(const char *text, size_t size)
{
	pthread_mutex_lock(&lock);
	write_stderr(text, size);
	pthread_mutex_unlock(&lock);
}

void log_result(const char *format, ...)
{
	char line[PATH_MAX + 512] = "ringprof: ";
	size_t size = strlen(line);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line + size, sizeof line - size, format, arguments);
	va_end(arguments);
	for (; line[size]; size++)
		if ((unsigned char)line[size] < ' ' || line[size] == 0x7f)
			line[size] = '?';
	line[size++] = '\n';
	log_print(line, size);
}

/* Call sites are told apart by their format's address. Any past the table share its last entry. */
static struct call_site *find_call_site(const char *format)
{
	struct call_site *site = call_sites;

	while (site->format && site->format != format && site < call_sites + MAX_CALL_SITES - 1)
		site++;
	site->format = format;
	return site;
}

/* Whether the call site may log now. If so, `suppressed` is how many of its lines were dropped. */
static bool pass_rate_limit(const char *format, unsigned long *suppressed)
{
	const uint64_t refill_ns = LOG_REFILL_SECONDS * NS_PER_SECOND;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct call_site *site = find_call_site(format);
	if (site->refilled_ns < now_ns)
		site->refilled_ns = now_ns;
	if (site->refilled_ns - now_ns > (LOG_BURST_LINES - 1) * refill_ns) {
		site->suppressed++;
		return false;
	}
	site->refilled_ns += refill_ns;
	*suppressed = site->suppressed;
	site->suppressed = 0;
	return true;
}

static void write_line(const char *text, unsigned long suppressed)
{
	char line[4 * MAX_TEXT_BYTES + 128];
	size_t size = 0;

	if (file_fd >= 0) {
		time_t now = time(NULL);
		struct tm utc;

		if (gmtime_r(&now, &utc))
			size = strftime(line, sizeof line, "%Y-%m-%dT%H:%M:%SZ ", &utc);
	}
	size += (size_t)snprintf(line + size, sizeof line - size, "ringprof: ");
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < ' ' || *at == 0x7f)
			size += (size_t)snprintf(line + size, sizeof line - size, "\\x%02x", *at);
		else
			line[size++] = (char)*at;
	}
	if (suppressed)
		size += (size_t)snprintf(line + size, sizeof line - size,
					 " (and %lu more like this)", suppressed);
	line[size++] = '\n';
	if (file_fd >= 0)
		write_text(file_fd, line, size);
	else
		write_stderr(line, size);
}

void log_last_problem(struct log_problem *out)
{
	pthread_mutex_lock(&lock);
	*out = last_problem;
	pthread_mutex_unlock(&lock);
}

static void log_formatted(enum log_level level, const char *format, va_list arguments)
{
	char text[MAX_TEXT_BYTES];
	unsigned long suppressed = 0;
	int saved_errno = errno;

	if (level > threshold && level > LOG_WARNING)
		return;
	vsnprintf(text, sizeof text, format, arguments);

	pthread_mutex_lock(&lock);
	if (level <= LOG_WARNING) {
		last_problem.time_ns = clock_ns(CLOCK_REALTIME);
		snprintf(last_problem.text, sizeof last_problem.text, "%.*s",
			 (int)sizeof last_problem.text - 1, text);
	}
	if (level <= threshold && (threshold == LOG_DEBUG || pass_rate_limit(format, &suppressed)))
		write_line(text, suppressed);
	pthread_mutex_unlock(&lock);
	errno = saved_errno;
}

void log_message(enum log_level level, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_formatted(level, format, arguments);
	va_end(arguments);
}

void log_once(enum log_level level, const char *format, ...)
{
	va_list arguments;

	pthread_mutex_lock(&lock);
	struct call_site *site = find_call_site(format);
	bool is_first = !site->was_used_once;
	site->was_used_once = true;
	pthread_mutex_unlock(&lock);

	va_start(arguments, format);
	if (is_first)
		log_formatted(level, format, arguments);
	va_end(arguments);
}

enum log_level log_level_for_ring_folder(int error)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	return error == -ENOSPC && atomic_flag_test_and_set(&has_warned) ? LOG_INFO : LOG_WARNING;
}
