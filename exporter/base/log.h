/* The exporter's messages: one line each, levelled, and rate-limited for each call site. */
#ifndef EXPORTER_BASE_LOG_H
#define EXPORTER_BASE_LOG_H

#include "shm/settings/settings.h"

#include <sys/types.h>

/* A call site may log this many lines at once, and then one every LOG_REFILL_SECONDS. */
#define LOG_BURST_LINES 10
#define LOG_REFILL_SECONDS 10

void log_set_level(enum log_level level);
/* Appends messages to this file, with their times, instead of standard error. */
int log_open_file(const char *path);
/* For a pipe that we must not keep open: standard error is then descriptor 2 of `pid`, opened for
 * each message, and only while it is still the FIFO with this inode. */
void log_borrow_stderr(pid_t pid, ino_t inode);
/* Lets go of standard error and output, but for regular files, where holding on delays nobody. */
void log_release_stderr(void);

/* Any thread. Control characters in the text are escaped, so users' text stays on its line. */
void log_message(enum log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The same, but only the first call with this `format` logs. */
void log_once(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A full file system under the rings fails many things at once. The first that asks is told to
 * warn; the rest would only repeat it. Any other `error` is always worth a warning. */
enum log_level log_level_beside_rings(int error);

struct log_problem {
	uint64_t time_ns; /* CLOCK_REALTIME; 0 when there was none */
	char text[512];
};

/* Any thread. The latest error or warning, whether or not it was written. */
void log_last_problem(struct log_problem *out);
/* Any thread. One line of a command's result, on standard error whatever the level and the log
 * file. */
void log_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Any thread. Text for standard error as it is, whatever the level and the log file. */
void log_print(const char *text, size_t size);

#endif
