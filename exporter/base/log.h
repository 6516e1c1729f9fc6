/* The exporter's log. Each message is one line with a level, rate-limited for each call site. */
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
/* Writes to the standard error of process `pid` instead of our own. That is a pipe, whose reader
 * would wait for us if we kept it open. So it is opened for each message, and only while it is
 * still the FIFO with this inode. */
void log_use_stderr_of(pid_t pid, ino_t inode);
/* Points standard error and output at /dev/null, so that no reader waits for us to exit. A regular
 * file stays open, since that delays nobody. */
void log_release_stderr(void);

/* Any thread. Control characters in the text are escaped, so users' text stays on its line. */
void log_message(enum log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The same, but only the first call with this `format` logs. */
void log_once(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The level at which to log a failed write to the rings' folder. A full file system makes many
 * writes fail at once, so only the first -ENOSPC gets LOG_WARNING, and later ones get LOG_INFO. Any
 * other `error` always gets LOG_WARNING. */
enum log_level log_level_for_ring_folder(int error);

struct log_problem {
	uint64_t time_ns; /* CLOCK_REALTIME; 0 when there was none */
	char text[512];
};

/* Any thread. The latest error or warning, whether or not it was written. */
void log_last_problem(struct log_problem *out);
/* Any thread. Prints one line of a command's result on standard error, whatever the level and the
 * log file. */
void log_result(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Any thread. Writes the text to standard error unchanged, whatever the level and the log file. */
void log_print(const char *text, size_t size);

#endif
