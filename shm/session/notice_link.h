/*
 * A notice from a process that has no ring, or from a script that can't reach its ring. It is a
 * symbolic link in the folder of rings, whose target is the text. A link is created atomically,
 * needs no descriptor, and gives the exporter no file to open.
 */
#ifndef SHM_SESSION_NOTICE_LINK_H
#define SHM_SESSION_NOTICE_LINK_H

#include "shm/ring/layout.h"

#include <stdbool.h>

/* The launch hooks of the Python and Ruby bindings use this name too. Anything may follow it. */
#define NOTICE_LINK_PREFIX "notice-"

/* Ordinary thread. Returns 0 or -errno. */
int notice_link_leave(const char *folder, const char *text);
bool notice_link_is_named(const char *name);
/* Reads the link and removes it. False when the name is not a notice's. */
bool notice_link_take(int folder_fd, const char *name, char text[NOTICE_TEXT_BYTES + 1]);

#endif
