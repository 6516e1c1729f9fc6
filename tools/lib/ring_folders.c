#include "tools/lib/ring_folders.h"
#include "exporter/base/memory.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/client.h"
#include "exporter/service/control/registry.h"
#include "exporter/source/rings/ring_copy.h"
#include "shm/session/session.h"
#include "shm/session/sweep.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/lib/print.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ANSWER_MS 30000

static void add_folder(struct interner *folders, const char *path)
{
	char resolved[PATH_MAX];

	if (path && realpath(path, resolved))
		interner_add(folders, resolved, strlen(resolved));
}

/* Adds the session folders in `parent` that have a running host, with or without an exporter. */
static void add_sessions(struct interner *folders, const char *parent)
{
	DIR *listing = parent ? opendir(parent) : NULL;
	char path[PATH_MAX + NAME_MAX + 2];

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		snprintf(path, sizeof path, "%s/%s", parent, entry->d_name);
		if (strncmp(entry->d_name, SESSION_FOLDER_PREFIX, strlen(SESSION_FOLDER_PREFIX)) ==
			    0 &&
		    session_has_running_ring(path))
			add_folder(folders, path);
	}
	if (listing)
		closedir(listing);
}

void ring_folders_find(struct interner *folders)
{
	const char *places[] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
	const char *chosen = getenv("RINGPROF_RUNTIME_DIR");
	char parent[PATH_MAX];

	add_folder(folders, getenv("RINGPROF_SIDECAR"));
	if (folders->count)
		return;
	registry_find(folders);
	add_sessions(folders, chosen);
	for (size_t i = 0; !(chosen && *chosen) && i < sizeof places / sizeof *places; i++) {
		struct stat folder;

		if (!places[i])
			continue;
		snprintf(parent, sizeof parent, "%s/ringprof-%u", places[i], (unsigned)geteuid());
		if (lstat(parent, &folder) == 0 && folder.st_uid == geteuid())
			add_sessions(folders, parent);
	}
}

/* Asks the folder's exporter for a capture, and returns its descriptor. The exporter is tried first
 * because it may be the only process that still has the hosts' binaries open. */
static int ask_exporter(const char *folder)
{
	struct control_client *client = NULL;
	struct error error;
	json_t *reply = NULL;
	int control_fd = control_folder_open(folder);

	if (control_fd < 0)
		return control_fd;

	int result = control_client_new(folder, &client, &error);
	if (result == 0)
		result = control_client_call(client, json_pack("{ss}", "command", "snapshot"),
					     ANSWER_MS, &reply, &error);
	if (result == 0) {
		const char *name = basename(json_text_at(reply, "file"));
		struct stat file;

		result = file_open_regular(control_fd, name, O_NOFOLLOW, &file);
		unlinkat(control_fd, name, 0);
	} else {
		print_message("%s; reading the rings without the exporter", error.text);
	}
	json_decref(reply);
	if (client)
		control_client_free(client);
	close(control_fd);
	return result;
}

static int read_rings(const struct settings *settings, const char *folder)
{
	struct ring_copies copies = {0};
	DIR *listing = opendir(folder);

	if (!listing)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!text_ends_with(entry->d_name, SEGMENT_SUFFIX))
			continue;

		struct ring_copy *copy;
		int result = ring_copy_open(dirfd(listing), entry->d_name, RING_FROM_HOST, &copy);
		if (result < 0 && result != -ENOENT)
			print_message("leaving out %s/%s: %s", folder, entry->d_name,
				      reader_error_text(result));
		if (result == 0)
			ring_copies_add(&copies, copy);
	}
	closedir(listing);

	struct symbol_service *symbols = symbol_service_new(settings);
	struct capture_writer writer = {.symbolizer = symbolizer_new(symbols)};
	int fd = memfd_create("snapshot", MFD_CLOEXEC);
	if (capture_writer_attach(&writer, fd) == 0)
		ring_copies_write(&copies, &writer);
	symbolizer_free(writer.symbolizer);
	symbol_service_free(symbols);
	ring_copies_fini(&copies);

	int result = capture_writer_finish(&writer);
	if (result < 0 && fd >= 0)
		close(fd);
	return result < 0 ? result : fd;
}

int ring_folders_capture(const struct settings *settings, const char *folder)
{
	int fd = ask_exporter(folder);

	return fd < 0 ? read_rings(settings, folder) : fd;
}
