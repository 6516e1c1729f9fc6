#include "exporter/service/control/registry.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/service/control/address.h"
#include "shm/session/session.h"
#include "shm/session/sweep.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_PREFIX "exporter-"
#define RUNTIME_FOLDER_COUNT 4

/* To add or follow an exporter's link, the folder must be a real one that only we can write to. To
 * read rings it need only be ours, since it may have been moved or opened up while they ran. */
enum folder_use {
	USE_TO_LINK, /* also makes the folder if need be */
	USE_TO_FOLLOW,
	USE_TO_READ,
};

/* Finds the index'th of the folders in which session_create() makes sessions, in its order. */
static bool find_runtime_folder(int index, enum folder_use use, char runtime[PATH_MAX])
{
	const char *usual[RUNTIME_FOLDER_COUNT] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"),
						   getenv("TMPDIR"), "/tmp"};
	const char *chosen = getenv("RINGPROF_RUNTIME_DIR");
	char path[PATH_MAX];
	struct stat status;

	if (chosen && *chosen) {
		if (use == USE_TO_LINK)
			mkdir(chosen, geteuid() == 0 ? 0711 : 0700);
		return index == 0 && realpath(chosen, runtime);
	}
	if (!usual[index] || (usual[index][0] != '/' && use != USE_TO_READ) ||
	    snprintf(path, sizeof path, "%s/ringprof-%u", usual[index], geteuid()) >= PATH_MAX)
		return false;
	if (use == USE_TO_LINK && mkdir(path, 0700) == 0)
		chmod(path, geteuid() == 0 ? 0711 : 0700);
	return lstat(path, &status) == 0 && status.st_uid == geteuid() &&
	       (use == USE_TO_READ || (S_ISDIR(status.st_mode) && !(status.st_mode & 022))) &&
	       realpath(path, runtime);
}

static void check_entry(const char *runtime, const char *name, struct interner *folders)
{
	char path[PATH_MAX];
	char folder[PATH_MAX];
	struct stat status;

	if (snprintf(path, sizeof path, "%s/%s", runtime, name) >= PATH_MAX ||
	    lstat(path, &status) < 0 || status.st_uid != geteuid())
		return;

	AUTO_CLOSE int fd = control_folder_open(path);
	if (fd == -ESRCH && S_ISLNK(status.st_mode) && text_starts_with(name, LINK_PREFIX))
		unlink(path);
	if (fd >= 0 && folders && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
	    realpath(path, folder))
		interner_add_text(folders, folder);
}

/* Removes stale links. Also collects the running exporters' folders, unless `folders` is NULL. */
static void search(const char *runtime, struct interner *folders)
{
	AUTO_CLOSEDIR DIR *listing = opendir(runtime);

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (text_starts_with(entry->d_name, LINK_PREFIX) ||
		    (folders && text_starts_with(entry->d_name, SESSION_FOLDER_PREFIX)))
			check_entry(runtime, entry->d_name, folders);
}

static bool is_session_in(const char *runtime, const char *folder)
{
	return text_starts_with(folder, runtime) &&
	       text_starts_with(folder + strlen(runtime), "/" SESSION_FOLDER_PREFIX) &&
	       !strchr(folder + strlen(runtime) + 1, '/');
}

char *registry_add(const char *folder)
{
	char id[SESSION_ID_DIGITS + 1];
	char runtime[PATH_MAX];
	char link[PATH_MAX];

	for (int index = 0; index < RUNTIME_FOLDER_COUNT; index++) {
		if (!find_runtime_folder(index, USE_TO_LINK, runtime))
			continue;
		if (is_session_in(runtime, folder))
			return NULL;
		search(runtime, NULL);
		if (session_random_id(id) == 0 &&
		    snprintf(link, sizeof link, "%s/" LINK_PREFIX "%s", runtime, id) < PATH_MAX &&
		    symlink(folder, link) == 0)
			return memory_copy_string(link);
	}
	return NULL;
}

void registry_find(struct interner *folders)
{
	char runtime[PATH_MAX];

	for (int index = 0; index < RUNTIME_FOLDER_COUNT; index++)
		if (find_runtime_folder(index, USE_TO_FOLLOW, runtime))
			search(runtime, folders);
}

void registry_find_sessions(struct interner *folders)
{
	char runtime[PATH_MAX], folder[PATH_MAX];

	for (int index = 0; index < RUNTIME_FOLDER_COUNT; index++) {
		AUTO_CLOSEDIR DIR *listing =
			find_runtime_folder(index, USE_TO_READ, runtime) ? opendir(runtime) : NULL;

		for (const struct dirent *entry; listing && (entry = readdir(listing));) {
			AUTO_FREE char *path = memory_format("%s/%s", runtime, entry->d_name);

			if (text_starts_with(entry->d_name, SESSION_FOLDER_PREFIX) &&
			    session_has_running_ring(path) && realpath(path, folder))
				interner_add_text(folders, folder);
		}
	}
}
