/* Reports problems to the user without writing into the host's own output. Ordinary threads
 * only. */
#ifndef COLLECTOR_CONTROL_NOTICE_H
#define COLLECTOR_CONTROL_NOTICE_H

#include <stdbool.h>

/* At load. Records which file is the user's standard error. A preloaded collector passes that on to
 * descendants in the environment. */
void notice_init(bool is_preloaded);
/* Warns if the host's new user can't create rings in `folder`, which may be NULL. */
void notice_after_change_of_user(const char *folder);
/* Whether descriptor 2 is still the user's standard error. */
bool notice_stderr_is_users(void);

/* Puts the text in the ring. Without a ring it goes to the session's folder, or else to the user's
 * standard error, or else to a sidecar's folder. */
void notice_report(const char *text);
/* The same for "PROBLEM PROGRAM: REASON". */
void notice_about_program(const char *problem, const char *reason);

#endif
