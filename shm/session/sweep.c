/*
 * Tells running sessions from ended ones, and removes the ended. File locks decide, since they work
 * across PID namespaces and are released when a process dies. A session is running while any of
 * these is true:
 *   - its exporter or `ringprof run` holds the folder's lock;
 *   - a host holds a ring's lock, which covers an embedding host whose exporter is restarting;
 *   - it is new and has no ring yet, which covers the time before either lock is taken.
 */
#include "shm/session/sweep.h"

#include "shm/ring/layout.h"
#include "shm/session/session.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define GRACE_SECONDS 60
#define MAX_NESTING 4
#define REMOVE_ATTEMPTS 8
/* Created by a sweep that found hosts but no exporter; removed by the next session_hold(). */
#define UNSERVED_MARKER "unserved"

static DIR *open_folder(int at, const char *name)
{
	int fd = openat(at, name, FOLDER_FLAGS);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (fd >= 0 && !folder)
		close(fd);
	return folder;
}

static void remove_tree(int at, const char *name, int nesting)
{
	/* A host may add a ring between the last unlink and the rmdir. */
	for (int attempt = 0; attempt < (nesting == 0 ? REMOVE_ATTEMPTS : 1); attempt++) {
		DIR *folder = open_folder(at, name);

		if (!folder)
			return;
		for (struct dirent *entry; (entry = readdir(folder));) {
			if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
				continue;
			if (unlinkat(dirfd(folder), entry->d_name, 0) < 0 && errno == EISDIR &&
			    nesting < MAX_NESTING)
				remove_tree(dirfd(folder), entry->d_name, nesting + 1);
		}
		closedir(folder);
		if (unlinkat(at, name, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY)
			return;
	}
}

void session_remove(const char *folder)
{
	remove_tree(AT_FDCWD, folder, 0);
}

int session_hold(const char *folder)
{
	struct stat status;
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	/* Blocks only while a sweep is checking this folder. */
	while (flock(fd, LOCK_SH) < 0 && errno == EINTR)
		;
	if (fstat(fd, &status) == 0 && status.st_nlink == 0) {
		close(fd);
		return -ENOENT;
	}
	unlinkat(fd, UNSERVED_MARKER, 0);
	return fd;
}

static bool past_grace(const struct stat *status)
{
	return time(NULL) - status->st_mtime > GRACE_SECONDS;
}

static bool ring_is_running(int at, const char *name)
{
	int fd = openat(at, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return errno != ENOENT && errno != ELOOP && errno != ENXIO;
	bool running = flock(fd, LOCK_SH | LOCK_NB) < 0;
	close(fd);
	return running;
}

struct ring_counts {
	unsigned running;
	unsigned ended;
};

static struct ring_counts count_rings(DIR *session, bool remove_ended)
{
	struct ring_counts counts = {0};
	struct stat status;

	for (struct dirent *entry; (entry = readdir(session));) {
		const char *name = entry->d_name;

		/* Judge a draft by its age. Testing its lock could make the host fail to take that
		 * lock. */
		if (text_ends_with(name, SEGMENT_DRAFT_SUFFIX)) {
			counts.running +=
				fstatat(dirfd(session), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
				!past_grace(&status);
		} else if (!text_ends_with(name, SEGMENT_SUFFIX)) {
			continue;
		} else if (ring_is_running(dirfd(session), name)) {
			counts.running++;
		} else {
			counts.ended++;
			if (remove_ended)
				unlinkat(dirfd(session), name, 0);
		}
	}
	return counts;
}

bool session_is_served(const char *folder)
{
	int fd = open(folder, FOLDER_FLAGS);

	if (fd < 0)
		return false;
	bool held = flock(fd, LOCK_EX | LOCK_NB) < 0;
	flock(fd, LOCK_UN);
	close(fd);
	return held;
}

bool session_has_running_ring(const char *folder)
{
	DIR *session = open_folder(AT_FDCWD, folder);

	if (!session)
		return false;
	bool running = count_rings(session, false).running > 0;
	closedir(session);
	return running;
}

static void sweep_unheld(int parent, const char *name, DIR *session, const struct stat *status)
{
	struct stat marker;
	bool marked = fstatat(dirfd(session), UNSERVED_MARKER, &marker, AT_SYMLINK_NOFOLLOW) == 0;
	/* Ended rings are kept for an exporter that is restarting, but only for the grace
	 * period. */
	struct ring_counts counts = count_rings(session, marked && past_grace(&marker));

	if (counts.running == 0 && (counts.ended > 0 || past_grace(status)))
		remove_tree(parent, name, 0);
	else if (counts.running > 0 && counts.ended > 0 && !marked)
		mknodat(dirfd(session), UNSERVED_MARKER, S_IFREG | 0600, 0);
}

static bool is_session_name(const char *name)
{
	size_t prefix = strlen(SESSION_FOLDER_PREFIX);

	return strncmp(name, SESSION_FOLDER_PREFIX, prefix) == 0 &&
	       strspn(name + prefix, "0123456789abcdef") == SESSION_ID_DIGITS &&
	       !name[prefix + SESSION_ID_DIGITS];
}

void session_sweep(const char *parent)
{
	DIR *sessions = open_folder(AT_FDCWD, parent);

	if (!sessions)
		return;
	for (struct dirent *entry; (entry = readdir(sessions));) {
		DIR *session = is_session_name(entry->d_name)
				       ? open_folder(dirfd(sessions), entry->d_name)
				       : NULL;
		struct stat status;

		if (!session)
			continue;
		if (fstat(dirfd(session), &status) == 0 && status.st_uid == geteuid() &&
		    flock(dirfd(session), LOCK_EX | LOCK_NB) == 0) {
			sweep_unheld(dirfd(sessions), entry->d_name, session, &status);
			/* Closing is not enough if another thread has forked meanwhile. */
			flock(dirfd(session), LOCK_UN);
		}
		closedir(session);
	}
	closedir(sessions);
}
