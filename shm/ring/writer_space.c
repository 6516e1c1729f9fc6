/* Creates the writer's file, and reserves each part before it is touched. Touching a page that a
 * full tmpfs can't supply would kill the host with SIGBUS. */
#include "shm/base/folder_group.h"
#include "shm/base/raw_syscall.h"
#include "shm/base/rounding.h"
#include "shm/ring/live_layout.h"
#include "shm/ring/memory_layout.h"
#include "shm/ring/names_layout.h"
#include "shm/ring/span_layout.h"
#include "shm/ring/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define SMALLEST_PAGE_BYTES 4096U
#define LARGEST_PAGE_BYTES 65536U
#define MAX_SPARE_BYTES (UINT64_C(16) << 20)

static uint32_t first_lanes(const struct writer_config *config)
{
	return config->lanes *
	       (uint32_t)__builtin_popcount(profile_types_in_lanes(config->identity->profiles));
}

static uint32_t span_lanes(const struct writer_config *config)
{
	return config->has_spans ? WRITER_SPAN_LANES : 0;
}

static uint64_t tails_end(const struct segment_geometry *plan)
{
	return plan->tails_off + plan->lane_capacity * sizeof(struct lane_tail);
}

/* Extras lie after the tails, and take no space until they are used. */
static uint64_t plan_extra(struct segment_geometry *plan, uint64_t size)
{
	uint64_t offset = round_up(plan->file_bytes, LARGEST_PAGE_BYTES);

	plan->file_bytes = offset + size;
	return offset;
}

static struct segment_geometry plan_geometry(const struct writer_config *config,
					     struct segment_extras *extras)
{
	struct segment_geometry plan = {
		.heads_off = round_up(sizeof(struct segment_header), sizeof(struct lane_head)),
		.modules_bytes = WRITER_MODULES_BYTES,
		.lane_bytes = config->lane_bytes,
		.lane_capacity = config->lane_capacity,
	};

	plan.directory_off = plan.heads_off + plan.lane_capacity * sizeof(struct lane_head);
	*extras = (struct segment_extras){.notices_off = plan.directory_off +
							 sizeof(struct module_directory)};
	plan.modules_off = extras->notices_off + NOTICE_SLOTS * sizeof(struct notice_slot);
	plan.lanes_off = round_up(plan.modules_off + plan.modules_bytes, LARGEST_PAGE_BYTES);
	plan.tails_off = plan.lanes_off + (uint64_t)plan.lane_capacity * plan.lane_bytes;
	plan.file_bytes = tails_end(&plan);
	extras->names_off = plan_extra(&plan, 2 * sizeof(struct name_table));
	if (config->has_spans)
		extras->spans_off = plan_extra(&plan, sizeof(struct span_table));
	if (config->live_bytes)
		extras->live_off = plan_extra(&plan, config->live_bytes);
	extras->memory_off = plan_extra(
		&plan, MEMORY_SECTION_BYTES + (config->has_dumps ? 2 * DUMP_SLOT_BYTES : 0));
	return plan;
}

/* Has the kernel write to each page: where a store of ours would get SIGBUS, it reports EFAULT. */
static int touch_pages(uint8_t *start, size_t size)
{
	for (uintptr_t at = (uintptr_t)start; at < (uintptr_t)start + size;
	     at = round_up(at + 1, SMALLEST_PAGE_BYTES))
		if (raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, 0, at, sizeof(uint64_t)) < 0)
			return -ENOSPC;
	return 0;
}

static struct own_region *piece_of(const struct segment_writer *writer, uintptr_t address)
{
	for (size_t i = 0; i < PIECE_COUNT; i++) {
		struct own_region *piece = writer->pieces[i];

		if (piece && address - (uintptr_t)piece->start < piece->capacity_bytes)
			return piece;
	}
	return NULL;
}

/* Grows the piece that holds `start` until the range is mapped. */
static int map_range(struct own_region *piece, const uint8_t *start, size_t size)
{
	return own_region_grow(piece, (size_t)(start - piece->start) + size);
}

int writer_reserve(const struct segment_writer *writer, uint8_t *start, size_t size)
{
	struct own_region *piece = piece_of(writer, (uintptr_t)start);
	int result = piece ? map_range(piece, start, size) : -ENOSPC;

	return result < 0 ? result : touch_pages(start, size);
}

bool writer_piece_at(const struct segment_writer *writer, uintptr_t address, void **start,
		     size_t *size)
{
	const struct own_region *piece = piece_of(writer, address);

	if (!piece)
		return false;
	*start = piece->start;
	*size = atomic_load(&piece->mapped_bytes);
	return address - (uintptr_t)*start < *size;
}

