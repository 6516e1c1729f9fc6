/* An open capture that several threads append whole chunks to. */
#ifndef EXPORTER_CAPTURE_CAPTURE_FILE_H
#define EXPORTER_CAPTURE_CAPTURE_FILE_H

#include "exporter/base/buffer.h"

struct capture_file;

/* What becomes of a file that is already there. */
enum capture_reuse {
	CAPTURE_CONTINUE_OWN, /* appended to if it has the same `recording`, else emptied */
	CAPTURE_CONTINUE_ANY, /* appended to; refused if it is no capture of this version */
};

/* -EWOULDBLOCK when another process is writing it. */
int capture_file_open(const char *path, uint64_t recording, enum capture_reuse reuse,
		      struct capture_file **out);
/* Takes the descriptor of an empty file. */
int capture_file_from_fd(int fd, struct capture_file **out);
struct capture_file *capture_file_retain(struct capture_file *file);
void capture_file_release(struct capture_file *file);
/* Words for an error that any function here returned. */
const char *capture_file_error_text(int error);

/* All or nothing, where the file can be truncated. Once someone else has truncated it, chunks are
 * dropped, since they would refer to definitions that are gone. */
int capture_file_append(struct capture_file *file, const struct buffer *chunks);
/* 0 for what is not a regular file. */
uint64_t capture_file_bytes(const struct capture_file *file);

/* NULL while `path` leads to this file and all that was appended is in it. Otherwise what happened,
 * such as "deleted"; the file is then unlocked, and its owner should open `path` anew. */
const char *capture_file_check(struct capture_file *file, const char *path);

/* NAME.rcap becomes NAME.1.rcap, that NAME.2.rcap, and so on, leaving `kept` - 1 files. */
int capture_file_rotate(const char *path, uint32_t kept);

#endif
