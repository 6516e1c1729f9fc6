/*
 * Identifies the standard error that the user gave the first profiled process. In a later process,
 * or later in the same one, descriptor 2 may be a pipe that a parent parses, or a data file.
 */
#ifndef SHM_SESSION_USER_STDERR_H
#define SHM_SESSION_USER_STDERR_H

/* Holds the first process's user_stderr_identify(), for its descendants. */
#define USER_STDERR_VARIABLE "RINGPROF_STDERR"
#define USER_STDERR_NONE "none"
#define USER_STDERR_ID_BYTES 48

/* Names the file that is open as descriptor 2. It is USER_STDERR_NONE when that is closed, or is
 * close-on-exec and so was not inherited. */
void user_stderr_identify(char id[USER_STDERR_ID_BYTES]);

#endif
