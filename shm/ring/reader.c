#include "shm/ring/reader.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES (UINT64_C(4) << 30)
#define COPY_BYTES (2 * RECORD_MAX_BYTES)
/* How often one drain starts again after a writer lapped it. The next drain counts the rest. */
#define MAX_RESTARTS 64

struct segment_reader {
	const uint8_t *base;
	struct segment_geometry geometry;
	struct segment_identity identity;
};

/* Set only around our own accesses to a mapping, never around a callback. */
static _Thread_local sigjmp_buf *volatile bus_error_exit;
static struct sigaction earlier_bus_action;

static void on_bus_error(int signal_number)
{
	if (bus_error_exit)
		siglongjmp(*bus_error_exit, 1);
	sigaction(signal_number, &earlier_bus_action, NULL);
	raise(signal_number);
}

static void install_bus_guard(void)
{
	struct sigaction action = {.sa_handler = on_bus_error, .sa_flags = SA_NODEFER};

	sigaction(SIGBUS, &action, &earlier_bus_action);
}

static int guarded(int (*access)(const struct segment_reader *reader, void *argument),
		   const struct segment_reader *reader, void *argument)
{
	sigjmp_buf exit_point;

	if (sigsetjmp(exit_point, 0)) {
		bus_error_exit = NULL;
		return -EIO;
	}
	bus_error_exit = &exit_point;
	atomic_signal_fence(memory_order_seq_cst);
	int result = access(reader, argument);
	atomic_signal_fence(memory_order_seq_cst);
	bus_error_exit = NULL;
	return result;
}

static bool section_fits(const struct segment_geometry *geometry, uint64_t offset, uint64_t size)
{
	return offset % 8 == 0 && offset >= sizeof(struct segment_header) &&
	       offset <= geometry->file_bytes && size <= geometry->file_bytes - offset;
}

static int check_header(const struct segment_header *header, size_t read_bytes, uint64_t file_bytes)
{
	const struct segment_geometry *geometry = &header->geometry;
	uint64_t lanes = geometry->lane_capacity;

	if (read_bytes < sizeof header->magic ||
	    memcmp(header->magic, SEGMENT_MAGIC, sizeof header->magic) != 0)
		return -EILSEQ;
	if (header->version > SEGMENT_VERSION ||
	    header->required_features & ~SEGMENT_KNOWN_FEATURES)
		return -EPROTONOSUPPORT;
	if (read_bytes < sizeof *header)
		return -ENODATA;
	if (header->version == 0 || header->header_bytes < sizeof *header ||
	    geometry->file_bytes > MAX_FILE_BYTES || lanes == 0 || lanes > SEGMENT_MAX_LANES ||
	    geometry->lane_bytes < 2 * RECORD_MAX_BYTES ||
	    (geometry->lane_bytes & (geometry->lane_bytes - 1)) ||
	    !section_fits(geometry, geometry->heads_off, lanes * sizeof(struct lane_head)) ||
	    !section_fits(geometry, geometry->directory_off, sizeof(struct module_directory)) ||
	    !section_fits(geometry, geometry->modules_off, geometry->modules_bytes) ||
	    !section_fits(geometry, geometry->lanes_off, lanes * geometry->lane_bytes) ||
	    !section_fits(geometry, geometry->tails_off, lanes * sizeof(struct lane_tail)) ||
	    header->identity.tag_bytes > SEGMENT_TAG_BYTES)
		return -EBADMSG;
	return file_bytes < geometry->file_bytes ? -ENODATA : 0;
}

