/* Keeps the libraries that hosts pass to us just before loading them. Those are new or nameless
 * files, which may be gone before their first sample. Nothing here waits, whatever a peer does. */
#ifndef EXPORTER_SOURCE_MODULES_OFFERED_LIBRARIES_H
#define EXPORTER_SOURCE_MODULES_OFFERED_LIBRARIES_H

#include "shm/ring/layout.h"

#include <sys/types.h>

/* The lookup functions accept NULL, and then find nothing. */
struct offered_libraries;

/* Listens in the folder of rings, which `folder_fd` must keep open. */
struct offered_libraries *offered_libraries_new(const char *folder, int folder_fd);
/* Listens again, in a folder that has been made again. */
void offered_libraries_listen(struct offered_libraries *libraries, const char *folder);
void offered_libraries_free(struct offered_libraries *libraries);
/* For a sidecar, which may learn of a library only at its first sample, however late that is. A
 * deleted library is then held for as long as its host has a ring. */
void offered_libraries_hold_for_hosts(struct offered_libraries *libraries);
/* Receives what has arrived, and closes what has been held for long enough. */
void offered_libraries_poll(struct offered_libraries *libraries);

/* Each gives a borrowed descriptor of a file that this user offered, or -1. The build id is as its
 * sender claimed it. */
int offered_libraries_find_inode(struct offered_libraries *libraries, uid_t uid, uint64_t device,
				 uint64_t inode);
int offered_libraries_find_build(struct offered_libraries *libraries, uid_t uid,
				 const struct module_entry *entry);

#endif
