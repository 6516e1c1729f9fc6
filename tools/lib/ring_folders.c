#include "tools/lib/ring_folders.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/client.h"
#include "exporter/service/control/registry.h"
#include "exporter/source/rings/ring_copy.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/lib/print.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ANSWER_MS 30000

void ring_folders_find(struct interner *folders)
{
	const char *sidecar = getenv("RINGPROF_SIDECAR");
	char resolved[PATH_MAX];

	if (sidecar && realpath(sidecar, resolved)) {
		interner_add_text(folders, resolved);
		return;
	}
	registry_find(folders);
	registry_find_sessions(folders);
}

/* Asks the folder's exporter for a capture, and returns its descriptor. The exporter is tried first
 * because it may be the only process that still has the hosts' binaries open. */
static int ask_exporter(const char *folder)
{
	struct control_client *client = NULL;
	struct error error;
	json_auto_t *reply = NULL;
	AUTO_CLOSE int control_fd = control_folder_open(folder);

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
	control_client_free(client);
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
			*array_append(&copies) = copy;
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
