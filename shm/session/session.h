/*
 * A session is a folder of rings and the sibling exporter that serves it. Its owner, `ringprof
 * run` or a host that called ringprof_start, asks things of the exporter by leaving a file there.
 * So a host holds no descriptor, and a request outlives an exporter that is started again.
 *
 * The owner starts `ringprof-exporter --dir FOLDER --owner PID`, with the settings in its
 * environment, and starts it again if it dies. It exits with 0 when it has ended the session and
 * removed the folder, and with SESSION_EXIT_FATAL when starting it again would be of no use.
 * When the owner is gone it carries on as after REQUEST_RELEASE.
 *
 * Ordinary threads only.
 */
#ifndef SHM_SESSION_SESSION_H
#define SHM_SESSION_SESSION_H

#include "shm/settings/settings.h"

#include <limits.h>
#include <sys/types.h>

/* Tells a preloaded collector which session to join. */
#define SESSION_VARIABLE "RINGPROF_SESSION"
#define SESSION_EXPORTER_NAME "ringprof-exporter"
#define SESSION_EXIT_FATAL 2
#define SESSION_ID_DIGITS 32
/* Within this time an exporter makes its folder again, if someone has removed it and it can. */
#define SESSION_RESTORE_NS UINT64_C(2500000000)

enum session_request_kind {
	/* Close the window, ship it, and bring the files up to date. */
	REQUEST_FLUSH = 1,
	/* Flush, release the owner's standard error, and end once no ring has been running for two
	 * seconds, since fork and exec leave gaps. If the owner's own ring is in SEGMENT_STOPPED
	 * and no other is running, end at once. */
	REQUEST_RELEASE,
	/* Flush and end now. */
	REQUEST_FINISH,
};

/* Makes a private folder, after removing what ended sessions left beside it. `runtime_dir` may be
 * NULL. On failure `error` says which places were tried, and why each failed. */
int session_create(const char *runtime_dir, char folder[PATH_MAX], struct error *error);
/* Marks the session as served, so that session_create elsewhere leaves it alone, until the returned
 * descriptor (of the folder) is closed. The exporter calls it first thing; several may hold one
 * session. -ENOENT when the session has ended. */
int session_hold(const char *folder);
/* Whether anyone holds the session, and whether any host still has a ring in it. */
bool session_is_served(const char *folder);
bool session_has_running_ring(const char *folder);
/* Removes the folder and what it holds. */
void session_remove(const char *folder);

/* Random hexadecimal digits and a NUL, for a name that nobody can guess. */
int session_random_id(char id[SESSION_ID_DIGITS + 1]);

/* Looks at the setting, then beside `neighbour` (the caller's own file, installed or in a build
 * folder), then on PATH. */
int session_find_exporter(const struct settings *settings, const char *neighbour,
			  char path[PATH_MAX], struct error *error);

/* The exporter's command line. `argv` points into this struct and at the arguments given. */
struct session_command {
	char *argv[9];
	char owner[16];
	char profiled[16];
};

/* `summary` adds --summary: print the hottest functions and list the files, on REQUEST_RELEASE or
 * REQUEST_FINISH. */
void session_exporter_command(struct session_command *command, const char *exporter,
			      const char *folder, pid_t owner, bool summary);

/* For `ringprof run`, after session_exporter_command: adds --command, with the PID of the process
 * that it has started. */
void session_exporter_watch(struct session_command *command, pid_t profiled);

/* Sends a request, and waits for the answer. Returns 0 when all was delivered, or the session has
 * ended. Otherwise `error` says why: -EIO when something was not delivered, -ETIMEDOUT, or -EPERM
 * if the caller has changed its user since it made the session. */
int session_request(const char *folder, enum session_request_kind kind, uint64_t timeout_ns,
		    struct error *error);

#endif
