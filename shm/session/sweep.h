/* Removes the folders of sessions that have ended. */
#ifndef SHM_SESSION_SWEEP_H
#define SHM_SESSION_SWEEP_H

#define SESSION_FOLDER_PREFIX "session-"

/* Removes what this user's ended sessions left in `parent`. Touches nothing else there. */
void session_sweep(const char *parent);

#endif
