/*
 * How a process that can't make its ring says so. It may have no standard error of its own, and
 * there may be thousands like it, so it leaves an empty file named for the error, which even a
 * full tmpfs has room for. The exporter reports each such file once.
 */
#ifndef SHM_SESSION_REFUSAL_H
#define SHM_SESSION_REFUSAL_H

#define SESSION_REFUSAL_LIMIT 256 /* above every errno and enum memory_limit */

/* Safe after fork. `error` is -errno. 0 also when the session has ended, and nobody would care. */
int session_refusal_leave(const char *folder, int error);
/* The -errno that a file's name stands for, or 0 when it is no refusal. */
int session_refusal_in(const char *name);
/* Why a ring can't be made, and what to do. */
const char *session_refusal_text(int error);

#endif
