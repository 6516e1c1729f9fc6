/* All the ways to get hold of the ELF files of a folder's hosts, and the files found so far. */
#ifndef EXPORTER_SOURCE_MODULES_MODULE_FILES_H
#define EXPORTER_SOURCE_MODULES_MODULE_FILES_H

#include "exporter/source/modules/held_files.h"
#include "exporter/source/modules/module_catalog.h"
#include "exporter/source/modules/sidecar_socket.h"

/* All zeros will do for a ring that is read outside a folder. */
struct module_files {
	struct module_catalog catalog;
	struct held_pool held;
	/* The rest is a sidecar's. */
	struct sidecar_socket *socket; /* NULL in a session */
	bool folder_is_private;
};

/* `folder_fd` is borrowed. */
void module_files_init(struct module_files *files, int folder_fd, const char *path);
void module_files_become_sidecar(struct module_files *files, const char *path);
/* Someone has removed the folder, and our sockets with it. */
void module_files_listen_again(struct module_files *files, const char *path);
/* After the rings have been closed. */
void module_files_fini(struct module_files *files);

#endif
