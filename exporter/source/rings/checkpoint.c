#include "exporter/source/rings/checkpoint.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/source/proc/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define DRAFT_NAME CHECKPOINT_NAME ".new"
#define MAX_FILE_BYTES ((off_t)1 << 30)

/* Followed by the summary, and then for each ring by its name, a NUL, its totals and its cursors.
 * The totals are a struct ring_totals without the gauges' entries in `dropped`. A ring's
 * advances follow it as if they were the cursors of another, whose name can be no file's. So a
 * reader that knows no advances skips them. */
struct file_header {
	char magic[8];
	uint64_t hash;
};

#define ADVANCES_NAME "/advances"
_Static_assert(sizeof(struct wait_advance) == sizeof(struct lane_cursor), "stored in their place");

#define TOTALS_HEAD_BYTES offsetof(struct ring_totals, dropped)
#define TOTALS_TAIL_BYTES (sizeof(struct ring_totals) - offsetof(struct ring_totals, unsampled_ns))

void ring_progress_fini(struct ring_progress *progress)
{
	free(progress->cursors);
	free(progress->advances.items);
}

void ring_progress_claim(struct ring_progress *progress, const uint8_t id[SEGMENT_ID_BYTES])
{
	if (memcmp(progress->totals.id, id, SEGMENT_ID_BYTES) == 0)
		return;
	progress->totals = (struct ring_totals){0};
	progress->advances.count = 0;
	memcpy(progress->totals.id, id, SEGMENT_ID_BYTES);
}

void ring_progress_grow(struct ring_progress *progress, uint32_t lanes)
{
	if (lanes > progress->totals.lanes)
		progress->cursors =
			memory_resize(progress->cursors, lanes, sizeof *progress->cursors);
	while (progress->totals.lanes < lanes)
		progress->cursors[progress->totals.lanes++] = (struct lane_cursor){0};
}

bool checkpoint_summary_has_weight(const struct checkpoint_summary *summary)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (summary->weights[type])
			return true;
	return false;
}

void checkpoint_fini(struct checkpoint *checkpoint)
{
	buffer_fini(&checkpoint->rings);
	*checkpoint = (struct checkpoint){0};
}

static void put_ring(struct buffer *out, const char *name, const struct ring_totals *totals,
		     const void *cursors)
{
	buffer_append(out, name, strlen(name) + 1);
	buffer_append(out, totals, TOTALS_HEAD_BYTES);
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (!profile_type_table[type].is_gauge)
			buffer_append(out, &totals->dropped[type], sizeof *totals->dropped);
	buffer_append(out, (const char *)totals + offsetof(struct ring_totals, unsampled_ns),
		      TOTALS_TAIL_BYTES);
	buffer_append(out, cursors, totals->lanes * sizeof(struct lane_cursor));
}

void checkpoint_add(struct checkpoint *checkpoint, const char *name,
		    const struct ring_progress *progress)
{
	put_ring(&checkpoint->rings, name, &progress->totals, progress->cursors);
	if (progress->advances.count)
		put_ring(&checkpoint->rings, ADVANCES_NAME,
			 &(struct ring_totals){.lanes = (uint32_t)progress->advances.count},
			 progress->advances.items);
}

static bool take(const struct buffer *in, size_t *offset, void *out, size_t size)
{
	if (*offset > in->size || size > in->size - *offset)
		return false;
	memcpy(out, in->bytes + *offset, size);
	*offset += size;
	return true;
}

static bool take_ring(const struct buffer *in, unsigned type_count, size_t *offset,
		      const char **name, struct ring_progress *progress)
{
	struct ring_totals *totals = &progress->totals;

	if (*offset >= in->size)
		return false;
	*progress = (struct ring_progress){0};
	*name = (const char *)in->bytes + *offset;
	*offset += strnlen(*name, in->size - *offset) + 1;

	bool is_whole = take(in, offset, totals, TOTALS_HEAD_BYTES);
	for (enum profile_type type = 0; type < type_count; type++)
		if (!profile_type_table[type].is_gauge)
			is_whole &=
				take(in, offset, &totals->dropped[type], sizeof *totals->dropped);
	is_whole &= take(in, offset, (char *)totals + offsetof(struct ring_totals, unsampled_ns),
			 TOTALS_TAIL_BYTES);

	size_t cursor_bytes = totals->lanes * sizeof *progress->cursors;
	if (!is_whole || cursor_bytes > in->size - *offset)
		return false;
	progress->cursors = memory_zeroed(1, cursor_bytes);
	return take(in, offset, progress->cursors, cursor_bytes);
}

