#ifndef SHM_SESSION_SWEEP_H
#define SHM_SESSION_SWEEP_H

#define SESSION_FOLDER_PREFIX "session-"

/* Clears away what this user's dead sessions left in `parent`. Touches nothing else there. */
void session_sweep(const char *parent);

#endif
