#include "collector/sampling/recording.h"
#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/unwind/module_table.h"
#include "shm/base/hot_path.h"
#include "shm/base/memory_limits.h"
#include "shm/ring/notices.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Timers run 1.6% slower than the nominal rate, and samples weigh that much more, so that work
 * with a round period drifts past them instead of keeping in step. */
#define DRIFT_PER_MILLION 16180
/* No kernel ticks faster, so a timer gains nothing by a shorter period. */
#define SHORTEST_TICK_NS NS_PER_MS
/* At a high rate, the lanes must hold what comes while the exporter waits for a CPU. */
#define RATE_PER_SPARE_LANE_HZ 400
/* A thread uses the ring for microseconds, unless it is starved or stopped by a debugger. */
#define USER_WAIT_NS NS_PER_SECOND
#define USER_POLL_NS 20000
/* How much the unrecorded CPU time must grow between two readings of the clock to count as missing.
 * Less may be samples that are about to be written. */
#define MISSING_TIME_NS ((int64_t)(50 * NS_PER_MS))

HOT_DATA HOT_FIRST struct recording recording;

/* Of the last ring with a heap profile. A forked child's first ring begins a lineage of its own. */
static uint32_t heap_lineage, heap_lineage_pid;

static uint64_t pid_namespace(void)
{
	struct stat file = {0};

	raw_syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &file, 0);
	return file.st_ino;
}

int recording_open(const struct recording_plan *plan, uint64_t cpu_at_start_ns, uint32_t lanes)
{
	struct segment_identity identity = plan->identity;
	uint32_t lane_capacity = MIN(plan->lane_capacity + WRITER_SPAN_LANES, SEGMENT_MAX_LANES);

	/* Skip the check at exec, when there are few mappings, and in a forked child, which maps no
	 * more than its parent's ring did. */
	if (!(identity.flags & (SEGMENT_FROM_EXEC | SEGMENT_FORKED)) &&
	    memory_limits_mappings_are_scarce())
		return -LIMIT_MAPPINGS;
	kernel_random(identity.id, sizeof identity.id);
	identity.start_time_ns = kernel_wall_time_ns();
	identity.cpu_at_start_ns = cpu_at_start_ns;
	identity.flags |= SEGMENT_INTERVALS | kernel_count_cores() << SEGMENT_CORES_SHIFT;
	identity.pid = kernel_pid();
	identity.pid_namespace = pid_namespace();
	if (identity.profiles & SEGMENT_PROFILE_HEAP && identity.pid == heap_lineage_pid &&
	    !(identity.flags & SEGMENT_FORKED))
		identity.heap_lineage = heap_lineage;

	int result = writer_create(&recording.writer, &(struct writer_config){
							      .folder = plan->folder,
							      .identity = &identity,
							      .period_ns = plan->period_ns,
							      .lane_bytes = WRITER_LANE_BYTES,
							      .lane_capacity = lane_capacity,
							      .lanes = lanes,
							      .live_bytes = plan->live_bytes,
							      .has_dumps = plan->has_dumps,
							      .has_spans = true,
							      .modules_bytes = module_table_bytes(),
						      });
	if (result < 0)
		return result;
	if (identity.profiles & SEGMENT_PROFILE_HEAP) {
		heap_lineage = segment_lineage(&identity);
		heap_lineage_pid = identity.pid;
	}
	memcpy(recording.id, identity.id, sizeof recording.id);
	recording_set_period(plan->period_ns);
	recording.unwinder = identity.unwinder;
	recording.max_depth = identity.max_depth;
	recording.profiles = identity.profiles;
	names_begin_ring(&recording.names, &recording.writer,
			 identity.profiles & SEGMENT_PROFILE_HEAP);
	recording.wants_thread_name = identity.flags & SEGMENT_LABEL_THREAD_NAME;
	module_table_publish_to(&recording.writer);
	atomic_store(&recording.is_open, true);
	return 0;
}

void recording_close(void)
{
	recording_forget();
	/* Sequentially consistent: either recording_enter() sees the ring closed, or we see its
	 * caller here. */
	for (uint64_t waited_ns = 0; atomic_load(&recording.users); waited_ns += USER_POLL_NS) {
		if (waited_ns > USER_WAIT_NS)
			return;
		kernel_sleep_ns(USER_POLL_NS);
	}
	writer_close(&recording.writer);
}

bool recording_enter(void)
{
	/* A forked child has no ring until our fork handler has run, and other fork handlers may
	 * run first. */
	if (!recording_is_open() || !process_is_ours())
		return false;
	atomic_fetch_add(&recording.users, 1);
	if (recording_is_open())
		return true;
	recording_leave();
	return false;
}

void recording_leave(void)
{
	atomic_fetch_sub_explicit(&recording.users, 1, memory_order_release);
}

bool recording_notice(const char *text)
{
	if (!recording_enter())
		return false;

	uint64_t mask = kernel_block_signals(); /* SIGBUS stays unblocked, for a truncated ring */
	notices_write(&recording.writer, text);
	kernel_change_mask(SIG_SETMASK, mask);
	recording_leave();
	return true;
}

bool recording_replace_lost_memory(uintptr_t address)
{
	void *start;
	size_t size;

	return process_is_ours() && writer_piece_at(&recording.writer, address, &start, &size) &&
	       !raw_failed(raw_syscall(SYS_mmap, start, size, PROT_READ | PROT_WRITE,
				       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
				       0));
}

