#include "exporter/ship/spool.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_NAME "spool.lock"
#define DRAFT_NAME "window.new"
#define SUFFIX ".window"
#define NUMBER_DIGITS 16
#define MAX_DAMAGED_FILES 8
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct file_name {
	char text[32];
};

/* Counts the files that deserve a warning, so that each kind is logged once. */
struct scan_summary {
	size_t foreign;
	size_t other_credentials;
	struct spool_destination foreign_destination;
};

static struct file_name name_of(uint64_t number)
{
	struct file_name name;

	snprintf(name.text, sizeof name.text, "%0*" PRIu64 SUFFIX, NUMBER_DIGITS, number);
	return name;
}

/* -EPERM for another user's file: we would send it under our credentials. */
static int open_file(const struct spool *spool, uint64_t number, int access)
{
	struct stat file;
	int fd = openat(spool->fd, name_of(number).text, access | OPEN_FLAGS);

	if (fd < 0)
		return -errno;
	if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid())
		return fd;
	close(fd);
	return -EPERM;
}

static void set_aside(const struct spool *spool, uint64_t number)
{
	struct file_name name = name_of(number);
	struct file_name aside;

	snprintf(aside.text, sizeof aside.text, "damaged-%" PRIu64, number % MAX_DAMAGED_FILES);
	if (renameat(spool->fd, name.text, spool->fd, aside.text) == 0) {
		log_message(LOG_WARNING, "%s/%s is damaged; it is set aside as %s", spool->path,
			    name.text, aside.text);
		return;
	}
	log_message(LOG_WARNING, "%s/%s is damaged or gone", spool->path, name.text);
	unlinkat(spool->fd, name.text, 0);
}

static void find_checkpoint(struct spool *spool, int fd, const struct spool_header *header,
			    const struct batch *batch)
{
	struct buffer checkpoint = {0};

	if (header->folder_id != spool->folder_id ||
	    spool_file_read_checkpoint(fd, header, batch, &checkpoint) < 0) {
		buffer_fini(&checkpoint);
		return;
	}
	buffer_fini(&spool->found_checkpoint);
	spool->found_checkpoint = checkpoint;
	spool->found_checkpoint_number = batch->file_number;
	spool->found_checkpoint_off = batch->file_bytes;
}

static void report_unreadable(struct spool *spool, uint64_t number, int error)
{
	if (error == -EBADMSG) {
		spool->damaged_count++;
		set_aside(spool, number);
		return;
	}
	log_message(LOG_WARNING, "ignoring %s/%s: %s", spool->path, name_of(number).text,
		    error == -EPROTONOSUPPORT ? "it is from a newer release"
		    : error == -EPERM         ? "it is not a file of this user"
					      : strerror(-error));
}

static void scan_file(struct spool *spool, uint64_t number, struct scan_summary *summary)
{
	struct spool_header header;
	struct batch *batch = NULL;
	int fd = open_file(spool, number, O_RDONLY);
	int result = fd < 0 ? fd : spool_file_read(fd, &header, &batch);

	if (batch) {
		batch->file_number = number;
		batch->expires = true;
		find_checkpoint(spool, fd, &header, batch);
	}
	file_close(&fd);
	if (!batch) {
		report_unreadable(spool, number, result);
	} else if (batch->first_waiting == batch->count) {
		spool_remove(spool, batch);
		batch_free(batch);
	} else if (header.destination.hash != spool->destination.hash) {
		summary->foreign++;
		summary->foreign_destination = header.destination;
		cds_list_add_tail(&batch->link, &spool->foreign);
	} else {
		summary->other_credentials +=
			header.destination.credentials != spool->destination.credentials;
		cds_list_add_tail(&batch->link, &spool->found);
	}
}

static int is_window_file(const struct dirent *entry)
{
	return strspn(entry->d_name, "0123456789") == NUMBER_DIGITS &&
	       strcmp(entry->d_name + NUMBER_DIGITS, SUFFIX) == 0 &&
	       strtoull(entry->d_name, NULL, 10) > 0;
}

