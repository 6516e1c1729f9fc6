#include "exporter/ship/run_journal.h"
#include "exporter/base/buffer.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/whole_io.h"
#include "exporter/model/timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define NAME "run.journal"
#define DRAFT_NAME NAME ".new"
#define OPEN_FLAGS (O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define MIN_COMPACTED_BYTES (64 << 10)

enum table {
	STRINGS,
	MAPPINGS,
	FUNCTIONS,
	LOCATIONS,
	STACKS,
	LABEL_SETS,
	SAMPLES,
	THREADS,
	CELLS,
	TABLES,
};

/* Where one table lies. Only SAMPLES and CELLS have values. */
struct table_view {
	struct interner *keys;
	struct profile_values **values;
	size_t *values_capacity;
};

/* Followed by each table's new keys, each after its uint32_t size, and then by struct change. */
struct record {
	uint64_t hash; /* of the rest. Its seed is the release, since keys are raw structs. */
	uint64_t bytes;
	struct checkpoint_summary summary;
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t period;
	uint64_t heap_interval_bytes;
	uint64_t types;
	uint64_t bucket_ns; /* 0 without a timeline. A change starts the cells over. */
	uint64_t first_bucket_ns;
	uint64_t last_bucket_ns;
	uint64_t new_keys[TABLES];
};

struct change {
	uint32_t table;
	uint32_t id;
	struct profile_values values;
};

/* How much of the profile the file holds. All zeros is nothing. */
struct written {
	uint32_t keys[TABLES];
	struct profile_values *values[TABLES];
	uint64_t bucket_ns;
};

struct run_journal {
	int folder_fd;
	int fd;
	struct profile *run;
	struct timeline unwanted; /* stands in when the run has no timeline */
	struct written written;
	uint64_t bytes;
	uint64_t compacted_bytes;
	uint64_t max_bytes;
	bool full; /* for good */
	bool must_compact;
	bool failing;
};

static struct timeline *timeline_of(struct run_journal *journal)
{
	return journal->run->timeline ? journal->run->timeline : &journal->unwanted;
}

static struct table_view view_of(struct run_journal *journal, enum table table)
{
	struct profile *run = journal->run;
	struct timeline *timeline = timeline_of(journal);
	const struct table_view views[TABLES] = {
		[STRINGS] = {.keys = &run->strings},
		[MAPPINGS] = {.keys = &run->mappings},
		[FUNCTIONS] = {.keys = &run->functions},
		[LOCATIONS] = {.keys = &run->locations},
		[STACKS] = {.keys = &run->stacks},
		[LABEL_SETS] = {.keys = &run->label_sets},
		[SAMPLES] = {&run->samples, &run->values, &run->values_capacity},
		[THREADS] = {.keys = &timeline->threads},
		[CELLS] = {&timeline->cells, &timeline->values, &timeline->values_capacity},
	};

	return views[table];
}

static uint64_t hash_of(const uint8_t *record, size_t size)
{
	return XXH64(record + sizeof(uint64_t), size - sizeof(uint64_t),
		     XXH64(RINGPROF_VERSION, sizeof RINGPROF_VERSION, 0));
}

static void note_written(struct run_journal *journal)
{
	struct written *written = &journal->written;

	written->bucket_ns = timeline_of(journal)->bucket_ns;
	for (enum table table = 0; table < TABLES; table++) {
		struct table_view view = view_of(journal, table);
		size_t count = written->keys[table] = view.keys->count;

		if (!view.values || count == 0)
			continue;
		written->values[table] =
			memory_resize(written->values[table], count, sizeof **view.values);
		memcpy(written->values[table], *view.values, count * sizeof **view.values);
	}
}