int reader_open(int fd, struct segment_reader **out)
{
	static pthread_once_t guard_once = PTHREAD_ONCE_INIT;
	struct segment_header header = {0};
	struct stat file;

	if (fstat(fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode))
		return -EILSEQ;
	ssize_t read_bytes = pread(fd, &header, sizeof header, 0);
	if (read_bytes < 0)
		return -errno;
	int result = check_header(&header, (size_t)read_bytes, (uint64_t)file.st_size);
	if (result < 0)
		return result;

	struct segment_reader *reader = malloc(sizeof *reader);
	if (!reader)
		return -ENOMEM;
	reader->geometry = header.geometry;
	reader->identity = header.identity;
	reader->identity.app[SEGMENT_APP_BYTES - 1] = '\0';
	reader->base = mmap(NULL, header.geometry.file_bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (reader->base == MAP_FAILED) {
		result = -errno;
		free(reader);
		return result;
	}
	pthread_once(&guard_once, install_bus_guard);
	*out = reader;
	return 0;
}

void reader_close(struct segment_reader *reader)
{
	if (!reader)
		return;
	munmap((void *)reader->base, reader->geometry.file_bytes);
	free(reader);
}

const char *reader_error_text(int error)
{
	switch (error) {
	case -EILSEQ:
		return "it is not a ring";
	case -EPROTONOSUPPORT:
		return "it was written by a newer release of ringprof";
	case -ENODATA:
		return "it is cut short";
	case -EBADMSG:
		return "it is damaged";
	case -EIO:
		return "it shrank or became unreadable while it was being read";
	default:
		return strerror(-error);
	}
}

bool reader_host_alive(int fd)
{
	if (flock(fd, LOCK_SH | LOCK_NB) < 0)
		return true;
	flock(fd, LOCK_UN);
	return false;
}

const struct segment_identity *reader_identity(const struct segment_reader *reader)
{
	return &reader->identity;
}

const struct segment_geometry *reader_geometry(const struct segment_reader *reader)
{
	return &reader->geometry;
}

static struct module_directory *directory_of(const struct segment_reader *reader)
{
	return (struct module_directory *)(reader->base + reader->geometry.directory_off);
}

static int copy_status(const struct segment_reader *reader, void *argument)
{
	struct segment_status *shared = &((struct segment_header *)reader->base)->status;
	struct reader_status *status = argument;

	/* The state first: a final one is stored after the figures that it vouches for. */
	status->state = atomic_load(&shared->state);
	status->lanes = atomic_load(&shared->lanes_ready);
	status->modules = atomic_load(&directory_of(reader)->count);
	status->threads = atomic_load(&shared->threads);
	status->exit_status = atomic_load(&shared->exit_status);
	status->period_ns = atomic_load(&shared->period_ns);
	status->cpu_base_ns = atomic_load(&shared->cpu_base_ns);
	status->cpu_seen_ns = atomic_load(&shared->cpu_seen_ns);
	for (size_t i = 0; i < SEGMENT_COUNTER_SLOTS; i++)
		status->counters[i] = atomic_load(&shared->counters[i]);

	if (status->lanes > reader->geometry.lane_capacity ||
	    status->modules > SEGMENT_MAX_MODULES || status->state < SEGMENT_RUNNING ||
	    status->state > SEGMENT_EXITED || status->period_ns == 0 ||
	    status->period_ns > UINT32_MAX)
		return -EBADMSG;
	return 0;
}

int reader_status(struct segment_reader *reader, struct reader_status *status)
{
	return guarded(copy_status, reader, status);
}

struct module_copy {
	uint32_t number;
	struct reader_module *module;
};

static int copy_module(const struct segment_reader *reader, void *argument)
{
	const struct module_copy *copy = argument;
	struct module_entry *entry = &copy->module->entry;
	/* Acquire: partner of writer_publish_module(). */
	uint64_t offset = atomic_load_explicit(&directory_of(reader)->entries[copy->number],
					       memory_order_acquire);

	if (offset-- == 0)
		return -ENOENT;
	if (offset + sizeof *entry > reader->geometry.modules_bytes)
		return -EBADMSG;
	const uint8_t *shared = reader->base + reader->geometry.modules_off + offset;
	memcpy(entry, shared, sizeof *entry);
	atomic_signal_fence(memory_order_seq_cst); /* from here on, only the copy */
	if (entry->path_bytes > MODULE_PATH_BYTES ||
	    entry->build_id_bytes > MODULE_BUILD_ID_BYTES || entry->end < entry->start ||
	    offset + sizeof *entry + entry->path_bytes > reader->geometry.modules_bytes)
		return -EBADMSG;
	memcpy(copy->module->path, shared + sizeof *entry, entry->path_bytes);
	copy->module->path[entry->path_bytes] = '\0';
	return 0;
}

int reader_module(struct segment_reader *reader, uint32_t number, struct reader_module *module)
{
	if (number == 0 || number >= SEGMENT_MAX_MODULES)
		return -ENOENT;
	return guarded(copy_module, reader, &(struct module_copy){number, module});
}

static uint32_t type_of(const struct segment_reader *reader, uint32_t lane)
{
	const volatile struct lane_head *heads =
		(const struct lane_head *)(reader->base + reader->geometry.heads_off);
	uint32_t type = heads[lane].type;

	return type ? type : RECORD_CPU;
}

static int copy_lane_type(const struct segment_reader *reader, void *lane)
{
	uint32_t type = type_of(reader, *(uint32_t *)lane);

	return type > UINT8_MAX ? -EBADMSG : (int)type;
}

int reader_lane_type(struct segment_reader *reader, uint32_t lane)
{
	return lane < reader->geometry.lane_capacity ? guarded(copy_lane_type, reader, &lane)
						     : -EINVAL;
}

struct lane_copy {
	uint32_t lane;
	uint32_t type;
	uint64_t from;           /* where to copy from; never before the tail as last seen */
	size_t size;             /* how much was copied */
	struct lane_cursor head; /* read before the copy */
	uint64_t tail;           /* read after it: the copy is good from here on */
	uint64_t words[COPY_BYTES / 8];
};

static int lane_copy(const struct segment_reader *reader, void *argument)
{
	struct lane_copy *copy = argument;
	const struct segment_geometry *geometry = &reader->geometry;
	struct lane_head *head =
		(struct lane_head *)(reader->base + geometry->heads_off) + copy->lane;
	struct lane_tail *tail =
		(struct lane_tail *)(reader->base + geometry->tails_off) + copy->lane;
	const uint8_t *bytes =
		reader->base + geometry->lanes_off + (uint64_t)copy->lane * geometry->lane_bytes;

	copy->type = type_of(reader, copy->lane);
	copy->head.records = atomic_load_explicit(&head->records, memory_order_acquire);
	copy->head.weight = atomic_load_explicit(&head->weight, memory_order_acquire);
	/* Acquire: the records up to the head. Partner: writer_append(). */
	copy->head.position = atomic_load_explicit(&head->position, memory_order_acquire);

	uint64_t available =
		copy->head.position > copy->from ? copy->head.position - copy->from : 0;
	size_t offset = copy->from & (geometry->lane_bytes - 1);
	copy->size = available < COPY_BYTES ? available : COPY_BYTES;
	size_t first = geometry->lane_bytes - offset;
	if (first > copy->size)
		first = copy->size;
	memcpy(copy->words, bytes + offset, first);
	memcpy((uint8_t *)copy->words + first, bytes, copy->size - first);

	/* The copy before the tail. Partner: lane_make_room() in writer.c. */
	atomic_thread_fence(memory_order_acquire);
	copy->tail = atomic_load_explicit(&tail->position, memory_order_acquire);
	return (copy->head.position | copy->tail | copy->from) % 8 ? -EBADMSG : 0;
}

/* Moves the cursor over overwritten records, to a place whose running totals are known. */
static int skip_missed(uint32_t type, struct lane_cursor *cursor, const struct lane_cursor *to,
		       const struct reader_sink *sink)
{
	uint64_t records = to->records - cursor->records;
	uint64_t weight = to->weight - cursor->weight;
	uint64_t bytes = to->position - cursor->position;

	if (bytes == 0)
		return records || weight ? -EBADMSG : 0;
	/* A CPU record counts as one. */
	if (records == 0 || records > INT64_MAX || weight > INT64_MAX ||
	    (type == RECORD_CPU && records > bytes / sizeof(struct record_header)))
		return -EBADMSG;
	sink->missed(sink->context, records, weight);
	*cursor = *to;
	return 0;
}

/* Hands over the whole records in a good copy, and moves copy->from past them. */
static int deliver(struct lane_copy *copy, struct lane_cursor *cursor,
		   const struct reader_sink *sink)
{
	const uint64_t *words = copy->words;
	size_t left = copy->size;
	struct reader_record record;
	const struct record_header *header = &record.header;

	while (left >= sizeof *header) {
		memcpy(&record.header, words, sizeof *header);
		if (header->size_bytes % 8 || header->size_bytes > RECORD_MAX_BYTES ||
		    header->size_bytes <
			    sizeof *header + header->frame_count * 8UL + header->tag_bytes ||
		    header->frame_count > SEGMENT_MAX_DEPTH || header->weight > INT64_MAX)
			return -EBADMSG;
		if (header->size_bytes > left)
			break;

		struct lane_cursor here = {copy->from, header->records_before,
					   header->weight_before};
		int result = skip_missed(copy->type, cursor, &here, sink);
		record.frames = words + sizeof *header / 8;
		record.tags = (const uint8_t *)(record.frames + header->frame_count);
		if (result == 0)
			result = sink->record(sink->context, &record);
		if (result < 0)
			return result;

		copy->from += header->size_bytes;
		*cursor = (struct lane_cursor){copy->from, here.records + 1 + header->extra_count,
					       here.weight + header->weight};
		words += header->size_bytes / 8;
		left -= header->size_bytes;
	}
	/* Only a full copy may end inside a record. */
	return left && copy->size < COPY_BYTES ? -EBADMSG : 0;
}

int reader_drain(struct segment_reader *reader, uint32_t lane, struct lane_cursor *cursor,
		 const struct reader_sink *sink)
{
	struct lane_copy copy;
	uint64_t goal = 0;
	unsigned restarts = 0;

	if (lane >= reader->geometry.lane_capacity)
		return -EINVAL;
	copy.lane = lane;
	copy.from = cursor->position;
	do {
		int result = guarded(lane_copy, reader, &copy);
		if (result < 0)
			return result;
		if (goal == 0)
			goal = copy.head.position;

		if (copy.tail > copy.from) {
			if (++restarts > MAX_RESTARTS)
				return 0;
			copy.from = copy.tail;
			continue;
		}
		/* A live lane always holds its newest record. A copy of a live ring may not: there
		 * the writer lapped the copier, and only the head's totals tell how much is gone.
		 */
		if (copy.size == 0 && copy.head.position > cursor->position)
			return skip_missed(copy.type, cursor, &copy.head, sink);
		if (copy.head.position < cursor->position ||
		    (copy.size && copy.head.position - copy.from > reader->geometry.lane_bytes))
			return -EBADMSG;
		result = deliver(&copy, cursor, sink);
		if (result < 0 || copy.size == 0)
			return result;
	} while (cursor->position < goal);
	return 0;
}

struct word_copy {
	uint64_t offset;
	uint8_t *out;
	size_t size;
};

static int copy_words(const struct segment_reader *reader, void *argument)
{
	const struct word_copy *copy = argument;
	_Atomic uint64_t *shared = (_Atomic uint64_t *)(reader->base + copy->offset);

	for (size_t i = 0; i < copy->size / 8; i++) {
		/* Acquire: each word before the next. */
		uint64_t word = atomic_load_explicit(&shared[i], memory_order_acquire);

		memcpy(copy->out + 8 * i, &word, sizeof word);
	}
	return 0;
}

int reader_copy(struct segment_reader *reader, uint64_t offset, void *out, size_t size)
{
	uint64_t file_bytes = reader->geometry.file_bytes;

	if ((offset | size) % 8 || offset > file_bytes || size > file_bytes - offset)
		return -EBADMSG;
	return guarded(copy_words, reader, &(struct word_copy){offset, out, size});
}

void reader_release_pages(struct segment_reader *reader)
{
	const struct segment_geometry *geometry = &reader->geometry;

	madvise((void *)(reader->base + geometry->lanes_off),
		(size_t)geometry->lane_capacity * geometry->lane_bytes, MADV_DONTNEED);
}