static int scan_files(struct spool *spool)
{
	struct scan_summary summary = {0};
	struct dirent **entries;
	int count = scandirat(spool->fd, ".", &entries, is_window_file, alphasort);

	if (count < 0)
		return -errno;
	for (int i = 0; i < count; i++) {
		spool->last_number = strtoull(entries[i]->d_name, NULL, 10);
		scan_file(spool, spool->last_number, &summary);
		free(entries[i]);
	}
	free((void *)entries);
	if (summary.foreign)
		log_message(
			LOG_WARNING,
			"%s holds %zu window%s for another server, tenant, user or protocol: %s. "
			"They are not sent, and stay until they are too old or room is needed",
			spool->path, summary.foreign, summary.foreign == 1 ? "" : "s",
			summary.foreign_destination.text);
	if (summary.other_credentials)
		log_message(LOG_WARNING,
			    "%s holds %zu window%s made under another token or other headers. They "
			    "go to the same server, with the present ones",
			    spool->path, summary.other_credentials,
			    summary.other_credentials == 1 ? "" : "s");
	return 0;
}

int spool_open(int fd, const char *path, const struct settings *settings, uint64_t folder_id,
	       struct spool **out)
{
	struct spool *spool =
		MEMORY_NEW(spool, .fd = fd, .path = memory_copy_string(path),
			   .max_bytes = settings->spool_max_bytes, .folder_id = folder_id);

	spool_destination_init(&spool->destination, settings);
	CDS_INIT_LIST_HEAD(&spool->found);
	CDS_INIT_LIST_HEAD(&spool->foreign);
	spool->lock_fd = file_lock(fd, LOCK_NAME, O_RDWR);

	int result = MIN(spool->lock_fd, 0);
	if (result == 0) {
		unlinkat(fd, DRAFT_NAME, 0);
		result = scan_files(spool);
	}
	if (result < 0)
		spool_close(spool);
	else
		*out = spool;
	return result;
}

void spool_close(struct spool *spool)
{
	struct batch *batch, *next;

	if (!spool)
		return;
	cds_list_splice(&spool->foreign, &spool->found);
	cds_list_for_each_entry_safe (batch, next, &spool->found, link)
		batch_free(batch);
	buffer_fini(&spool->found_checkpoint);
	file_close(&spool->lock_fd);
	close(spool->fd);
	free(spool->path);
	free(spool);
}

int spool_commit(struct spool *spool, struct batch *batch, const struct buffer *checkpoint)
{
	uint64_t number = spool->last_number + 1;
	int fd = openat(spool->fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno
			    : spool_file_write(fd, &spool->destination, spool->folder_id,
					       checkpoint, batch);

	if (fd >= 0) {
		fchmod(fd, 0600);
		if (result == 0 && fdatasync(fd) < 0)
			result = -errno;
		close(fd);
	}
	batch->spool_error = file_commit_draft(spool->fd, DRAFT_NAME, name_of(number).text, result);
	if (batch->spool_error)
		return batch->spool_error;
	fsync(spool->fd);
	batch->file_number = spool->last_number = number;
	for (size_t i = 0; i < batch->count; i++) {
		free(batch->items[i].request);
		batch->items[i].request = NULL;
	}
	return 0;
}

void spool_cut_checkpoint(const struct spool *spool, uint64_t file_number, uint64_t offset)
{
	AUTO_CLOSE int fd = open_file(spool, file_number, O_WRONLY);

	if (fd >= 0 && ftruncate(fd, (off_t)offset) < 0)
		log_message(LOG_DEBUG, "can't shorten a file in %s: %s", spool->path,
			    strerror(errno));
}

int spool_load(const struct spool *spool, struct batch *batch, size_t index)
{
	AUTO_CLOSE int fd = open_file(spool, batch->file_number, O_RDONLY);

	return fd < 0 ? fd : spool_file_read_body(fd, batch, index);
}

void spool_mark_done(const struct spool *spool, const struct batch *batch, size_t index)
{
	AUTO_CLOSE int fd = open_file(spool, batch->file_number, O_WRONLY);

	if (fd >= 0) /* a failure costs a resend at worst */
		spool_file_mark_done(fd, batch, index);
}

void spool_remove(const struct spool *spool, const struct batch *batch)
{
	if (batch->damaged)
		set_aside(spool, batch->file_number);
	else
		unlinkat(spool->fd, name_of(batch->file_number).text, 0);
}

bool spool_was_used(int parent_fd, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/" LOCK_NAME, name);
	return faccessat(parent_fd, path, F_OK, 0) == 0;
}