void recording_forget(void)
{
	module_table_publish_to(NULL);
	atomic_store(&recording.is_open, false);
	atomic_store(&recording.span_slots, NULL);
	atomic_store(&recording.span_slot_count, 0);
}

static void note_cpu_time(struct segment_status *status)
{
	uint64_t base_ns = atomic_load(&status->cpu_base_ns);
	uint64_t clock_ns = kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	if (clock_ns > base_ns)
		atomic_store(&status->cpu_seen_ns, clock_ns - base_ns);
}

enum segment_state recording_state(void)
{
	return atomic_load(&recording.writer.header->status.state);
}

void recording_set_state(enum segment_state state)
{
	struct segment_status *status = &recording.writer.header->status;

	if (recording_state() == SEGMENT_RUNNING)
		note_cpu_time(status);
	else /* leave out the CPU time since the pause */
		atomic_store(&status->cpu_base_ns, kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID) -
							   atomic_load(&status->cpu_seen_ns));
	atomic_store(&status->state, state);
}

uint64_t recording_drifted_ns(uint64_t period_ns)
{
	return period_ns + period_ns * DRIFT_PER_MILLION / 1000000;
}

void recording_set_period(uint64_t period_ns)
{
	recording.period_ns = period_ns;
	recording.interval_ns =
		recording_drifted_ns(period_ns > SHORTEST_TICK_NS ? period_ns : SHORTEST_TICK_NS);
	atomic_store(&recording.writer.header->status.period_ns, period_ns);
}

void recording_set_thread_count(uint32_t threads)
{
	atomic_store_explicit(&recording.wanted_lanes, WRITER_FIRST_LANES - 1 + threads,
			      memory_order_relaxed);
	if (recording_is_open())
		atomic_store_explicit(&recording.writer.header->status.threads, threads,
				      memory_order_relaxed);
}

static void check_for_missing_time(void)
{
	static _Atomic int64_t earlier_gap_ns;
	const struct segment_writer *writer = &recording.writer;
	const struct lane_pool *pool = writer_pool(&recording.writer, RECORD_CPU);
	int64_t gap_ns = (int64_t)atomic_load(&writer->header->status.cpu_seen_ns);

	for (uint32_t i = 0; i < pool->count; i++)
		gap_ns -= (int64_t)writer->heads[writer->pooled_lanes[pool->first + i]].weight;
	if (gap_ns - atomic_exchange(&earlier_gap_ns, gap_ns) > MISSING_TIME_NS)
		atomic_store_explicit(&recording.misses_time, true, memory_order_relaxed);
}

/* Spare lanes wait until the first has begun to fill, so that a brief process takes none. */
static __attribute__((noinline)) void add_spare_lane(enum record_type type)
{
	struct segment_writer *writer = &recording.writer;
	const struct lane_pool *pool = writer_pool(writer, type);
	/* Relaxed: these only pace the work. */
	uint32_t lanes = atomic_load_explicit(&pool->count, memory_order_relaxed);
	uint64_t busy = atomic_load_explicit(&recording.wanted_lanes, memory_order_relaxed) -
			(WRITER_FIRST_LANES - 1);

	if (lanes == 0 || lanes >= writer->pool_capacity ||
	    lanes >= busy * NS_PER_SECOND / RATE_PER_SPARE_LANE_HZ / recording.period_ns)
		return;
	if (atomic_load_explicit(&writer->heads[writer->pooled_lanes[pool->first]].position,
				 memory_order_relaxed) > writer->lane_bytes / 4)
		writer_grow(writer, type, lanes + 1);
}

/* Samples also grow the ring and read the process's clock, since there may be no helper thread to
 * do that. */
static void do_upkeep(uint64_t now_ns)
{
	/* Relaxed: these only pace the work. */
	uint32_t lanes = atomic_load_explicit(&writer_pool(&recording.writer, RECORD_CPU)->count,
					      memory_order_relaxed);
	uint64_t last_ns =
		atomic_load_explicit(&recording.last_clock_check_ns, memory_order_relaxed);

	if (lanes < atomic_load_explicit(&recording.wanted_lanes, memory_order_relaxed))
		writer_grow(&recording.writer, RECORD_CPU, lanes + 1);
	if (recording.needs_perf_events) {
		add_spare_lane(RECORD_CPU);
		add_spare_lane(RECORD_WALL);
	}
	if (now_ns - last_ns > NS_PER_SECOND) {
		atomic_store_explicit(&recording.last_clock_check_ns, now_ns, memory_order_relaxed);
		note_cpu_time(&recording.writer.header->status);
		if (recording.profiles & SEGMENT_PROFILE_CPU)
			check_for_missing_time();
	}
}

HOT_CODE void recording_write(struct thread *thread, const struct stack_trace *trace,
			      uint64_t weight_ns, const uint8_t *tags, size_t tag_bytes)
{
	struct writer_record record = {
		.type = RECORD_CPU,
		.flags = trace->flags,
		.frame_count = (uint16_t)trace->count,
		.tag_bytes = (uint16_t)tag_bytes,
		.tid = thread->tid,
		.time_ns = kernel_wall_time_ns(),
		.weight = weight_ns,
		.frames = trace->frames,
		.tags = tags,
	};

	thread->accounted_ns += weight_ns;
	if (tag_bytes)
		span_slots_add_sample(recording_span_slots(), tags, tag_bytes, weight_ns);
	if (recording.profiles & SEGMENT_PROFILE_CPU)
		writer_append(&recording.writer, &record, &thread->lane_rotation);
	do_upkeep(record.time_ns);
}
