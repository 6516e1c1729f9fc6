/* Reads and writes one window's file in the spool. docs/spool.md describes the format. */
#ifndef EXPORTER_SHIP_SPOOL_FILE_H
#define EXPORTER_SHIP_SPOOL_FILE_H

#include "exporter/base/buffer.h"
#include "exporter/ship/batch.h"
#include "shm/settings/settings.h"

/* The server that a file's requests were made for. They are sent to no other. */
struct spool_destination {
	uint64_t hash; /* of the protocol, server, tenant and user */
	/* 16 bits of a hash: enough to detect a change, and too few to check a guessed secret. */
	uint32_t credentials;
	uint32_t protocol;
	char text[256]; /* for messages */
};

struct spool_header {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	uint64_t hash; /* of the rest of the header, and the index */
	uint32_t request_count;
	uint32_t checkpoint_bytes;
	uint64_t checkpoint_hash;
	uint64_t folder_id; /* of the rings that the checkpoint is about */
	struct spool_destination destination;
};

void spool_destination_init(struct spool_destination *destination, const struct settings *settings);

/* Writes a batch whose bodies are in memory, and records their offsets in the batch. */
int spool_file_write(int fd, const struct spool_destination *destination, uint64_t folder_id,
		     const struct buffer *checkpoint, struct batch *batch);
/* Reads all but the bodies. -EBADMSG: damaged. -EPROTONOSUPPORT: from a newer release. */
int spool_file_read(int fd, struct spool_header *header, struct batch **out);
/* Fills in the request of one item. */
int spool_file_read_body(int fd, struct batch *batch, size_t index);
/* -EBADMSG also when the checkpoint was truncated away, after being copied to the folder of rings.
 */
int spool_file_read_checkpoint(int fd, const struct spool_header *header, const struct batch *batch,
			       struct buffer *out);
/* Records that one item need not be sent again. */
int spool_file_mark_done(int fd, const struct batch *batch, size_t index);

#endif
