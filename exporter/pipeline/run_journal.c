#include "exporter/pipeline/run_journal.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/whole_io.h"
#include "exporter/encode/buffer.h"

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
#define TABLES 7

static const size_t table_offsets[TABLES] = {
	offsetof(struct profile, strings),   offsetof(struct profile, mappings),
	offsetof(struct profile, functions), offsetof(struct profile, locations),
	offsetof(struct profile, stacks),    offsetof(struct profile, label_sets),
	offsetof(struct profile, samples),
};

/* Followed by each table's new keys, each after its uint32_t size, and then by struct change. */
struct record {
	uint64_t hash; /* of the rest. Its seed is the release, since keys are raw structs. */
	uint64_t bytes;
	struct checkpoint_summary summary;
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t period;
	uint64_t new_keys[TABLES];
};

struct change {
	uint64_t sample;
	struct profile_values values;
};

/* How much of the profile the file holds. All zeros is nothing. */
struct written {
	uint32_t keys[TABLES];
	struct profile_values *values;
	size_t value_count;
};

struct run_journal {
	int folder_fd;
	int fd;
	struct profile *run;
	struct written written;
	uint64_t bytes;
	uint64_t compacted_bytes;
	uint64_t max_bytes;
	bool full;
	bool failing;
};

static struct interner *table_of(struct profile *run, size_t table)
{
	return (struct interner *)((char *)run + table_offsets[table]);
}

static uint64_t hash_of(const uint8_t *record, size_t size)
{
	return XXH64(record + sizeof(uint64_t), size - sizeof(uint64_t),
		     XXH64(RINGPROF_VERSION, sizeof RINGPROF_VERSION, 0));
}

static void note_written(struct run_journal *journal)
{
	struct written *written = &journal->written;

	for (size_t table = 0; table < TABLES; table++)
		written->keys[table] = table_of(journal->run, table)->count;
	written->value_count = journal->run->samples.count;
	if (written->value_count == 0)
		return;
	written->values =
		memory_resize(written->values, written->value_count, sizeof *written->values);
	memcpy(written->values, journal->run->values,
	       written->value_count * sizeof *written->values);
}

