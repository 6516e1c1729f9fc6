#include "shm/base/memory_limits.h"
#include "shm/base/clock.h"
#include "shm/base/lines.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/resource.h>

/* We use at most an eighth of a limit, but may always use the minimum that profiling with every
 * type needs. */
#define SHARE_DIVISOR 8
#define LEAST_SHARE_BYTES (UINT64_C(8) << 20)
/* The last quarter of a limit is left to the host. */
#define SPARE_DIVISOR 4
#define SPARE_MAPPINGS 1024
/* Some callers retry often after a refusal, so we cache it for this long. */
#define REFUSAL_LASTS_NS (50 * NS_PER_MS)

struct usage {
	uint64_t total_bytes;
	uint64_t data_bytes;
};

static _Atomic bool avoids_proc;
/* Relaxed: at worst a reader mixes the fields of two refusals, which only delays one request. */
static struct {
	_Atomic uint64_t until_ns;
	_Atomic size_t bytes;
	_Atomic int error;
} last_refusal;

void memory_limits_avoid_proc(void)
{
	atomic_store(&avoids_proc, true);
}

int memory_limit_as_errno(int error)
{
	return error <= -LIMIT_ADDRESS_SPACE ? -ENOMEM : error;
}

static uint64_t soft_limit(int resource)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	raw_syscall(SYS_prlimit64, 0, resource, 0, &limit);
	return limit.rlim_cur;
}

static void read_proc(const char *path, void (*take)(char *line, void *context), void *context)
{
	char line[128];

	if (!atomic_load(&avoids_proc))
		lines_read(path, line, sizeof line, take, context);
}

/* "size resident shared text 0 data 0", in pages. */
static void take_usage(char *line, void *context)
{
	struct usage *usage = context;
	uint64_t page_bytes = getauxval(AT_PAGESZ);

	usage->total_bytes = lines_number(line, 10) * page_bytes;
	for (int field = 0; field < 5; field++)
		line = lines_next_field(line);
	usage->data_bytes = lines_number(line, 10) * page_bytes;
}

static bool exceeds_share(uint64_t limit, uint64_t bytes, bool is_per_thread)
{
	uint64_t share = limit / SHARE_DIVISOR;

	if (share < LEAST_SHARE_BYTES)
		share = LEAST_SHARE_BYTES;
	return bytes > (is_per_thread ? share / 4 * 3 : share);
}

static bool leaves_too_little(uint64_t limit, uint64_t bytes)
{
	return bytes > limit - limit / SPARE_DIVISOR;
}

static int check_usage(size_t bytes, uint64_t space_limit, uint64_t data_limit)
{
	struct usage usage = {0};
	uint64_t time_ns = clock_ns_by_syscall(CLOCK_MONOTONIC);

	if (time_ns < atomic_load_explicit(&last_refusal.until_ns, memory_order_relaxed) &&
	    bytes >= atomic_load_explicit(&last_refusal.bytes, memory_order_relaxed))
		return atomic_load_explicit(&last_refusal.error, memory_order_relaxed);

	/* Unlike /proc/self, this has figures after the first thread has ended. */
	read_proc("/proc/thread-self/statm", take_usage, &usage);
	int error = leaves_too_little(space_limit, usage.total_bytes + bytes) ? -LIMIT_ADDRESS_SPACE
		    : leaves_too_little(data_limit, usage.data_bytes + bytes) ? -LIMIT_DATA
									      : 0;
	if (error) {
		atomic_store_explicit(&last_refusal.error, error, memory_order_relaxed);
		atomic_store_explicit(&last_refusal.bytes, bytes, memory_order_relaxed);
		atomic_store_explicit(&last_refusal.until_ns, time_ns + REFUSAL_LASTS_NS,
				      memory_order_relaxed);
	}
	return error;
}

int memory_limits_admit(const struct memory_request *request)
{
	uint64_t space_limit = soft_limit(RLIMIT_AS);
	uint64_t data_limit = request->is_shared ? RLIM_INFINITY : soft_limit(RLIMIT_DATA);

	if (space_limit == RLIM_INFINITY && data_limit == RLIM_INFINITY)
		return 0;
	if (exceeds_share(space_limit, request->held_bytes + request->bytes,
			  request->is_per_thread))
		return -LIMIT_ADDRESS_SPACE;
	if (exceeds_share(data_limit, request->held_private_bytes + request->bytes,
			  request->is_per_thread))
		return -LIMIT_DATA;
	return check_usage(request->bytes, space_limit, data_limit);
}

static void take_number(char *line, void *number)
{
	*(uint64_t *)number = lines_number(line, 10);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): lines_read() gives the signature */
static void count_line(char *line, void *count)
{
	(void)line;
	++*(uint64_t *)count;
}

bool memory_limits_mappings_are_scarce(void)
{
	uint64_t limit = 0;
	uint64_t count = 0;

	read_proc("/proc/sys/vm/max_map_count", take_number, &limit);
	if (limit)
		read_proc("/proc/thread-self/maps", count_line, &count);
	return count && count + SPARE_MAPPINGS > limit;
}

int memory_limits_explain_failure(void)
{
	if (memory_limits_mappings_are_scarce())
		return -LIMIT_MAPPINGS;
	if (soft_limit(RLIMIT_AS) != RLIM_INFINITY)
		return -LIMIT_ADDRESS_SPACE;
	return soft_limit(RLIMIT_DATA) != RLIM_INFINITY ? -LIMIT_DATA : -ENOMEM;
}
