/*
 * The libraries that hosts hand over just before they load them: those that are new or have no
 * name, and so may be gone before we hear of them. Nothing here waits, whatever a peer does.
 */
#ifndef EXPORTER_SOURCE_MODULES_OFFERED_LIBRARIES_H
#define EXPORTER_SOURCE_MODULES_OFFERED_LIBRARIES_H

#include "shm/ring/layout.h"

#include <sys/types.h>

/* The functions that look things up take NULL for one that has nothing. */
struct offered_libraries;

/* Listens in the folder of rings, which `folder_fd` must keep open. */
struct offered_libraries *offered_libraries_new(const char *folder, int folder_fd);
/* Again, in a folder that has been made anew. */
void offered_libraries_listen(struct offered_libraries *libraries, const char *folder);
void offered_libraries_free(struct offered_libraries *libraries);
/* For a sidecar, which may hear of a library only at its first sample, however late: one that was
 * deleted is held for as long as its host has a ring. */
void offered_libraries_hold_for_hosts(struct offered_libraries *libraries);
/* Takes in what has come, and lets go of what has been held for long enough. */
void offered_libraries_keep_up(struct offered_libraries *libraries);

/* Each gives a borrowed descriptor of a file that this user offered, or -1. The build id is as its
 * sender claimed it. */
int offered_libraries_find_inode(struct offered_libraries *libraries, uid_t uid, uint64_t device,
				 uint64_t inode);
int offered_libraries_find_build(struct offered_libraries *libraries, uid_t uid,
				 const struct module_entry *entry);

#endif
