#include "exporter/ship/trace_journal.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/model/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <xxhash.h>

#define NAME "trace.journal"
#define DRAFT_NAME NAME ".new"
#define OPEN_FLAGS (O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
/* Seeds a record's hash. Entries and threads are stored as raw structs, so changing one of those
 * needs a new version. */
#define VERSION 1

/* Followed by a whole trace: its threads and then its labels, each after its uint32_t size, and
 * then its entries. */
struct record {
	uint64_t hash; /* of the rest */
	uint64_t bytes;
	uint64_t window_end_ns;
	uint64_t cut_ns;
	uint64_t sample_count; /* that the run must have for the entries to make sense */
	uint32_t thread_count;
	uint32_t label_count;
};

struct trace_journal {
	int folder_fd;
	int fd;
	const struct profile *run;
	uint64_t bytes;
	uint64_t max_bytes;
	bool must_compact;
	bool failing;
};

static uint64_t hash_of(const uint8_t *record, size_t size)
{
	return XXH64(record + sizeof(uint64_t), size - sizeof(uint64_t), VERSION);
}

static void encode_keys(const struct interner *keys, struct buffer *out)
{
	for (uint32_t id = 0; id < keys->count; id++) {
		size_t size;
		const void *key = interner_key(keys, id, &size);

		buffer_append(out, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
		buffer_append(out, key, size);
	}
}

static uint64_t count_needed_samples(const struct trace *trace)
{
	uint64_t count = 0;

	for (size_t i = 0; i < trace->entries.count; i++)
		if (trace_entry_has_sample(&trace->entries.items[i]))
			count = MAX(count, (uint64_t)trace->entries.items[i].subject + 1);
	return count;
}

static void encode(const struct trace *trace, uint64_t window_end_ns, struct buffer *out)
{
	struct record record = {
		.window_end_ns = window_end_ns,
		.cut_ns = trace->cut_ns,
		.sample_count = count_needed_samples(trace),
		.thread_count = trace->threads.keys.count,
		.label_count = trace->labels.count,
	};

	out->size = 0;
	buffer_extend(out, sizeof record);
	encode_keys(&trace->threads.keys, out);
	encode_keys(&trace->labels, out);
	buffer_append(out, trace->entries.items, trace->entries.count * sizeof(struct trace_entry));
	record.bytes = out->size;
	memcpy(out->bytes, &record, sizeof record);
	record.hash = hash_of(out->bytes, out->size);
	memcpy(out->bytes, &record, sizeof record);
}

static const uint8_t *decode_keys(const uint8_t *at, uint32_t count, struct interner *keys)
{
	for (uint32_t size; count > 0; count--, at += sizeof size + size) {
		memcpy(&size, at, sizeof size);
		interner_add(keys, at + sizeof size, size);
	}
	return at;
}

/* The record has passed its checksum, and nobody else can write to its folder. */
static void apply(struct trace *trace, const struct record *record, const uint8_t *bytes)
{
	struct trace *stored = trace_new();
	const uint8_t *at = bytes + sizeof *record;

	stored->cut_ns = record->cut_ns;
	at = decode_keys(at, record->thread_count, &stored->threads.keys);
	at = decode_keys(at, record->label_count, &stored->labels);
	for (; at < bytes + record->bytes; at += sizeof(struct trace_entry))
		memcpy(array_append(&stored->entries), at, sizeof(struct trace_entry));
	trace_merge(trace, stored, 0, (struct trace_changes){0});
	trace_free(stored);
}

/* Returns the end of the last window that it restored, or 0. */
static uint64_t restore(struct trace_journal *journal, uint64_t committed_ns)
{
	uint64_t file_bytes = (uint64_t)lseek(journal->fd, 0, SEEK_END);
	uint64_t reached_ns = 0;
	struct record record;

	while (whole_read(journal->fd, &record, sizeof record, journal->bytes) == 0 &&
	       record.bytes >= sizeof record && record.bytes <= file_bytes - journal->bytes &&
	       record.window_end_ns <= committed_ns &&
	       record.sample_count <= journal->run->samples.count) {
		AUTO_FREE uint8_t *bytes = memory_zeroed(1, record.bytes);

		if (whole_read(journal->fd, bytes, record.bytes, journal->bytes) < 0 ||
		    hash_of(bytes, record.bytes) != record.hash)
			break;
		apply(journal->run->trace, &record, bytes);
		reached_ns = record.window_end_ns;
		journal->bytes += record.bytes;
	}
	return reached_ns;
}

static void note_result(struct trace_journal *journal, int result)
{
	if (result < 0 && !journal->failing)
		log_message(
			log_level_for_ring_folder(result),
			"can't keep a copy of the trace beside the rings: %s. If the exporter is "
			"killed, the trace will lack the time from now on",
			strerror(-result));
	journal->must_compact = journal->failing = result < 0;
	if (result == 0)
		journal->run->trace->journaled = journal->run->trace->entries.count;
}

struct trace_journal *trace_journal_open(int folder_fd, uint64_t max_bytes, struct profile *run,
					 uint64_t committed_ns)
{
	struct trace_journal *journal =
		MEMORY_NEW(trace_journal, folder_fd, openat(folder_fd, NAME, OPEN_FLAGS, 0600), run,
			   .max_bytes = max_bytes);

	if (journal->fd < 0) {
		note_result(journal, -errno);
		return journal;
	}
	fchmod(journal->fd, 0600); /* whatever the umask */
	if (restore(journal, committed_ns) < committed_ns)
		log_message(LOG_WARNING, "the trace will have a gap: the last exporter left no "
					 "whole copy of its part");
	note_result(journal, ftruncate(journal->fd, (off_t)journal->bytes) < 0 ? -errno : 0);
	return journal;
}

void trace_journal_close(struct trace_journal *journal)
{
	if (journal)
		file_close(&journal->fd);
	free(journal);
}

void trace_journal_remove(int folder_fd)
{
	unlinkat(folder_fd, NAME, 0);
	unlinkat(folder_fd, DRAFT_NAME, 0);
}

/* For trace_free(). */
static struct trace *copy_from(const struct trace *trace, size_t first)
{
	struct trace *copy = trace_new();

	trace_merge(copy, trace, first, (struct trace_changes){0});
	return copy;
}

/* Even a window without entries gets a record, which tells the next exporter that none is missing.
 */
void trace_journal_append(struct trace_journal *journal, uint64_t window_end_ns)
{
	AUTO(buffer) record = {0};

	if (journal->must_compact)
		return;

	struct trace *added = copy_from(journal->run->trace, journal->run->trace->journaled);
	encode(added, window_end_ns, &record);
	trace_free(added);
	journal->must_compact = journal->bytes + record.size > journal->max_bytes;
	if (journal->must_compact)
		return;
	note_result(journal, whole_write(journal->fd, record.bytes, record.size, journal->bytes));
	journal->bytes += record.size;
}

static int replace_file(struct trace_journal *journal, const struct buffer *record)
{
	int result = file_replace_open(journal->folder_fd, DRAFT_NAME, NAME, record, &journal->fd);

	if (result < 0)
		return result;
	journal->bytes = record->size;
	return 0;
}

void trace_journal_compact(struct trace_journal *journal, uint64_t window_end_ns)
{
	AUTO(buffer) record = {0};
	struct stat file;

	if (!journal->must_compact && fstat(journal->fd, &file) == 0 && file.st_nlink > 0)
		return;

	/* A quarter stays free for the next windows. */
	struct trace *latest = copy_from(journal->run->trace, 0);
	for (encode(latest, window_end_ns, &record);
	     record.size > journal->max_bytes / 4 * 3 && latest->entries.count;
	     encode(latest, window_end_ns, &record))
		trace_forget_earliest(latest);
	trace_free(latest);
	note_result(journal, replace_file(journal, &record));
}
