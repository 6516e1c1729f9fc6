/* Making a session's folder, and finding its exporter. */
#include "shm/session/session.h"

#include "shm/session/sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MIN_FREE_BYTES (2U << 20)

int session_random_id(char id[SESSION_ID_DIGITS + 1])
{
	uint8_t bytes[SESSION_ID_DIGITS / 2];

	if (getrandom(bytes, sizeof bytes, GRND_NONBLOCK) != sizeof bytes) {
		int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			return -errno;
		ssize_t size = read(fd, bytes, sizeof bytes);
		close(fd);
		if (size != sizeof bytes)
			return -EIO;
	}
	for (size_t i = 0; i < sizeof bytes; i++)
		snprintf(id + 2 * i, 3, "%02x", bytes[i]);
	return 0;
}

static int fail_errno(struct error *cause)
{
	int code = errno;

	return error_set(cause, -code, "%s", strerror(code));
}

/* Servers that start as root drop their privileges, and their children must still be able to make
 * rings. With these modes they can enter a session whose random name they know, but can list
 * neither it nor its parent. */
static mode_t parent_mode(void)
{
	return geteuid() == 0 ? 0711 : 0700;
}

static mode_t session_mode(void)
{
	return geteuid() == 0 ? 01733 : 0700;
}

/* With exactly this mode, whatever the umask. */
static int make_folder(const char *path, mode_t mode)
{
	return mkdir(path, 0700) < 0 ? -1 : chmod(path, mode);
}

static int create_in(const char *parent, char folder[PATH_MAX], struct error *cause)
{
	char id[SESSION_ID_DIGITS + 1];
	struct statvfs space;

	session_sweep(parent);
	if (statvfs(parent, &space) < 0)
		return fail_errno(cause);
	/* A tmpfs without a limit reports no blocks at all. */
	uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
	if (space.f_blocks > 0 && free_bytes < MIN_FREE_BYTES && !(space.f_flag & ST_RDONLY))
		return error_set(cause, -ENOSPC, "only %u KiB free, and %u KiB are needed",
				 (unsigned)(free_bytes >> 10), MIN_FREE_BYTES >> 10);

	int result = session_random_id(id);
	if (result < 0)
		return error_set(cause, result, "no random name: %s", strerror(-result));
	/* Leave room for the names of the files inside. */
	if (snprintf(folder, PATH_MAX, "%s/" SESSION_FOLDER_PREFIX "%s", parent, id) >=
	    PATH_MAX - NAME_MAX)
		return error_set(cause, -ENAMETOOLONG, "the path is too long");
	return make_folder(folder, session_mode()) < 0 ? fail_errno(cause) : 0;
}

/* The user chose this place, so it may be shared, or behind a link. */
static int create_in_chosen(const char *place, char folder[PATH_MAX], struct error *cause)
{
	char parent[PATH_MAX];

	if ((make_folder(place, parent_mode()) < 0 && errno != EEXIST) || !realpath(place, parent))
		return fail_errno(cause);
	return create_in(parent, folder, cause);
}

/* Anyone can write to the usual places, so our folder's name there may have been taken. */
static int create_in_usual(const char *place, char folder[PATH_MAX], struct error *cause)
{
	char parent[PATH_MAX];
	struct stat status;
	unsigned user = geteuid();

	if (snprintf(parent, sizeof parent, "%s/ringprof-%u", place, user) >= PATH_MAX)
		return error_set(cause, -ENAMETOOLONG, "the path is too long");
	if ((make_folder(parent, parent_mode()) < 0 && errno != EEXIST) ||
	    lstat(parent, &status) < 0)
		return fail_errno(cause);
	if (!S_ISDIR(status.st_mode) || status.st_uid != user || (status.st_mode & 022))
		return error_set(cause, -EPERM, "ringprof-%u is not this user's private folder",
				 user);
	return create_in(parent, folder, cause);
}

