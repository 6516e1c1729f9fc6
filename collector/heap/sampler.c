#include "collector/heap/sampler.h"
#include "collector/base/kernel.h"
#include "collector/heap/shared.h"
#include "collector/heap/work_stack.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"

#include <alloca.h>
#include <pthread.h>

/* The rate limit. Each sample adds SAMPLE_COST_NS to a backlog, which drains in real time. A
 * backlog above BURST_NS is a flood, and samples are then thinned. So a process can take 2000
 * samples at once, and 1000 a second after that. */
#define SAMPLE_COST_NS NS_PER_MS
#define BURST_NS (2 * NS_PER_SECOND)
/* In a flood, the samples' weight doubles for each this much of further backlog. A sudden flood is
 * estimated to within about 4%, from the few hundred samples of its last doublings. */
#define DOUBLING_NS (256 * NS_PER_MS)
#define MAX_DOUBLINGS 31
/* This many lanes hold the start of a flood, with stacks of 32 frames. */
#define DEFAULT_LANES 5
/* A thread whose samples are this far apart is not causing the flood, and is not thinned. */
#define QUIET_GAP_NS (10 * NS_PER_MS)

_Static_assert(offsetof(struct live_slot, site) + sizeof(struct live_site) +
			       SEGMENT_MAX_DEPTH * 8UL + STACK_MAX_TAG_BYTES + 8 <=
		       RECORD_MAX_BYTES,
	       "every site fits in a slot");

/* Relaxed, all three: no other data depends on them. The seeds only need to differ. */
static _Atomic uint64_t seeds;
static _Atomic uint64_t charged_until_ns;
static _Atomic bool has_seen_allocation;

/* Under the live table's lock. */
static uint32_t lane_rotation;
static uint64_t written_bytes;

struct pending {
	struct live_sample sample;
	const struct registers *caller;
	bool has_request;
};

void heap_sampler_set_interval(uint32_t interval)
{
	atomic_store(&ringprof_private_heap_interval, interval);
	heap_drop_countdown();
}

void heap_sampler_reset(void)
{
	uint64_t seed;

	kernel_random(&seed, sizeof seed);
	atomic_store(&seeds, seed);
	atomic_store(&charged_until_ns, 0);
	ringprof_private_heap_thread.random = 0;
	written_bytes = 0;
}

bool heap_sampler_has_seen_allocation(void)
{
	return atomic_load(&has_seen_allocation);
}

static void draw(struct heap_thread *self, uint32_t interval)
{
	if (self->random == 0) {
		uint64_t seed = atomic_fetch_add_explicit(&seeds, 1, memory_order_relaxed);

		self->random = estimate_random(&seed);
	}
	self->countdown = estimate_draw_countdown(&self->random, interval);
	self->drawn_interval = interval;
}

uint32_t heap_sampler_due(size_t size)
{
	struct heap_thread *self = &ringprof_private_heap_thread;
	uint32_t interval =
		atomic_load_explicit(&ringprof_private_heap_interval, memory_order_relaxed);

	if (interval == 0 || interval == HEAP_UNDECIDED) {
		heap_drop_countdown();
		return 0;
	}
	if (!self->muted && !atomic_load_explicit(&has_seen_allocation, memory_order_relaxed))
		atomic_store_explicit(&has_seen_allocation, true, memory_order_relaxed);
	/* A random countdown is never 0, so this thread has yet to draw one. */
	if (self->countdown == 0) {
		draw(self, interval);
		if (heap_count_down(size))
			return 0;
	}
	/* Draw a new countdown even when muted. What is left of one that has come due is known to
	 * be short, so keeping it would bias the next sample. */
	uint32_t drawn_interval = self->drawn_interval;
	draw(self, interval);
	return self->muted ? 0 : drawn_interval;
}

