#include "exporter/ship/run_journal.h"
#include "exporter/base/buffer.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/model/timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define NAME "run.journal"
#define DRAFT_NAME NAME ".new"
#define OPEN_FLAGS (O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define MIN_COMPACTED_BYTES (64 << 10)

/* These seed a record's hash, and so tell its version. Keys are stored as raw structs, so changing
 * one of those needs a new version. */
#define VERSION_1 "0.1.0"
#define VERSION_2 "run journal 2"

#define EARLY_TYPES 4 /* that version 1 has weights for */
#define MAX_TYPES 30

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
	LIVE_HEAP,
	TABLES,
};

/* Where one table lies. Only SAMPLES, CELLS and LIVE_HEAP have values. */
struct table_view {
	struct interner *keys;
	struct profile_values **values;
	size_t *values_capacity;
};

/* Followed by each table's new keys, each after its uint32_t size, and then by struct change. */
struct record {
	uint64_t hash; /* of the rest */
	uint64_t bytes;
	uint64_t window_end_ns;
	uint64_t early_weights[EARLY_TYPES];
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t period;
	uint64_t heap_interval_bytes;
	uint64_t types;
	uint64_t bucket_ns; /* 0 without a timeline. A change starts the cells over. */
	uint64_t first_bucket_ns;
	uint64_t last_bucket_ns;
	uint64_t new_keys[TABLES]; /* in version 1, the header ends before that of LIVE_HEAP */
	uint64_t later_weights[MAX_TYPES - EARLY_TYPES];
	struct cpu_split cpu_split; /* zeros from a release that had weights for 32 types here */
};

/* Version 1 kept the live heap among the samples, under this key. */
struct sample_key_1 {
	struct profile_sample_key sample;
	uint32_t is_inherited : 1;
	uint32_t has_stopped : 1;
	uint32_t lineage : 30;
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
	struct live_heap *heap;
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
	struct heap_sums *heap = &journal->heap->sums;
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
		[LIVE_HEAP] = {&heap->keys, &heap->items, &heap->capacity},
	};

	return views[table];
}

static uint64_t hash_of(const uint8_t *record, size_t size, const char *version)
{
	return XXH64(record + sizeof(uint64_t), size - sizeof(uint64_t),
		     XXH64(version, strlen(version) + 1, 0));
}

static uint64_t *weight_in(struct record *record, enum profile_type type)
{
	return type < EARLY_TYPES ? &record->early_weights[type]
				  : &record->later_weights[type - EARLY_TYPES];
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
		.window_end_ns = summary->window_end_ns,
		.start_ns = journal->run->start_ns,
		.duration_ns = journal->run->duration_ns,
		.period = journal->run->period,
		.heap_interval_bytes = journal->run->heap_interval_bytes,
		.types = journal->run->types,
		.cpu_split = journal->run->cpu_split,
		.bucket_ns = timeline->bucket_ns,
		.first_bucket_ns = timeline->first_ns,
		.last_bucket_ns = timeline->last_ns,
	};

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		*weight_in(&record, type) = summary->weights[type];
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
	record.hash = hash_of(out->bytes, out->size, VERSION_2);
	memcpy(out->bytes, &record, sizeof record);
}

/* The record has passed its checksum, and nobody else can write to its folder. */
static void apply(struct run_journal *journal, const struct record *record, const uint8_t *at,
		  const uint8_t *end)
{
	struct profile *run = journal->run;
	struct timeline *timeline = timeline_of(journal);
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
		(*view_of(journal, change.table).values)[change.id] = change.values;
	}
	run->start_ns = record->start_ns;
	run->duration_ns = record->duration_ns;
	run->period = record->period;
	run->heap_interval_bytes = record->heap_interval_bytes;
	run->types = (unsigned)record->types;
	run->cpu_split = record->cpu_split;
}

static bool is_within(const struct checkpoint_summary *summary,
		      const struct checkpoint_summary *committed)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (summary->weights[type] > committed->weights[type])
			return false;
	return summary->window_end_ns <= committed->window_end_ns;
}

/* Applies the records of one version, up to `committed`. Returns how far they reach. */
static struct checkpoint_summary replay(struct run_journal *journal,
					const struct checkpoint_summary *committed,
					const char *version, size_t header_bytes)
{
	uint64_t file_bytes = (uint64_t)lseek(journal->fd, 0, SEEK_END);
	struct checkpoint_summary reached = {0};
	struct record header = {0};
	bool intact = true;

	while (intact && whole_read(journal->fd, &header, header_bytes, journal->bytes) == 0 &&
	       header.bytes >= header_bytes && header.bytes <= file_bytes - journal->bytes) {
		struct checkpoint_summary summary = {.window_end_ns = header.window_end_ns};
		uint8_t *bytes = memory_zeroed(1, header.bytes);

		for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
			summary.weights[type] = *weight_in(&header, type);
		intact = is_within(&summary, committed) &&
			 whole_read(journal->fd, bytes, header.bytes, journal->bytes) == 0 &&
			 hash_of(bytes, header.bytes, version) == header.hash;
		if (intact) {
			apply(journal, &header, bytes + header_bytes, bytes + header.bytes);
			reached = summary;
			journal->bytes += header.bytes;
		}
		free(bytes);
	}
	return reached;
}