static int reserve_at_start(int fd, uint8_t *start, uint64_t offset, uint64_t size)
{
	long result;

	do
		result = raw_syscall(SYS_fallocate, fd, 0, offset, size);
	while (result == -EINTR);
	if (result == 0 || result == -ENOSPC || result == -EDQUOT)
		return (int)result;

	result = touch_pages(start, size);
	if (result == 0)
		memset(start, 0, size);
	return (int)result;
}

/* "<folder>/<id><suffix>", without snprintf, which is not safe after fork. */
static int ring_path(char path[PATH_MAX], const struct writer_config *config, const char *suffix)
{
	static const char digits[] = "0123456789abcdef";
	size_t length = strlen(config->folder);

	if (length + 1 + 2 * SEGMENT_ID_BYTES + strlen(suffix) >= PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(path, config->folder, length + 1);
	path[length++] = '/';
	for (size_t i = 0; i < SEGMENT_ID_BYTES; i++) {
		path[length++] = digits[config->identity->id[i] >> 4];
		path[length++] = digits[config->identity->id[i] & 15];
	}
	memcpy(path + length, suffix, strlen(suffix) + 1);
	return 0;
}

/* Ended rings stay until an exporter has read them. If no exporter is running, they must not fill
 * up a file system that others use too. */
static bool leaves_room(int fd, uint64_t wanted_bytes)
{
	struct statfs space = {0};

	raw_syscall(SYS_fstatfs, fd, &space);
	uint64_t spare_bytes = space.f_blocks * (uint64_t)space.f_bsize / 8;
	if (spare_bytes > MAX_SPARE_BYTES)
		spare_bytes = MAX_SPARE_BYTES;
	return space.f_blocks == 0 ||
	       space.f_bavail * (uint64_t)space.f_bsize >= wanted_bytes + spare_bytes;
}

static int lock_and_size(int fd, const struct segment_geometry *plan,
			 const struct writer_config *config)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	/* Growing a file past this limit raises SIGXFSZ, which would kill the host. */
	raw_syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, &limit);
	if (limit.rlim_cur < plan->file_bytes)
		return -EFBIG;
	if (!leaves_room(fd, (uint64_t)first_lanes(config) * config->lane_bytes))
		return -ENOSPC;

	long result = raw_syscall(SYS_flock, fd, LOCK_EX | LOCK_NB);
	if (result == 0)
		result = raw_syscall(SYS_ftruncate, fd, plan->file_bytes);
	return (int)result;
}

/* Where a piece lies in the file, and how much of it is needed from the start. */
struct extent {
	uint64_t offset;
	uint64_t size_bytes; /* 0 when the file has no such section */
	uint64_t reserved_bytes;
};

static int map_piece(int fd, const struct extent *extent, struct own_region **piece,
		     uint8_t **start)
{
	uint64_t lead_bytes = extent->offset % OWN_MEMORY_STEP_BYTES;
	struct own_region_plan plan = {.capacity_bytes = lead_bytes + extent->size_bytes,
				       .first_bytes = lead_bytes + extent->reserved_bytes,
				       .is_shared = true,
				       .fd = fd,
				       .file_off = extent->offset - lead_bytes};
	int result = own_region_new(&plan, piece);

	if (result < 0)
		return result;
	*start = (*piece)->start + lead_bytes;
	return extent->reserved_bytes
		       ? reserve_at_start(fd, *start, extent->offset, extent->reserved_bytes)
		       : 0;
}

/* Gives the address of each piece's first section. */
static int map_pieces(struct segment_writer *writer, int fd, const struct segment_geometry *plan,
		      const struct segment_extras *extras, const struct writer_config *config,
		      uint8_t *starts[PIECE_COUNT])
{
	uint64_t second_names_off = extras->names_off + sizeof(struct name_table);
	uint64_t second_names_end = config->has_spans
					    ? extras->spans_off + sizeof(struct span_table)
					    : second_names_off + sizeof(struct name_table);
	uint64_t dump_bytes = config->has_dumps ? DUMP_SLOT_BYTES : 0;
	const struct extent extents[PIECE_COUNT] = {
		[PIECE_HEADER] = {0, plan->lanes_off, plan->modules_off + config->modules_bytes},
		[PIECE_LANES] = {plan->lanes_off, plan->tails_off - plan->lanes_off,
				 (uint64_t)first_lanes(config) * plan->lane_bytes},
		[PIECE_TAILS] = {plan->tails_off, second_names_off - plan->tails_off,
				 tails_end(plan) - plan->tails_off},
		[PIECE_SECOND_NAMES] = {second_names_off, second_names_end - second_names_off, 0},
		[PIECE_LIVE] = {extras->live_off, config->live_bytes, sizeof(struct live_table)},
		[PIECE_MEMORY] = {extras->memory_off, MEMORY_SECTION_BYTES + dump_bytes,
				  MEMORY_SECTION_BYTES},
		[PIECE_SECOND_DUMP] = {extras->memory_off + MEMORY_SECTION_BYTES + dump_bytes,
				       dump_bytes, 0},
	};
	int result = 0;

	for (size_t i = 0; i < PIECE_COUNT && result == 0; i++)
		if (extents[i].size_bytes)
			result = map_piece(fd, &extents[i], &writer->pieces[i], &starts[i]);
	return result;
}