static bool survives_flood(struct live_sample *sample)
{
	struct heap_thread *self = &ringprof_private_heap_thread;
	uint64_t now_ns = sample->time_ns;
	uint64_t until_ns = atomic_load_explicit(&charged_until_ns, memory_order_relaxed);
	uint64_t backlog_ns = until_ns > now_ns ? until_ns - now_ns : 0;
	bool is_quiet = now_ns - self->last_due_ns > QUIET_GAP_NS;

	self->last_due_ns = now_ns;
	/* Cap the backlog. This also covers a clock that was set back. */
	if (backlog_ns > BURST_NS + (MAX_DOUBLINGS - 1) * DOUBLING_NS)
		backlog_ns = BURST_NS + (MAX_DOUBLINGS - 1) * DOUBLING_NS;
	if (backlog_ns > BURST_NS && !is_quiet &&
	    !estimate_thin(sample->random, &sample->estimate,
			   (uint64_t)sample->interval
				   << (1 + (backlog_ns - BURST_NS) / DOUBLING_NS)))
		return false;
	atomic_store_explicit(&charged_until_ns, now_ns + backlog_ns + SAMPLE_COST_NS,
			      memory_order_relaxed);
	return true;
}

/* When `new` called malloc, removes the operator's frames, so that the leaf is the caller of `new`.
 * Stale entries in new_callers do no harm: a call that has returned is on no stack. */
static void trim_operators(struct stack_trace *trace)
{
	const uintptr_t *callers = ringprof_private_heap_thread.new_callers;
	uint32_t first = 0;

	for (uint32_t i = 1; i <= HEAP_NEW_FORMS && i < trace->count; i++)
		for (size_t form = 0; form < HEAP_NEW_FORMS; form++)
			if (frame_address(trace->frames[i]) + 1 ==
			    arch_strip_return_address(callers[form]))
				first = i;
	trace->count -= first;
	memmove(trace->frames, trace->frames + first, trace->count * sizeof *trace->frames);
}

/* Adds lanes as records are written, since a forked child starts with only one. When every
 * allocation is recorded (an interval of 1), it goes beyond DEFAULT_LANES. */
static void grow_lanes(const struct writer_record *record, uint32_t interval)
{
	struct segment_writer *writer = &recording.writer;
	uint32_t lanes = atomic_load(&writer_pool(writer, RECORD_ALLOC)->count);

	written_bytes +=
		sizeof(struct record_header) + record->frame_count * 8UL + record->tag_bytes;
	if ((interval == 1 || lanes < DEFAULT_LANES) &&
	    written_bytes > (uint64_t)lanes * writer->lane_bytes / 16)
		writer_grow(writer, RECORD_ALLOC, lanes + 1);
}

static struct writer_record record_of(const struct live_sample *sample)
{
	return (struct writer_record){
		.type = RECORD_ALLOC,
		.time_ns = sample->time_ns,
		.weight = sample->estimate.bytes,
		.extra_count = (uint32_t)(sample->estimate.objects - 1),
	};
}

/* The live table has a slot for each set of tags, and would otherwise need one for each request. */
static void leave_out_spans(struct live_site *site)
{
	uint8_t *tags = (uint8_t *)((uint64_t *)(site + 1) + site->frame_count);

	site->tag_bytes = (uint16_t)span_refs_remove(tags, site->tag_bytes);
	memset(tags + site->tag_bytes, 0, 7);
}

static void write_sample(struct live_sample *sample, bool has_tags)
{
	const struct live_site *site = sample->site;
	struct writer_record record = record_of(sample);

	record.flags = site->flags;
	record.tid = site->tid;
	record.frame_count = site->frame_count;
	record.tag_bytes = site->tag_bytes;
	record.frames = (const uint64_t *)(site + 1);
	record.tags = (const uint8_t *)(record.frames + site->frame_count);

	/* The lock admits one writer at a time, so a record never finds every lane claimed. */
	live_lock();
	if (has_tags)
		writer_append(&recording.writer, &record, &lane_rotation);
	else
		writer_count_drop(&recording.writer, &record);
	grow_lanes(&record, sample->interval);
	leave_out_spans((struct live_site *)site);
	live_add(sample);
	live_unlock();
}

