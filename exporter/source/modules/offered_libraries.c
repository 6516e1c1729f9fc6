#include "exporter/source/modules/offered_libraries.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/source/modules/sidecar_socket.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_NAME LIBRARY_SOCKET_NAME ".new"
#define MAX_LIBRARIES 128
/* A memfd that we hold counts against its host's memory, even once it is unloaded. */
#define MAX_BYTES (UINT64_C(256) << 20)
/* A host that has connected sends at once, unless it was stopped. */
#define MAX_SILENT_CALLERS 16
/* By then the catalogs have opened the file, if its host has kept it loaded. */
#define HOLD_NS (60 * NS_PER_SECOND)

struct library {
	int fd; /* -1 in a free slot */
	uid_t uid;
	struct passed_file file;
	uint64_t received_ns;
	uint8_t ring_id[SEGMENT_ID_BYTES];
	uint8_t build_id_bytes;
	uint8_t build_id[MODULE_BUILD_ID_BYTES];
};

/* Both arrays are circular: a new item replaces the oldest. */
struct offered_libraries {
	int folder_fd;
	int listen_fd;
	bool holds_for_hosts;
	int callers[MAX_SILENT_CALLERS];
	size_t callers_added;
	struct library items[MAX_LIBRARIES];
	size_t items_added;
};

static void discard(int *fd)
{
	if (*fd >= 0)
		passed_file_discard(*fd);
	*fd = -1;
}

void offered_libraries_listen(struct offered_libraries *libraries, const char *folder)
{
	discard(&libraries->listen_fd);
	libraries->listen_fd = host_socket_listen(folder, DRAFT_NAME, EXPORTER_MAX_CALLS, true);
	/* Hosts that are waiting for us connect as soon as they see the name. */
	if (libraries->listen_fd >= 0) {
		renameat(libraries->folder_fd, DRAFT_NAME, libraries->folder_fd,
			 LIBRARY_SOCKET_NAME);
		return;
	}
	mknodat(libraries->folder_fd, LIBRARY_SOCKET_NAME, S_IFREG | 0600, 0);
	log_message(LOG_INFO,
		    "can't listen on %s/" LIBRARY_SOCKET_NAME
		    ": %s; libraries that are deleted once loaded may go without names",
		    folder, strerror(-libraries->listen_fd));
}

struct offered_libraries *offered_libraries_new(const char *folder, int folder_fd)
{
	struct offered_libraries *libraries = memory_zeroed(1, sizeof *libraries);

	libraries->folder_fd = folder_fd;
	libraries->listen_fd = -1;
	offered_libraries_listen(libraries, folder);
	for (size_t i = 0; i < MAX_SILENT_CALLERS; i++)
		libraries->callers[i] = -1;
	for (size_t i = 0; i < MAX_LIBRARIES; i++)
		libraries->items[i].fd = -1;
	return libraries;
}

void offered_libraries_free(struct offered_libraries *libraries)
{
	if (!libraries)
		return;
	if (libraries->listen_fd >= 0)
		unlinkat(libraries->folder_fd, LIBRARY_SOCKET_NAME, 0);
	discard(&libraries->listen_fd);
	for (size_t i = 0; i < MAX_SILENT_CALLERS; i++)
		discard(&libraries->callers[i]);
	for (size_t i = 0; i < MAX_LIBRARIES; i++)
		discard(&libraries->items[i].fd);
	free(libraries);
}

void offered_libraries_hold_for_hosts(struct offered_libraries *libraries)
{
	libraries->holds_for_hosts = true;
}

/* The oldest go first. The newest stays, whatever its size. */
static void make_room(struct offered_libraries *libraries, const struct library *newest)
{
	uint64_t bytes = 0;

	for (size_t age = 1; age <= MAX_LIBRARIES; age++) {
		struct library *library =
			&libraries->items[(libraries->items_added - age) % MAX_LIBRARIES];

		bytes += library->fd >= 0 ? library->file.size : 0;
		if (bytes > MAX_BYTES && library != newest)
			discard(&library->fd);
	}
}

