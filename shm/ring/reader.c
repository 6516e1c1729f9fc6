#include "shm/ring/reader_mapping.h"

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

int reader_guarded(int (*access)(const struct segment_reader *reader, void *argument),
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
	/* Read the request before the state, which serving it changes. */
	union ring_request_word asked = {.word = atomic_load(&shared->request)};
	bool is_served = asked.word == atomic_load(&shared->served_request);

	status->waiting_request = is_served ? (struct ring_request){0} : asked.request;
	/* Read the state first: the host stores a final state after the final figures. */
	status->state = atomic_load(&shared->state);
	status->lanes = atomic_load(&shared->lanes_ready);
	status->modules = atomic_load(&directory_of(reader)->count);
	status->threads = atomic_load(&shared->threads);
	status->exit_status = atomic_load(&shared->exit_status);
	status->notices = atomic_load(&shared->notices);
	status->period_ns = atomic_load(&shared->period_ns);
	status->cpu_base_ns = atomic_load(&shared->cpu_base_ns);
	status->cpu_seen_ns = atomic_load(&shared->cpu_seen_ns);
	status->waits_confirmed_ns = atomic_load(&shared->waits_confirmed_ns);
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
	return reader_guarded(copy_status, reader, status);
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
	return reader_guarded(copy_module, reader, &(struct module_copy){number, module});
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
	return reader_guarded(copy_words, reader, &(struct word_copy){offset, out, size});
}

void reader_release_pages(struct segment_reader *reader)
{
	const struct segment_geometry *geometry = &reader->geometry;

	madvise((void *)(reader->base + geometry->lanes_off),
		(size_t)geometry->lane_capacity * geometry->lane_bytes, MADV_DONTNEED);
}
