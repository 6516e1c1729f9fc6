#include "exporter/source/modules/module_files.h"
#include "shm/base/folder_group.h"

#include <unistd.h>

void module_files_init(struct module_files *files, int folder_fd, const char *path)
{
	*files = (struct module_files){.held.offered = offered_libraries_new(path, folder_fd),
				       .held.folder_fd = folder_fd};
}

void module_files_become_sidecar(struct module_files *files, const char *path)
{
	struct stat status;

	files->socket = sidecar_socket_new(path);
	files->folder_is_private =
		fstat(files->held.folder_fd, &status) == 0 && folder_is_private(&status, geteuid());
	files->held.keeps_files = files->folder_is_private;
	offered_libraries_hold_for_hosts(files->held.offered);
}

void module_files_listen_again(struct module_files *files, const char *path)
{
	sidecar_socket_listen(files->socket);
	offered_libraries_listen(files->held.offered, path);
}

void module_files_fini(struct module_files *files)
{
	if (files->socket)
		unlinkat(files->held.folder_fd, EXPORTER_SOCKET_NAME, 0);
	sidecar_socket_free(files->socket);
	offered_libraries_free(files->held.offered);
	module_catalog_fini(&files->catalog);
}