/* Takes `fd`. */
static void add_library(struct offered_libraries *libraries, const struct host_message *message,
			uid_t uid, int fd)
{
	struct passed_file file;

	if (!passed_file_check(fd, &file)) {
		discard(&fd);
		return;
	}

	struct library *library = libraries->items;
	while (library < libraries->items + MAX_LIBRARIES &&
	       (library->fd < 0 || library->uid != uid || library->file.device != file.device ||
		library->file.inode != file.inode))
		library++;
	if (library == libraries->items + MAX_LIBRARIES)
		library = &libraries->items[libraries->items_added++ % MAX_LIBRARIES];
	discard(&library->fd);
	*library = (struct library){.fd = fd,
				    .uid = uid,
				    .file = file,
				    .received_ns = clock_ns(CLOCK_MONOTONIC),
				    .build_id_bytes = message->library.build_id_bytes};
	memcpy(library->build_id, message->library.build_id, sizeof library->build_id);
	memcpy(library->ring_id, message->id, sizeof library->ring_id);
	make_room(libraries, library);
}

/* Reads a caller's message and closes the connection, unless the message has yet to arrive. */
static void serve(struct offered_libraries *libraries, int *caller)
{
	struct host_message message;
	int fd = -1;

	if (passed_file_receive(*caller, &message, &fd, &(size_t){1}) == -EAGAIN)
		return;
	if (message.kind == HOST_LIBRARY)
		add_library(libraries, &message, passed_file_sender(*caller), fd);
	else
		discard(&fd);
	discard(caller);
}

static void take_calls(struct offered_libraries *libraries)
{
	for (size_t i = 0; i < MAX_SILENT_CALLERS; i++)
		if (libraries->callers[i] >= 0)
			serve(libraries, &libraries->callers[i]);
	for (int i = 0; libraries->listen_fd >= 0 && i <= EXPORTER_MAX_CALLS; i++) {
		int caller =
			accept4(libraries->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (caller < 0)
			break;
		serve(libraries, &caller);

		if (caller < 0)
			continue;

		int *slot = &libraries->callers[libraries->callers_added++ % MAX_SILENT_CALLERS];
		discard(slot);
		*slot = caller;
	}
}

static bool is_still_needed(const struct offered_libraries *libraries,
			    const struct library *library)
{
	AUTO_FREE char *name = memory_format("%s" SEGMENT_SUFFIX,
					     text_hex(library->ring_id, SEGMENT_ID_BYTES).text);
	struct statx file;

	return libraries->holds_for_hosts &&
	       statx(library->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &file) ==
		       0 &&
	       file.stx_nlink == 0 && faccessat(libraries->folder_fd, name, F_OK, 0) == 0;
}

void offered_libraries_poll(struct offered_libraries *libraries)
{
	if (!libraries)
		return;
	take_calls(libraries);

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < MAX_LIBRARIES; i++) {
		struct library *library = &libraries->items[i];

		if (library->fd < 0 || now_ns - library->received_ns <= HOLD_NS)
			continue;
		library->received_ns = now_ns;
		if (!is_still_needed(libraries, library))
			discard(&library->fd);
	}
}

/* A host offers a library before loading it, so any that we are asked for has arrived by now. */
int offered_libraries_find_inode(struct offered_libraries *libraries, uid_t uid, uint64_t device,
				 uint64_t inode)
{
	int fd = -1;

	offered_libraries_poll(libraries);
	for (size_t i = 0; libraries && i < MAX_LIBRARIES; i++) {
		const struct library *library = &libraries->items[i];

		if (library->fd < 0 || library->uid != uid || library->file.inode != inode)
			continue;
		if (library->file.device == device)
			return library->fd;
		fd = library->fd; /* overlayfs and btrfs report another device to stat */
	}
	return fd;
}

int offered_libraries_find_build(struct offered_libraries *libraries, uid_t uid,
				 const struct module_entry *entry)
{
	const struct library *largest = NULL;

	offered_libraries_poll(libraries);
	for (size_t i = 0; libraries && entry->build_id_bytes && i < MAX_LIBRARIES; i++) {
		const struct library *library = &libraries->items[i];

		if (library->fd >= 0 && library->uid == uid &&
		    library->build_id_bytes == entry->build_id_bytes &&
		    memcmp(library->build_id, entry->build_id, entry->build_id_bytes) == 0 &&
		    (!largest || library->file.size > largest->file.size))
			largest = library;
	}
	return largest ? largest->fd : -1;
}
