#include "collector/control/module_files.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/own_mappings.h"
#include "collector/sampling/recording.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/modules.h"
#include "shm/base/lines.h"
#include "shm/ring/build_id.h"
#include "shm/session/host_socket.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define NEW_LIBRARY_SECONDS 600
#define REMEMBERED_LIBRARIES 16

static struct kept_descriptor held[SEGMENT_MAX_MODULES];
static uint32_t last_held_number;

struct mapping_search {
	const struct module_entry *entry;
	uint64_t inode;
	bool found;
};

struct batch {
	struct host_message message;
	int files[HOST_MESSAGE_MAX_FILES];
	bool is_borrowed[HOST_MESSAGE_MAX_FILES];
};

/* Calls stat before open, so that a device or a FIFO at that path is never opened. */
static int open_regular(const char *path, bool follow, struct stat *file)
{
	if (raw_syscall(SYS_newfstatat, AT_FDCWD, path, file, follow ? 0 : AT_SYMLINK_NOFOLLOW) <
		    0 ||
	    !S_ISREG(file->st_mode))
		return -1;

	int fd = (int)raw_syscall(SYS_openat, AT_FDCWD, path,
				  O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
					  (follow ? 0 : O_NOFOLLOW));
	if (fd < 0 || (raw_syscall(SYS_fstat, fd, file) == 0 && S_ISREG(file->st_mode)))
		return fd;
	raw_syscall(SYS_close, fd);
	return -1;
}

static void compare_mapping(void *context, uint64_t start, uint64_t inode)
{
	struct mapping_search *search = context;

	search->found |= inode == search->inode && start >= search->entry->start &&
			 start < search->entry->end;
}

/* Opens the file only if it is the one that is mapped. The path may name another file by now, which
 * we must not give away. */
static int open_if_mapped(const char *path, const struct module_entry *entry)
{
	uint8_t id[MODULE_BUILD_ID_BYTES];
	struct stat file = {0};
	int fd = open_regular(path, true, &file);
	struct mapping_search search = {entry, file.st_ino, false};

	if (fd < 0)
		return -1;
	if (entry->build_id_bytes)
		search.found = build_id_read(fd, id) == entry->build_id_bytes &&
			       memcmp(id, entry->build_id, entry->build_id_bytes) == 0;
	else
		own_mappings_list(compare_mapping, &search);
	if (search.found)
		return fd;
	raw_syscall(SYS_close, fd);
	return -1;
}

static int open_module(uint32_t number)
{
	const struct module_entry *entry = module_table_entry(number);

	if (!entry || entry->flags & MODULE_VDSO)
		return -1;
	int fd = open_if_mapped((const char *)(entry + 1), entry);
	return fd < 0 && entry->flags & MODULE_EXECUTABLE ? open_if_mapped("/proc/self/exe", entry)
							  : fd;
}

static int open_perf_map(void)
{
	char path[32] = "/tmp/perf-";
	struct stat file = {0};

	stpcpy(lines_put_number(path + strlen(path), kernel_pid()), ".map");

	/* Anyone can put a file of this name there. */
	int fd = open_regular(path, false, &file);
	if (fd < 0 || (file.st_uid == (uid_t)raw_syscall(SYS_geteuid) && file.st_nlink == 1))
		return fd;
	raw_syscall(SYS_close, fd);
	return -1;
}

void module_files_open_new(void)
{
	/* An entry that a handler is still writing is skipped, and opened later when it is sent. */
	while (last_held_number < module_table_last_number()) {
		int fd = open_module(++last_held_number);

		if (fd >= 0)
			descriptor_keep(&held[last_held_number], fd);
	}
}

static int enter_library(void *address)
{
	struct mapped_module module;

	return recording_is_open() && late_module_at((uintptr_t)address, &module);
}

static void enter_if_late(void *unused, uint64_t start, uint64_t inode)
{
	(void)unused;
	(void)inode;
	if (!startup_module_at(start))
		lock_run(enter_library, (void *)start);
}

void module_files_scan_libraries(void)
{
	static uint64_t known_kib;
	static bool changed_lately;
	uint64_t kib = own_mappings_library_kib();

	/* Scan twice after each change, since the loader lists a library only some time after it
	 * has mapped it. */
	if (kib != known_kib || changed_lately)
		own_mappings_list(enter_if_late, NULL);
	changed_lately = kib != known_kib;
	known_kib = kib;
}

void module_files_close(void)
{
	for (; last_held_number; last_held_number--)
		descriptor_drop(&held[last_held_number]);
}

bool module_files_is_temporary_library(const char *path)
{
	/* Relaxed: these guard no other data, and a lost update only sends a library twice. */
	static _Atomic uint64_t fingerprints[REMEMBERED_LIBRARIES];
	uint64_t now_seconds = kernel_clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	struct stat file = {0};

	if (raw_syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) < 0 || !S_ISREG(file.st_mode) ||
	    (file.st_nlink && (uint64_t)file.st_ctim.tv_sec + NEW_LIBRARY_SECONDS < now_seconds))
		return false;

	uint64_t fingerprint =
		file.st_ino ^ file.st_dev << 48 ^ (uint64_t)file.st_ctim.tv_nsec << 24;
	return atomic_exchange_explicit(&fingerprints[file.st_ino % REMEMBERED_LIBRARIES],
					fingerprint, memory_order_relaxed) != fingerprint;
}

void module_files_send_library(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES], const char *path)
{
	struct host_message message = host_message_make(HOST_LIBRARY, 1, id);
	struct stat file = {0};
	int fd = open_regular(path, true, &file);

	if (fd < 0)
		return;
	message.library.build_id_bytes = (uint8_t)build_id_read(fd, message.library.build_id);
	host_socket_send(socket_fd, &message, &fd);
	raw_syscall(SYS_close, fd);
}

static void add_file(struct batch *batch, uint32_t number, int fd, bool is_borrowed)
{
	if (fd < 0)
		return;
	batch->message.modules[batch->message.value] = (uint16_t)number;
	batch->is_borrowed[batch->message.value] = is_borrowed;
	batch->files[batch->message.value++] = fd;
}

static int send_batch(int socket_fd, struct batch *batch)
{
	int result = host_socket_send(socket_fd, &batch->message, batch->files);

	for (int i = 0; i < batch->message.value; i++)
		if (!batch->is_borrowed[i])
			raw_syscall(SYS_close, batch->files[i]);
	batch->message.value = 0;
	return result;
}

int module_files_send(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES],
		      struct file_transfer *transfer, uint32_t most_files)
{
	struct batch batch = {.message = host_message_make(HOST_FILES, 0, id)};
	uint32_t number = transfer->next_number;

	if (most_files > HOST_MESSAGE_MAX_FILES)
		most_files = HOST_MESSAGE_MAX_FILES;
	if (!transfer->has_begun)
		add_file(&batch, 0, open_perf_map(), false);
	for (; number <= module_table_last_number() && (uint32_t)batch.message.value < most_files;
	     number++) {
		int fd = transfer->uses_open_files ? descriptor_get(&held[number]) : -1;

		add_file(&batch, number, fd >= 0 ? fd : open_module(number), fd >= 0);
	}

	int result = send_batch(socket_fd, &batch);
	if (result < 0)
		return result;
	transfer->has_begun = true;
	transfer->next_number = number;
	return number <= module_table_last_number();
}
