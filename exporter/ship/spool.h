/*
 * The spool: a locked folder with one file for each window that waits for the server. One thread
 * may add files while another reads and removes them.
 */
#ifndef EXPORTER_SHIP_SPOOL_H
#define EXPORTER_SHIP_SPOOL_H

#include "exporter/ship/spool_file.h"

struct spool {
	int fd;
	int lock_fd;
	char *path;
	bool outlives_exporter;
	uint64_t max_bytes;
	uint64_t folder_id;
	uint64_t last_number;
	struct spool_destination destination;
	/* The batches that it held when it was opened, oldest first. The backlog takes them. */
	struct cds_list_head found;
	struct cds_list_head foreign; /* meant for another destination */
	uint64_t damaged_count;       /* files that were set aside when it was opened */
	/* A checkpoint for `folder_id` that is still inside a window's file, because its exporter
	 * died before copying it to the folder of rings. Empty if there is none. */
	struct buffer found_checkpoint;
	uint64_t found_checkpoint_number;
	uint64_t found_checkpoint_off;
};

/* Takes `fd`, the folder that `path` names. -EWOULDBLOCK when another exporter has it. */
int spool_open(int fd, const char *path, const struct settings *settings, uint64_t folder_id,
	       struct spool **out);
void spool_close(struct spool *spool);
/* Whether the folder `name` has ever been opened as a spool. */
bool spool_was_used(int parent_fd, const char *name);

/* Puts the batch and the checkpoint on disk in one rename, and frees the bodies in memory. After a
 * failure there is no file, and the batch still has its bodies and a `spool_error`, which the
 * shipper reports. */
int spool_commit(struct spool *spool, struct batch *batch, const struct buffer *checkpoint);
/* Truncates a file at `offset`, where its checkpoint starts, once that has been copied. */
void spool_cut_checkpoint(const struct spool *spool, uint64_t file_number, uint64_t offset);

/* Reads one item's body into its `request`. */
int spool_load(const struct spool *spool, struct batch *batch, size_t index);
/* Records in the file that one item need not be sent again. */
void spool_mark_done(const struct spool *spool, const struct batch *batch, size_t index);
/* Removes the batch's file, or sets it aside if it is damaged. */
void spool_remove(const struct spool *spool, const struct batch *batch);

#endif
