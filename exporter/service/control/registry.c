#include "exporter/service/control/registry.h"
#include "exporter/base/memory.h"
#include "exporter/service/control/address.h"
#include "shm/session/session.h"
#include "shm/session/sweep.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_PREFIX "exporter-"
#define PLACE_COUNT 4

/* The places in which session_create makes sessions, in its order. */
static bool find_place(int index, bool create, char place[PATH_MAX])
{
	const char *usual[PLACE_COUNT] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"),
					  "/tmp"};
	const char *chosen = getenv("RINGPROF_RUNTIME_DIR");
	char path[PATH_MAX];
	struct stat status;

	if (chosen && *chosen) {
		if (create)
			mkdir(chosen, geteuid() == 0 ? 0711 : 0700);
		return index == 0 && realpath(chosen, place);
	}
	if (!usual[index] || usual[index][0] != '/' ||
	    snprintf(path, sizeof path, "%s/ringprof-%u", usual[index], geteuid()) >= PATH_MAX)
		return false;
	if (create && mkdir(path, 0700) == 0)
		chmod(path, geteuid() == 0 ? 0711 : 0700);
	return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
	       !(status.st_mode & 022) && realpath(path, place);
}

static void look_at(const char *place, const char *name, struct interner *folders)
{
	char path[PATH_MAX];
	char folder[PATH_MAX];
	struct stat status;

	if (snprintf(path, sizeof path, "%s/%s", place, name) >= PATH_MAX ||
	    lstat(path, &status) < 0 || status.st_uid != geteuid())
		return;

	int fd = control_folder_open(path);
	if (fd == -ESRCH && S_ISLNK(status.st_mode) && text_starts_with(name, LINK_PREFIX))
		unlink(path);
	if (fd < 0)
		return;
	if (folders && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
	    realpath(path, folder))
		interner_add(folders, folder, strlen(folder));
	close(fd);
}

/* Without `folders`, only cleans. */
static void search(const char *place, struct interner *folders)
{
	DIR *listing = opendir(place);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (text_starts_with(entry->d_name, LINK_PREFIX) ||
		    (folders && text_starts_with(entry->d_name, SESSION_FOLDER_PREFIX)))
			look_at(place, entry->d_name, folders);
	closedir(listing);
}

static bool is_session_in(const char *place, const char *folder)
{
	return text_starts_with(folder, place) &&
	       text_starts_with(folder + strlen(place), "/" SESSION_FOLDER_PREFIX) &&
	       !strchr(folder + strlen(place) + 1, '/');
}

char *registry_add(const char *folder)
{
	char id[SESSION_ID_DIGITS + 1];
	char place[PATH_MAX];
	char link[PATH_MAX];

	for (int index = 0; index < PLACE_COUNT; index++) {
		if (!find_place(index, true, place))
			continue;
		if (is_session_in(place, folder))
			return NULL;
		search(place, NULL);
		if (session_random_id(id) == 0 &&
		    snprintf(link, sizeof link, "%s/" LINK_PREFIX "%s", place, id) < PATH_MAX &&
		    symlink(folder, link) == 0)
			return memory_copy_string(link);
	}
	return NULL;
}

void registry_find(struct interner *folders)
{
	char place[PATH_MAX];

	for (int index = 0; index < PLACE_COUNT; index++)
		if (find_place(index, false, place))
			search(place, folders);
}
