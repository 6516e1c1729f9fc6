/*
 * The marker by which a process reports that it can't make its ring. The process may have no
 * standard error, and there may be thousands like it. So it leaves an empty file named after the
 * error, which fits even in a full tmpfs. The exporter reports each such file once.
 */
#ifndef SHM_SESSION_REFUSAL_H
#define SHM_SESSION_REFUSAL_H

#define SESSION_REFUSAL_LIMIT 256 /* above every errno and enum memory_limit */

/* Safe after fork. `error` is -errno. Also returns 0 when the session has ended, since nobody is
 * left to report to. */
int session_refusal_leave(const char *folder, int error);
/* The -errno that a file's name stands for, or 0 when it is no refusal. */
int session_refusal_in(const char *name);
/* Why a ring can't be made, and what to do. */
const char *session_refusal_text(int error);

#endif