/* Fills in the site's stack and tags. Returns false if the tags could not be read; the site then
 * has neither. */
static bool describe(struct live_site *site, const struct pending *pending,
		     const struct thread *thread)
{
	struct ringprof_saved_tags scratch_tags;
	struct stack_trace trace = {.frames = (uint64_t *)(site + 1),
				    .capacity = recording.max_depth};
	struct stack_request request = {
		.type = RECORD_ALLOC,
		.weight = pending->sample.estimate.bytes,
		.thread = thread,
		.registers = pending->caller,
		.bounds = thread->stack,
		.is_own_thread = true,
		.tags = thread_tags_current(&thread->tags),
		.scratch_tags = &scratch_tags,
	};

	stack_take(&request, &trace);
	if (pending->sample.owner == LIVE_MALLOC)
		trim_operators(&trace);

	uint8_t *tags = (uint8_t *)(trace.frames + trace.count);
	int tag_bytes = stack_join_tags(thread->tid, request.tags, tags);

	*site = (struct live_site){.tid = thread->tid, .flags = RECORD_INCOMPLETE};
	if (tag_bytes < 0)
		return false;
	site->flags = trace.flags;
	site->frame_count = (uint16_t)trace.count;
	site->tag_bytes = (uint16_t)tag_bytes;
	memset(tags + tag_bytes, 0, 7);
	return true;
}

/* For a thread that never passed through our pthread_create, or has begun to end. */
static __attribute__((noinline)) bool describe_unregistered(struct live_site *site,
							    const struct pending *pending)
{
	struct thread unregistered = {.tid = kernel_tid(), .pthread = (uintptr_t)pthread_self()};

	return describe(site, pending, &unregistered);
}

static void take_sample(void *argument)
{
	struct pending *pending = argument;

	if (!recording_enter())
		return;
	pending->has_request = recording_has_request();
	/* Check again: the sample may have come due before a stop, and this may be the next
	 * ring. */
	if (recording.writer.live && !pending->has_request && recording_state() != SEGMENT_PAUSED) {
		struct live_site *site =
			alloca(sizeof *site + recording.max_depth * 8UL + STACK_MAX_TAG_BYTES + 8);

		pending->sample.site = site;
		write_sample(&pending->sample, self_thread ? describe(site, pending, self_thread)
							   : describe_unregistered(site, pending));
	}
	recording_leave();
}

static __attribute__((noinline)) void count_drop(const struct live_sample *sample)
{
	struct writer_record record = record_of(sample);

	if (!recording_enter())
		return;
	writer_count_drop(&recording.writer, &record);
	recording_leave();
}

void heap_sampler_record(const void *block, size_t size, uint32_t interval, enum live_owner owner,
			 const struct registers *caller)
{
	struct heap_thread *self = &ringprof_private_heap_thread;

	/* Once a seccomp filter has ended profiling, even reading the clock may be forbidden. */
	if (!block || size > PTRDIFF_MAX || !recording_is_open())
		return;

	struct pending pending = {
		.sample = {.block = block,
			   .owner = owner,
			   .interval = interval,
			   .estimate = estimate_weigh(&self->random, size, interval),
			   .time_ns = kernel_wall_time_ns(),
			   .random = &self->random},
		.caller = caller,
	};
	if (interval != 1 && !survives_flood(&pending.sample))
		return;

	bool has_run;
	/* Requests are normally served in a timer tick, but a host that blocks every signal gets
	 * none. So serve them here too, and then retry the sample. */
	while ((has_run = work_stack_run(take_sample, &pending)) && pending.has_request) {
		pending.has_request = false;
		recording.serve_request();
	}
	if (!has_run)
		count_drop(&pending.sample);
}
