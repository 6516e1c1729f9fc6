/* Opens, reads, writes and locks files. Unless noted, a failure returns -errno. */
#ifndef EXPORTER_BASE_FILE_H
#define EXPORTER_BASE_FILE_H

#include "exporter/base/buffer.h"

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

/* For a local descriptor and a local DIR *, as in cleanup.h. */
#define AUTO_CLOSE __attribute__((cleanup(file_close)))
#define AUTO_CLOSEDIR __attribute__((cleanup(file_close_listing)))

/* Closes the descriptor unless it is negative, and sets it to -1. */
void file_close(int *fd);
void file_close_listing(DIR *const *listing);
/* A close-on-exec copy, or -1 with errno set, also for a negative `fd`. */
int file_duplicate(int fd);
bool file_is_same(const struct stat *a, const struct stat *b);

/* Opens a regular file and nothing else, so it never blocks on a FIFO or wakes a device. -EILSEQ
 * for another kind of file. `flags` may be O_NOFOLLOW. */
int file_open_regular(int folder_fd, const char *path, int flags, struct stat *file);
/* Makes or opens a folder that is ours alone. Others may be able to write to its parent, so one
 * that is there already gives -EPERM unless we own it. */
int file_open_private_folder(int parent_fd, const char *name);
/* Returns a descriptor that holds the lock on this file, which it makes if need be. Waits a second,
 * since an exporter that was just killed may still hold it, and then fails with -EWOULDBLOCK. */
int file_lock(int folder_fd, const char *name, int access);

/* These transfer all the bytes asked for. -EBADMSG when the file ends first. */
int whole_read(int fd, void *bytes, size_t size, uint64_t offset);
int whole_write(int fd, const void *bytes, size_t size, uint64_t offset);
/* At the descriptor's own offset, so it serves pipes too. */
int whole_append(int fd, const struct buffer *bytes);
/* Appends a whole regular file to `out`. `flags` are as for file_open_regular. */
int file_read(int folder_fd, const char *name, int flags, off_t max_bytes, struct buffer *out);

/* An unused name beside `path`, for free(), under which to write its new content. */
char *file_draft_path(const char *path);
/* `result` is that of writing the draft. If it is 0, renames the draft; if either fails, removes
 * it. */
int file_commit_draft(int folder_fd, const char *draft, const char *name, int result);
/* Replaces `name`, by way of `draft`, with a file of this user's alone that holds `content`. On
 * success, `*fd` is closed and becomes the new file, open to read and write. */
int file_replace_open(int folder_fd, const char *draft, const char *name,
		      const struct buffer *content, int *fd);

/* Opens /dev/null on each closed standard stream, so that none of our files gets its number.
 * `flags` may be O_CLOEXEC. */
void file_fill_closed_streams(int flags);
/* Lets this process open as many files as its hard limit allows. */
void file_raise_limit(void);

#endif