int session_create(const char *runtime_dir, char folder[PATH_MAX], struct error *error)
{
	const char *places[] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
	struct error cause;
	char tried[sizeof cause.text] = "";
	int result = 0;

	if (runtime_dir) {
		result = create_in_chosen(runtime_dir, folder, &cause);
		return result == 0 ? 0
				   : error_set(error, result,
					       "runtime-dir: can't keep rings in %.300s: %s",
					       runtime_dir, cause.text);
	}
	for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
		size_t used = strlen(tried);

		if (!places[i] || places[i][0] != '/')
			continue;
		result = create_in_usual(places[i], folder, &cause);
		if (result == 0)
			return 0;
		snprintf(tried + used, sizeof tried - used, "%s%.48s: %.56s", used ? "; " : "",
			 places[i], cause.text);
	}
	return error_set(error, result,
			 "no folder for rings (%s); set RINGPROF_RUNTIME_DIR to a writable one",
			 tried);
}

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool exporter_in(const char *folder, size_t length, const char *relative,
			char path[PATH_MAX])
{
	char candidate[PATH_MAX];

	return snprintf(candidate, sizeof candidate, "%.*s/%s/" SESSION_EXPORTER_NAME, (int)length,
			folder, relative) < PATH_MAX &&
	       is_program(candidate) && realpath(candidate, path);
}

static bool exporter_beside(const char *neighbour, char path[PATH_MAX])
{
	/* The layouts: all in one folder; a build folder; PREFIX/lib; PREFIX/lib/TRIPLET. */
	static const char *const relatives[] = {".", "../exporter", "../bin", "../../bin"};
	char real[PATH_MAX];

	if (!neighbour || !realpath(neighbour, real))
		return false;
	for (size_t i = 0; i < sizeof relatives / sizeof *relatives; i++) {
		/* Outside a build folder, a folder named `exporter` could belong to anybody. */
		if (strstr(relatives[i], "exporter") && !strstr(real, "/collector/") &&
		    !strstr(real, "/tools/"))
			continue;
		/* Unless we are installed under lib, a `bin` above us could belong to anybody. */
		if (strstr(relatives[i], "bin") && !strstr(real, "/lib/") &&
		    !strstr(real, "/lib64/"))
			break;
		if (exporter_in(real, strrchr(real, '/') - real, relatives[i], path))
			return true;
	}
	return false;
}

static bool exporter_on_path(char path[PATH_MAX])
{
	const char *folders = getenv("PATH");

	if (!folders)
		folders = "/usr/local/bin:/usr/bin";
	while (*folders) {
		size_t length = strcspn(folders, ":");

		if (*folders == '/' && exporter_in(folders, length, ".", path))
			return true;
		folders += length + (folders[length] == ':');
	}
	return false;
}

int session_find_exporter(const struct settings *settings, const char *neighbour,
			  char path[PATH_MAX], struct error *error)
{
	if (settings->exporter) {
		if (!is_program(settings->exporter))
			return error_set(error, -ENOENT,
					 "exporter: %.300s is not a program that can be run; set "
					 "RINGPROF_EXPORTER to the path of " SESSION_EXPORTER_NAME,
					 settings->exporter);
		snprintf(path, PATH_MAX, "%s", settings->exporter);
		return 0;
	}
	if (exporter_beside(neighbour, path) || exporter_on_path(path))
		return 0;
	return error_set(error, -ENOENT,
			 "can't find " SESSION_EXPORTER_NAME " beside %.300s or on PATH; install "
			 "it, or set RINGPROF_EXPORTER to its path",
			 neighbour ? neighbour : "this program");
}

void session_exporter_command(struct session_command *command, const char *exporter,
			      const char *folder, pid_t owner, bool summary)
{
	*command = (struct session_command){
		.argv = {(char *)exporter, "--dir", (char *)folder, "--owner", command->owner,
			 summary ? "--summary" : NULL},
	};
	snprintf(command->owner, sizeof command->owner, "%d", (int)owner);
}

void session_exporter_watch(struct session_command *command, pid_t profiled)
{
	char **end = command->argv;

	while (*end)
		end++;
	end[0] = "--command";
	end[1] = command->profiled;
	snprintf(command->profiled, sizeof command->profiled, "%d", (int)profiled);
}