static void fill_header(struct segment_header *header, const struct segment_geometry *plan,
			const struct segment_extras *extras, const struct writer_config *config)
{
	memcpy(header->magic, SEGMENT_MAGIC, sizeof header->magic);
	header->version = SEGMENT_VERSION;
	header->header_bytes = sizeof *header;
	header->geometry = *plan;
	header->extras = *extras;
	header->identity = *config->identity;
	atomic_init(&header->status.state, SEGMENT_RUNNING);
	atomic_init(&header->status.period_ns, config->period_ns);
	atomic_init(&header->status.cpu_base_ns, config->identity->cpu_at_start_ns);
}

/* Gives the next lane to this type. The lane's space must be reserved already. */
static void add_lane(struct segment_writer *writer, enum record_type type)
{
	struct lane_pool *pool = writer_pool(writer, type);
	uint32_t lane = atomic_load_explicit(&writer->lanes_ready, memory_order_relaxed);
	uint32_t count = atomic_load_explicit(&pool->count, memory_order_relaxed);

	/* The first lanes of samples are dealt round-robin, so `lane` numbers the pool. */
	if (count == 0 && !record_is_span(type))
		pool->first = lane * writer->pool_capacity;
	writer->heads[lane].type = type;
	writer->pooled_lanes[pool->first + count] = (uint16_t)lane;
	/* Release: the space before its use. Readers learn of a lane before writers do. */
	atomic_store_explicit(&writer->header->status.lanes_ready, lane + 1, memory_order_release);
	atomic_store_explicit(&writer->lanes_ready, lane + 1, memory_order_release);
	atomic_store_explicit(&pool->count, count + 1, memory_order_release);
}

static void attach(struct segment_writer *writer, uint8_t *const starts[PIECE_COUNT],
		   const struct segment_geometry *plan, const struct segment_extras *extras,
		   const struct writer_config *config)
{
	unsigned types = profile_types_in_lanes(config->identity->profiles);
	uint32_t sample_lanes = plan->lane_capacity - span_lanes(config);
	uint8_t *base = starts[PIECE_HEADER];

	writer->header = (struct segment_header *)base;
	writer->heads = (struct lane_head *)(base + plan->heads_off);
	writer->tails = (struct lane_tail *)starts[PIECE_TAILS];
	writer->lanes = starts[PIECE_LANES];
	writer->lane_bytes = plan->lane_bytes;
	writer->lane_capacity = plan->lane_capacity;
	writer->directory = (struct module_directory *)(base + plan->directory_off);
	writer->modules = base + plan->modules_off;
	writer->modules_reserved_bytes = config->modules_bytes;
	writer->file_bytes = plan->file_bytes;
	writer->names[0] =
		(struct name_table *)(starts[PIECE_TAILS] + (extras->names_off - plan->tails_off));
	writer->names[1] = (struct name_table *)starts[PIECE_SECOND_NAMES];
	writer->live = (struct live_table *)starts[PIECE_LIVE];
	writer->live_bytes = config->live_bytes;
	writer->memory = (struct memory_section *)starts[PIECE_MEMORY];
	writer->dumps[0] = config->has_dumps ? starts[PIECE_MEMORY] + MEMORY_SECTION_BYTES : NULL;
	writer->dumps[1] = starts[PIECE_SECOND_DUMP];
	writer->notices = (struct notice_slot *)(base + extras->notices_off);
	writer->pool_capacity = types ? sample_lanes / (uint32_t)__builtin_popcount(types) : 0;
	if (config->has_spans) {
		writer->spans = (struct span_table *)(starts[PIECE_SECOND_NAMES] +
						      (extras->spans_off - extras->names_off -
						       sizeof(struct name_table)));
		writer->span_pools[0].first = sample_lanes;
		writer->span_pools[1].first = sample_lanes + WRITER_SPAN_LANES / 2;
	}

	for (uint32_t i = 0; i < config->lanes; i++)
		for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
			if (types & TYPE_BIT(type))
				add_lane(writer, profile_type_record(type));
}

/* Readers look only at the final name, so they never meet a ring that is half made. */
static int give_final_name(const char *draft_path, const struct writer_config *config)
{
	char path[PATH_MAX];
	int result = ring_path(path, config, SEGMENT_SUFFIX);

	return result ? result
		      : (int)raw_syscall(SYS_renameat, AT_FDCWD, draft_path, AT_FDCWD, path);
}