bool checkpoint_next(const struct checkpoint *checkpoint, size_t *offset, const char **name,
		     struct ring_progress *progress)
{
	const struct buffer *in = &checkpoint->rings;
	struct ring_progress stored;

	if (!take_ring(in, PROFILE_TYPE_COUNT, offset, name, progress))
		return false;
	if (in->size - *offset > sizeof ADVANCES_NAME &&
	    memcmp(in->bytes + *offset, ADVANCES_NAME, sizeof ADVANCES_NAME) == 0 &&
	    take_ring(in, PROFILE_TYPE_COUNT, offset, &(const char *){NULL}, &stored)) {
		progress->advances.items = (void *)stored.cursors;
		progress->advances.count = progress->advances.capacity = stored.totals.lanes;
	}
	return true;
}

static uint64_t hash_of(const void *summary, size_t summary_bytes, const void *rings,
			size_t ring_bytes)
{
	return XXH3_64bits_withSeed(rings, ring_bytes, XXH3_64bits(summary, summary_bytes));
}

void checkpoint_encode(const struct checkpoint *checkpoint, struct buffer *out)
{
	buffer_append(out, &checkpoint->summary, sizeof checkpoint->summary);
	buffer_append(out, checkpoint->rings.bytes, checkpoint->rings.size);
}

int checkpoint_save(const struct checkpoint *checkpoint, int folder_fd)
{
	const struct buffer *rings = &checkpoint->rings;
	struct file_header header = {CHECKPOINT_MAGIC_INITIALIZER,
				     hash_of(&checkpoint->summary, sizeof checkpoint->summary,
					     rings->bytes, rings->size)};
	AUTO(buffer) bytes = {0};

	buffer_append(&bytes, &header, sizeof header);
	checkpoint_encode(checkpoint, &bytes);
	unlinkat(folder_fd, DRAFT_NAME, 0);
	int fd = openat(folder_fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : whole_append(fd, &bytes);
	file_close(&fd);
	result = file_commit_draft(folder_fd, DRAFT_NAME, CHECKPOINT_NAME, result);
	if (result < 0) /* an empty file needs no space */
		fd = openat(folder_fd, CHECKPOINT_NAME,
			    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
			    0600);
	file_close(&fd);
	return result;
}

static int parse(const struct buffer *file, struct checkpoint *checkpoint)
{
	static const char magic[] = CHECKPOINT_MAGIC_INITIALIZER;
	struct ring_progress progress;
	struct file_header header;
	const char *name;
	size_t offset = 0;

	if (!take(file, &offset, &header, sizeof header) ||
	    memcmp(header.magic, magic, sizeof magic - 1) != 0)
		return -EBADMSG;

	unsigned types_lacking =
		(unsigned)(magic[sizeof magic - 1] - header.magic[sizeof magic - 1]);
	size_t summary_bytes = sizeof checkpoint->summary - types_lacking * sizeof(uint64_t);
	if (types_lacking >= PROFILE_TYPE_COUNT ||
	    !take(file, &offset, &checkpoint->summary, summary_bytes) ||
	    header.hash != hash_of(&checkpoint->summary, summary_bytes, file->bytes + offset,
				   file->size - offset))
		return -EBADMSG;
	while (take_ring(file, PROFILE_TYPE_COUNT - types_lacking, &offset, &name, &progress)) {
		checkpoint_add(checkpoint, name, &progress);
		free(progress.cursors);
	}
	return 0;
}

int checkpoint_load(struct checkpoint *checkpoint, int folder_fd)
{
	AUTO(buffer) bytes = {0};
	int result = file_read(folder_fd, CHECKPOINT_NAME, O_NOFOLLOW, MAX_FILE_BYTES, &bytes);

	*checkpoint = (struct checkpoint){0};
	if (result == 0)
		result = parse(&bytes, checkpoint);
	if (result < 0)
		checkpoint_fini(checkpoint);
	return result;
}