static void encode_keys(const struct interner *keys, uint32_t first, struct buffer *out)
{
	for (uint32_t id = first; id < keys->count; id++) {
		size_t size;
		const void *key = interner_key(keys, id, &size);

		buffer_append(out, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
		buffer_append(out, key, size);
	}
}

static void encode_changes(struct table_view view, enum table table, const struct written *since,
			   struct buffer *out)
{
	for (uint32_t id = 0; view.values && id < view.keys->count; id++) {
		struct change change = {table, id, (*view.values)[id]};

		if (id >= since->keys[table] ||
		    since->values[table][id].count != change.values.count ||
		    since->values[table][id].weight != change.values.weight)
			buffer_append(out, &change, sizeof change);
	}
}

static void encode(struct run_journal *journal, struct written since,
		   const struct checkpoint_summary *summary, struct buffer *out)
{
	const struct timeline *timeline = timeline_of(journal);
	struct record record = {
		.summary = *summary,
		.start_ns = journal->run->start_ns,
		.duration_ns = journal->run->duration_ns,
		.period = journal->run->period,
		.heap_interval_bytes = journal->run->heap_interval_bytes,
		.types = journal->run->types,
		.bucket_ns = timeline->bucket_ns,
		.first_bucket_ns = timeline->first_ns,
		.last_bucket_ns = timeline->last_ns,
	};

	if (since.bucket_ns != timeline->bucket_ns)
		since.keys[CELLS] = 0;
	buffer_extend(out, sizeof record);
	for (enum table table = 0; table < TABLES; table++) {
		const struct interner *keys = view_of(journal, table).keys;

		record.new_keys[table] = keys->count - since.keys[table];
		encode_keys(keys, since.keys[table], out);
	}
	for (enum table table = 0; table < TABLES; table++)
		encode_changes(view_of(journal, table), table, &since, out);
	record.bytes = out->size;
	memcpy(out->bytes, &record, sizeof record);
	record.hash = hash_of(out->bytes, out->size);
	memcpy(out->bytes, &record, sizeof record);
}

/* The record has passed its checksum, and nobody else can write to its folder. */
static void apply(struct run_journal *journal, const struct record *record)
{
	struct profile *run = journal->run;
	struct timeline *timeline = timeline_of(journal);
	const uint8_t *at = (const uint8_t *)(record + 1);
	const uint8_t *end = (const uint8_t *)record + record->bytes;
	struct change change;
	uint32_t size;

	if (record->bucket_ns) {
		if (record->bucket_ns != timeline->bucket_ns)
			interner_fini(&timeline->cells);
		timeline->bucket_ns = record->bucket_ns;
		timeline->first_ns = record->first_bucket_ns;
		timeline->last_ns = record->last_bucket_ns;
	}
	for (enum table table = 0; table < TABLES; table++) {
		struct table_view view = view_of(journal, table);

		for (uint64_t i = 0; i < record->new_keys[table]; i++) {
			memcpy(&size, at, sizeof size);
			interner_add(view.keys, at + sizeof size, size);
			at += sizeof size + size;
		}
		if (view.values)
			*view.values =
				memory_reserve(*view.values, view.values_capacity,
					       (size_t)view.keys->count + 1, sizeof **view.values);
	}
	for (; at < end; at += sizeof change) {
		memcpy(&change, at, sizeof change);
		(change.table == CELLS ? timeline->values : run->values)[change.id] = change.values;
	}
	run->start_ns = record->start_ns;
	run->duration_ns = record->duration_ns;
	run->period = record->period;
	run->heap_interval_bytes = record->heap_interval_bytes;
	run->types = (unsigned)record->types;
}

static bool is_within(const struct checkpoint_summary *summary,
		      const struct checkpoint_summary *committed)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (summary->weights[type] > committed->weights[type])
			return false;
	return summary->window_end_ns <= committed->window_end_ns;
}

/* Returns how far the records reach. */
static struct checkpoint_summary replay(struct run_journal *journal,
					const struct checkpoint_summary *committed)
{
	uint64_t file_bytes = (uint64_t)lseek(journal->fd, 0, SEEK_END);
	struct checkpoint_summary reached = {0};
	struct record header;
	bool intact = true;

	while (intact && whole_read(journal->fd, &header, sizeof header, journal->bytes) == 0 &&
	       header.bytes >= sizeof header && header.bytes <= file_bytes - journal->bytes &&
	       is_within(&header.summary, committed)) {
		struct record *record = memory_zeroed(1, header.bytes);

		intact = whole_read(journal->fd, record, header.bytes, journal->bytes) == 0 &&
			 hash_of((const uint8_t *)record, header.bytes) == header.hash;
		if (intact) {
			apply(journal, record);
			reached = header.summary;
			journal->bytes += header.bytes;
		}
		free(record);
	}
	return reached;
}