/* Adds the samples of version 1 again under today's keys. */
static void convert_samples(struct naming_target *run)
{
	struct profile *profile = run->profile;
	struct profile old = *profile;
	AUTO_FREE uint32_t *ids = memory_resize(NULL, old.samples.count, sizeof *ids);

	profile->samples = (struct interner){0};
	profile->values = NULL;
	profile->values_capacity = 0;
	for (uint32_t id = 0; id < old.samples.count; id++) {
		const struct sample_key_1 *key = interner_key(&old.samples, id, NULL);
		struct sample_key converted = {
			.stack = key->sample.stack,
			.label_set = key->sample.label_set,
			.holder_id = (uint32_t)key->lineage << 2,
			.type = key->sample.type,
			.holder = key->has_stopped ? HOLDER_STOPPED : HOLDER_ENDED,
			.is_inherited = key->is_inherited,
		};

		ids[id] = naming_target_add(run, converted, old.values[id]);
	}
	live_heap_end_window(&run->heap);
	if (old.timeline) {
		profile->timeline = timeline_new();
		timeline_merge(profile->timeline, old.timeline, ids);
	}
	timeline_free(old.timeline);
	interner_fini(&old.samples);
	free(old.values);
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

static int replace_file(struct run_journal *journal, const struct buffer *record)
{
	int result = file_replace_open(journal->folder_fd, DRAFT_NAME, NAME, record, &journal->fd);

	if (result < 0)
		return result;
	journal->bytes = record->size;
	note_written(journal);
	return 0;
}

/* Replaces the file with one record that holds the whole run. */
static int rewrite(struct run_journal *journal, const struct checkpoint_summary *summary)
{
	AUTO(buffer) record = {0};

	encode(journal, (struct written){0}, summary, &record);
	return record.size > journal->max_bytes ? -EFBIG : replace_file(journal, &record);
}

static int restore(struct run_journal *journal, struct naming_target *run,
		   const struct checkpoint_summary *committed, struct checkpoint_summary *restored)
{
	if (checkpoint_summary_has_weight(committed))
		*restored = replay(journal, committed, VERSION_2, sizeof(struct record));
	if (checkpoint_summary_has_weight(committed) && !journal->bytes) {
		*restored = replay(journal, committed, VERSION_1,
				   offsetof(struct record, new_keys[LIVE_HEAP]));
		if (journal->bytes) {
			convert_samples(run);
			return rewrite(journal, restored);
		}
	}
	if (journal->bytes)
		note_written(journal);
	return ftruncate(journal->fd, (off_t)journal->bytes) < 0 ? -errno : 0;
}

struct run_journal *run_journal_open(int folder_fd, uint64_t max_bytes, struct naming_target *run,
				     const struct checkpoint_summary *committed,
				     struct checkpoint_summary *restored)
{
	struct run_journal *journal =
		MEMORY_NEW(run_journal, .folder_fd = folder_fd, .run = run->profile,
			   .heap = &run->heap, .max_bytes = max_bytes);

	*restored = (struct checkpoint_summary){0};
	journal->fd = openat(folder_fd, NAME, OPEN_FLAGS, 0600);

	int result = journal->fd < 0 ? -errno : restore(journal, run, committed, restored);
	if (journal->fd >= 0)
		fchmod(journal->fd, 0600); /* whatever the umask */
	if (result < 0) {
		warn(journal, result);
		journal->full = true;
	}
	return journal;
}

void run_journal_close(struct run_journal *journal)
{
	if (!journal)
		return;
	file_close(&journal->fd);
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
	AUTO(buffer) record = {0};

	if (journal->full)
		return;
	encode(journal, journal->written, summary, &record);
	journal->must_compact = journal->bytes + record.size > journal->max_bytes;
	if (journal->must_compact)
		return;

	int result = whole_write(journal->fd, record.bytes, record.size, journal->bytes);
	if (result == 0) {
		journal->bytes += record.size;
		journal->failing = false;
		note_written(journal);
	} else {
		warn(journal, result);
		journal->full = ftruncate(journal->fd, (off_t)journal->bytes) < 0;
	}
}

void run_journal_note_removal(struct run_journal *journal)
{
	journal->must_compact = true;
}

void run_journal_compact(struct run_journal *journal, const struct checkpoint_summary *summary)
{
	bool is_long = journal->bytes >= 2 * journal->compacted_bytes + MIN_COMPACTED_BYTES;

	if (journal->full || !(journal->must_compact || is_long))
		return;

	int result = rewrite(journal, summary);
	journal->full = result == -EFBIG;
	if (result < 0 && (journal->full || journal->must_compact))
		warn(journal, result);
	journal->must_compact = false;
	journal->compacted_bytes = journal->bytes;
}
