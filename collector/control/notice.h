/* How the collector tells the user something without writing to a descriptor of the host's.
 * Ordinary threads only. */
#ifndef COLLECTOR_CONTROL_NOTICE_H
#define COLLECTOR_CONTROL_NOTICE_H

#include <stdbool.h>

/* At load. A preloaded collector passes on to descendants which file the user's standard error is.
 */
void notice_init(bool is_preloaded);
/* Says so, if the host can no longer make rings in `folder`, which may be NULL. */
void notice_after_change_of_user(const char *folder);
/* Whether descriptor 2 is still that file. */
bool notice_stderr_is_users(void);

/* Puts the text in the ring. Without one it goes to the session's folder, or else to the user's
 * standard error, or else nowhere. */
void notice_report(const char *text);
/* The same for "PROBLEM PROGRAM: REASON". */
void notice_about_program(const char *problem, const char *reason);

#endif