int writer_create(struct segment_writer *writer, const struct writer_config *config)
{
	if (config->lanes == 0 ||
	    first_lanes(config) + span_lanes(config) > config->lane_capacity ||
	    config->lane_capacity > SEGMENT_MAX_LANES ||
	    config->lane_bytes < 2 * RECORD_MAX_BYTES ||
	    (config->lane_bytes & (config->lane_bytes - 1)) ||
	    config->modules_bytes > WRITER_MODULES_BYTES)
		return -EINVAL;

	struct segment_extras extras;
	struct segment_geometry plan = plan_geometry(config, &extras);
	char path[PATH_MAX];
	int result = ring_path(path, config, SEGMENT_DRAFT_SUFFIX);
	if (result < 0)
		return result;
	int fd = (int)raw_syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				  0600);
	if (fd < 0)
		return fd;

	uint8_t *starts[PIECE_COUNT] = {0};
	memset(writer, 0, sizeof *writer);
	/* Set the mode regardless of the host's umask. */
	raw_syscall(SYS_fchmod, fd, folder_share_file(config->folder, fd) ? 0640 : 0600);
	result = lock_and_size(fd, &plan, config);
	if (result == 0)
		result = map_pieces(writer, fd, &plan, &extras, config, starts);
	raw_syscall(SYS_close, fd); /* the mappings keep the lock */
	if (result == 0) {
		fill_header((struct segment_header *)starts[PIECE_HEADER], &plan, &extras, config);
		attach(writer, starts, &plan, &extras, config);
		result = give_final_name(path, config);
	}
	if (result < 0) {
		writer_close(writer);
		raw_syscall(SYS_unlinkat, AT_FDCWD, path, 0);
	}
	return result;
}

void writer_close(struct segment_writer *writer)
{
	writer->header = NULL;
	for (size_t i = 0; i < PIECE_COUNT; i++) {
		struct own_region *piece = writer->pieces[i];

		writer->pieces[i] = NULL;
		own_region_free(piece);
	}
}

static int reserve_lane(struct segment_writer *writer, uint32_t index)
{
	uint8_t *lane = writer->lanes + (size_t)index * writer->lane_bytes;
	long result = map_range(writer->pieces[PIECE_LANES], lane, writer->lane_bytes);

	if (result < 0)
		return (int)result;
	result = raw_syscall(SYS_madvise, lane, writer->lane_bytes, MADV_POPULATE_WRITE);
	if (result == -EINVAL) /* before Linux 5.14 */
		result = touch_pages(lane, writer->lane_bytes);
	if (result == 0)
		return 0;
	writer_count(writer, COUNTER_LANES_REFUSED, 1);
	return -ENOSPC;
}

int writer_grow(struct segment_writer *writer, enum record_type type, uint32_t lanes)
{
	const struct lane_pool *pool = writer_pool(writer, type);
	uint32_t count = atomic_load_explicit(&pool->count, memory_order_relaxed);
	/* A pool of samples without a lane is of a type that this ring does not record. */
	uint32_t capacity = count ? writer->pool_capacity : 0;

	if (record_is_span(type))
		capacity = writer->spans ? WRITER_SPAN_LANES / 2 : 0;
	if (lanes > capacity)
		lanes = capacity;
	if (lanes <= count || atomic_exchange_explicit(&writer->growing, 1, memory_order_acquire))
		return 0;

	while (atomic_load_explicit(&pool->count, memory_order_relaxed) < lanes) {
		int result = reserve_lane(writer, atomic_load(&writer->lanes_ready));

		/* `growing` stays set, so we never try again: any space that comes free is left to
		 * the host. */
		if (result < 0)
			return result;
		add_lane(writer, type);
	}
	atomic_store_explicit(&writer->growing, 0, memory_order_release);
	return 0;
}

int writer_publish_module(struct segment_writer *writer, uint32_t number, uint32_t offset,
			  const struct module_entry *entry)
{
	size_t size = sizeof *entry + entry->path_bytes;

	if (number >= SEGMENT_MAX_MODULES || offset % 8 || offset + size > WRITER_MODULES_BYTES)
		return -ENOSPC;
	if (offset + size > writer->modules_reserved_bytes &&
	    writer_reserve(writer, writer->modules + offset, size) < 0)
		return -ENOSPC;
	memcpy(writer->modules + offset, entry, size);

	/* Release: the entry before its offset. Partner: reader_module(). */
	atomic_store_explicit(&writer->directory->entries[number], offset + 1,
			      memory_order_release);
	uint32_t count = atomic_load_explicit(&writer->directory->count, memory_order_relaxed);
	while (count <= number &&
	       !atomic_compare_exchange_weak_explicit(&writer->directory->count, &count, number + 1,
						      memory_order_release, memory_order_relaxed))
		;
	return 0;
}