static void warn(struct run_journal *journal, int error)
{
	if (!journal->failing)
		log_message(log_level_for_ring_folder(error),
			    "can't keep a copy of the run beside the rings: %s. If the exporter is "
			    "killed, files will show the time from now on as [lost]",
			    error == -EFBIG ? "it has reached its bound" : strerror(-error));
	journal->failing = true;
}

struct run_journal *run_journal_open(int folder_fd, uint64_t max_bytes, struct profile *run,
				     const struct checkpoint_summary *committed,
				     struct checkpoint_summary *restored)
{
	struct run_journal *journal = memory_zeroed(1, sizeof *journal);

	*journal = (struct run_journal){.folder_fd = folder_fd, .run = run, .max_bytes = max_bytes};
	*restored = (struct checkpoint_summary){0};
	journal->fd = openat(folder_fd, NAME, OPEN_FLAGS, 0600);
	if (journal->fd >= 0) {
		fchmod(journal->fd, 0600); /* whatever the umask */
		if (checkpoint_summary_has_weight(committed))
			*restored = replay(journal, committed);
	}
	if (journal->fd < 0 || ftruncate(journal->fd, (off_t)journal->bytes) < 0) {
		warn(journal, -errno);
		journal->full = true;
	}
	if (journal->bytes)
		note_written(journal);
	return journal;
}

void run_journal_close(struct run_journal *journal)
{
	if (!journal)
		return;
	if (journal->fd >= 0)
		close(journal->fd);
	for (enum table table = 0; table < TABLES; table++)
		free(journal->written.values[table]);
	interner_fini(&journal->unwanted.threads);
	interner_fini(&journal->unwanted.cells);
	free(journal->unwanted.values);
	free(journal);
}

void run_journal_remove(int folder_fd)
{
	unlinkat(folder_fd, NAME, 0);
	unlinkat(folder_fd, DRAFT_NAME, 0);
}

void run_journal_append(struct run_journal *journal, const struct checkpoint_summary *summary)
{
	struct buffer record = {0};

	if (journal->full)
		return;
	encode(journal, journal->written, summary, &record);
	journal->must_compact = journal->bytes + record.size > journal->max_bytes;
	if (journal->must_compact) {
		buffer_fini(&record);
		return;
	}

	int result = whole_write(journal->fd, record.bytes, record.size, journal->bytes);
	if (result == 0) {
		journal->bytes += record.size;
		journal->failing = false;
		note_written(journal);
	} else {
		warn(journal, result);
		journal->full = ftruncate(journal->fd, (off_t)journal->bytes) < 0;
	}
	buffer_fini(&record);
}

static int replace_file(struct run_journal *journal, const struct buffer *record)
{
	int fd = openat(journal->folder_fd, DRAFT_NAME, OPEN_FLAGS | O_TRUNC, 0600);

	if (fd < 0)
		return -errno;
	fchmod(fd, 0600);

	int result = whole_write(fd, record->bytes, record->size, 0);
	if (result == 0 && renameat(journal->folder_fd, DRAFT_NAME, journal->folder_fd, NAME) < 0)
		result = -errno;
	if (result < 0) {
		close(fd);
		unlinkat(journal->folder_fd, DRAFT_NAME, 0);
		return result;
	}
	close(journal->fd);
	journal->fd = fd;
	journal->bytes = record->size;
	note_written(journal);
	return 0;
}

void run_journal_note_removal(struct run_journal *journal)
{
	journal->must_compact = true;
}

void run_journal_compact(struct run_journal *journal, const struct checkpoint_summary *summary)
{
	bool is_long = journal->bytes >= 2 * journal->compacted_bytes + MIN_COMPACTED_BYTES;
	struct buffer record = {0};

	if (journal->full || !(journal->must_compact || is_long))
		return;
	encode(journal, (struct written){0}, summary, &record);
	journal->full = record.size > journal->max_bytes;

	int result = journal->full ? -EFBIG : replace_file(journal, &record);
	if (result < 0 && (journal->full || journal->must_compact))
		warn(journal, result);
	journal->must_compact = false;
	journal->compacted_bytes = journal->bytes;
	buffer_fini(&record);
}