static void encode(struct profile *run, const struct written *since,
		   const struct checkpoint_summary *summary, struct buffer *out)
{
	struct record record = {.summary = *summary,
				.start_ns = run->start_ns,
				.duration_ns = run->duration_ns,
				.period = run->period};

	buffer_extend(out, sizeof record);
	for (size_t table = 0; table < TABLES; table++) {
		const struct interner *keys = table_of(run, table);

		record.new_keys[table] = keys->count - since->keys[table];
		for (uint32_t id = since->keys[table]; id < keys->count; id++) {
			size_t size;
			const void *key = interner_key(keys, id, &size);

			buffer_append(out, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
			buffer_append(out, key, size);
		}
	}
	for (uint32_t id = 0; id < run->samples.count; id++)
		if (id >= since->value_count ||
		    memcmp(&since->values[id], &run->values[id], sizeof *run->values) != 0)
			buffer_append(out, &(struct change){id, run->values[id]},
				      sizeof(struct change));
	record.bytes = out->size;
	memcpy(out->bytes, &record, sizeof record);
	record.hash = hash_of(out->bytes, out->size);
	memcpy(out->bytes, &record, sizeof record);
}

/* The record has passed its checksum, and nobody else can write to its folder. */
static void apply(struct profile *run, const struct record *record)
{
	const uint8_t *at = (const uint8_t *)(record + 1);
	const uint8_t *end = (const uint8_t *)record + record->bytes;
	struct change change;
	uint32_t size;

	for (size_t table = 0; table < TABLES; table++) {
		for (uint64_t i = 0; i < record->new_keys[table]; i++) {
			memcpy(&size, at, sizeof size);
			interner_add(table_of(run, table), at + sizeof size, size);
			at += sizeof size + size;
		}
	}
	run->values = memory_reserve(run->values, &run->values_capacity,
				     (size_t)run->samples.count + 1, sizeof *run->values);
	for (; at < end; at += sizeof change) {
		memcpy(&change, at, sizeof change);
		run->values[change.sample] = change.values;
	}
	run->start_ns = record->start_ns;
	run->duration_ns = record->duration_ns;
	run->period = record->period;
}

/* Returns the CPU time that the records stand for. */
static uint64_t replay(struct run_journal *journal, const struct checkpoint_summary *committed)
{
	uint64_t file_bytes = (uint64_t)lseek(journal->fd, 0, SEEK_END);
	uint64_t weight = 0;
	struct record header;
	bool intact = true;

	while (intact && whole_read(journal->fd, &header, sizeof header, journal->bytes) == 0 &&
	       header.bytes >= sizeof header && header.bytes <= file_bytes - journal->bytes &&
	       header.summary.window_end_ns <= committed->window_end_ns &&
	       header.summary.weight <= committed->weight) {
		struct record *record = memory_zeroed(1, header.bytes);

		intact = whole_read(journal->fd, record, header.bytes, journal->bytes) == 0 &&
			 hash_of((const uint8_t *)record, header.bytes) == header.hash;
		if (intact) {
			apply(journal->run, record);
			weight = header.summary.weight;
			journal->bytes += header.bytes;
		}
		free(record);
	}
	return weight;
}

static void warn(struct run_journal *journal, const char *cause)
{
	if (!journal->failing)
		log_message(
			LOG_WARNING,
			"cannot keep a copy of the run beside the rings: %s. If the exporter is "
			"killed, files will show the time from now on as [lost]",
			cause);
	journal->failing = true;
}

struct run_journal *run_journal_open(int folder_fd, uint64_t max_bytes, struct profile *run,
				     const struct checkpoint_summary *committed,
				     uint64_t *missing_ns)
{
	struct run_journal *journal = memory_zeroed(1, sizeof *journal);

	*journal = (struct run_journal){.folder_fd = folder_fd, .run = run, .max_bytes = max_bytes};
	*missing_ns = committed->weight;
	journal->fd = openat(folder_fd, NAME, OPEN_FLAGS, 0600);
	if (journal->fd >= 0) {
		fchmod(journal->fd, 0600); /* whatever the umask */
		*missing_ns -= committed->weight ? replay(journal, committed) : 0;
	}
	if (journal->fd < 0 || ftruncate(journal->fd, (off_t)journal->bytes) < 0) {
		warn(journal, strerror(errno));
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
	free(journal->written.values);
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
	encode(journal->run, &journal->written, summary, &record);
	journal->full = journal->bytes + record.size > journal->max_bytes;

	int result = journal->full
			     ? -EFBIG
			     : whole_write(journal->fd, record.bytes, record.size, journal->bytes);
	if (result == 0) {
		journal->bytes += record.size;
		journal->failing = false;
		note_written(journal);
	} else {
		warn(journal, journal->full ? "it has reached its bound" : strerror(-result));
		journal->full |= ftruncate(journal->fd, (off_t)journal->bytes) < 0;
	}
	buffer_fini(&record);
}

void run_journal_compact(struct run_journal *journal, const struct checkpoint_summary *summary)
{
	struct buffer record = {0};

	if (journal->full || journal->failing ||
	    journal->bytes < 2 * journal->compacted_bytes + MIN_COMPACTED_BYTES)
		return;

	int fd = openat(journal->folder_fd, DRAFT_NAME, OPEN_FLAGS | O_TRUNC, 0600);
	if (fd < 0)
		return;
	fchmod(fd, 0600);
	encode(journal->run, &(struct written){0}, summary, &record);
	if (whole_write(fd, record.bytes, record.size, 0) == 0 &&
	    renameat(journal->folder_fd, DRAFT_NAME, journal->folder_fd, NAME) == 0) {
		close(journal->fd);
		journal->fd = fd;
		journal->bytes = record.size;
		note_written(journal);
	} else {
		close(fd);
		unlinkat(journal->folder_fd, DRAFT_NAME, 0);
	}
	journal->compacted_bytes = journal->bytes;
	buffer_fini(&record);
}
