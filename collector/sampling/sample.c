#include "collector/sampling/sample.h"
#include "collector/base/kernel.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/stack.h"
#include "collector/tags/assigned_tags.h"
#include "collector/tags/process_tags.h"
#include "shm/base/hot_path.h"

#include <alloca.h>

#define MAX_ROOT_FRAMES 7
/* Timers fire on the kernel's tick, which is this long at most. */
#define LONGEST_TICK_NS (10 * NS_PER_MS)

/* The frames that call every thread's start routine. Index 0 is for the routine itself. */
static uint64_t root_frames[1 + MAX_ROOT_FRAMES];
static uint32_t root_frame_count;
static uint64_t root_pc;

/* Out of line, so that the usual sample touches none of this stack. `own` may be NULL. */
static __attribute__((noinline)) void write_with_all_tags(struct thread *thread,
							  const struct stack_trace *trace,
							  uint64_t weight_ns,
							  const struct tag_set *own)
{
	uint8_t tags[STACK_MAX_TAG_BYTES];
	int size = stack_join_tags(thread->tid, own, tags);

	if (size >= 0) {
		recording_write(thread, trace, weight_ns, tags, (size_t)size);
		return;
	}
	thread->accounted_ns += weight_ns;
	writer_count_drop(&recording.writer,
			  &(struct writer_record){.type = RECORD_CPU, .weight = weight_ns});
}

static inline __attribute__((always_inline)) void write_sample(struct thread *thread,
							       const struct stack_trace *trace,
							       uint64_t weight_ns,
							       const struct tag_set *tags)
{
	if (recording.wants_thread_name || process_tags_exist() || assigned_tags_exist())
		write_with_all_tags(thread, trace, weight_ns, tags);
	else
		recording_write(thread, trace, weight_ns, tags->bytes, tags->size);
	if (recording.observer)
		recording.observer->tick(thread, trace, tags);
}

static __attribute__((noinline)) void take_interpreted(struct stack_request request,
						       struct thread *thread,
						       struct stack_trace *trace, uint8_t flags)
{
	struct ringprof_saved_tags scratch_tags;

	request.scratch_tags = &scratch_tags;
	if (!stack_take(&request, trace)) {
		thread->accounted_ns += request.weight;
		if (!recording.observer)
			return;
		/* The interpreter deferred only the CPU sample. The observer still needs a stack
		 * now. */
		request.type = RECORD_WALL;
		request.tags = thread_tags_current(&thread->tags);
		stack_take(&request, trace);
		trace->flags |= flags;
		recording.observer->tick(thread, trace, request.tags);
		return;
	}
	trace->flags |= flags;
	write_sample(thread, trace, request.weight, request.tags);
}

static inline uint8_t flags_of_tick(const ucontext_t *context, uint64_t late_ns)
{
	if (own_time_is_interrupted(context))
		return RECORD_OWN;
	/* A late tick that arrives as signals are unblocked stands for time spent in other code. */
	return late_ns > LONGEST_TICK_NS && arch_was_changing_mask(context) ? RECORD_UNSAMPLED : 0;
}

HOT_CODE void sample_take(struct thread *thread, const ucontext_t *context,
			  struct sample_weight weight)
{
	uint64_t weight_ns = weight.total_ns;
	const struct tag_set *tags = thread_tags_current(&thread->tags);
	struct registers registers;
	struct stack_trace trace = {.frames = thread->recent_frames,
				    .capacity = recording.max_depth};

	/* At the default depth, all that a sample needs of the thread lies in one page. */
	if (trace.capacity > THREAD_RECENT_FRAMES)
		trace.frames = alloca(trace.capacity * sizeof *trace.frames);

	unwind_prefetch(thread->recent_frames, thread->recent_frame_count);
	writer_prefetch(&recording.writer, RECORD_CPU, thread->lane_rotation);
	registers_from_context(&registers, context);
	uint8_t flags =
		flags_of_tick(context, weight.late_ns) | (weight.is_kernel ? RECORD_KERNEL : 0);

	if (atomic_load_explicit(&stack_interpreter, memory_order_relaxed)) {
		/* Without a CPU profile, a sample that an interpreter deferred would be lost. */
		bool is_cpu = recording.profiles & SEGMENT_PROFILE_CPU;

		take_interpreted((struct stack_request){.type = is_cpu ? RECORD_CPU : RECORD_WALL,
							.weight = weight_ns,
							.thread = thread,
							.registers = &registers,
							.bounds = thread->stack,
							.context = context,
							.is_own_thread = true,
							.is_in_kernel = weight.is_kernel,
							.tags = tags},
				 thread, &trace, flags);
		return;
	}
	unwind_stack(recording.unwinder, &registers, thread->stack, &trace);
	thread->recent_frame_count = trace.frames == thread->recent_frames ? trace.count : 0;
	trace.flags |= flags;
	write_sample(thread, &trace, weight_ns, tags);
}

HOT_CODE void sample_on_timer(struct thread *thread, const ucontext_t *context, uint32_t overruns)
{
	uint64_t late_ns = overruns * recording.interval_ns;
	uint64_t weight_ns = thread->next_weight_ns + late_ns;
	bool is_kernel = recording.profiles & SEGMENT_PROFILE_CPU &&
			 cpu_mode_sample_is_kernel(&thread->mode, context, weight_ns);

	thread->next_weight_ns = recording.interval_ns;
	sample_take(thread, context, (struct sample_weight){weight_ns, late_ns, is_kernel});
}

void sample_learn_thread_root(const struct registers *caller, struct stack_bounds stack)
{
	struct stack_trace trace = {.frames = root_frames + 1, .capacity = MAX_ROOT_FRAMES};

	/* musl starts C11's threads from another function than the rest. */
	if (root_frame_count && caller->pc == root_pc)
		return;
	root_pc = caller->pc;
	unwind_stack(UNWINDER_EH_FRAME, caller, stack, &trace);
	root_frame_count = trace.flags ? 0 : trace.count;
}

struct stack_trace sample_unsampled_trace(const struct thread *thread)
{
	struct stack_trace trace = {.frames = root_frames, .flags = RECORD_UNSAMPLED};

	root_frames[0] = thread->start_frame;
	if (thread->start_frame)
		trace.count = 1 + (thread->is_first ? 0 : root_frame_count);
	return trace;
}

void sample_record_without_stack(struct thread *thread, uint64_t weight_ns, uint8_t flags)
{
	static const struct tag_set no_tags;
	/* A copy, since the lock's holder may be using the first of root_frames. */
	uint64_t frames[1 + MAX_ROOT_FRAMES] = {thread->start_frame};
	struct stack_trace trace = {.frames = frames, .flags = RECORD_UNSAMPLED | flags};

	memcpy(frames + 1, root_frames + 1, sizeof frames - sizeof *frames);
	if (thread->start_frame)
		trace.count = 1 + (thread->is_first ? 0 : root_frame_count);
	write_sample(thread, &trace, weight_ns, &no_tags);
}

void sample_record_remainder(struct thread *thread, uint64_t clock_ns)
{
	struct stack_trace trace = sample_unsampled_trace(thread);

	if (clock_ns <= thread->accounted_ns || recording.discards_ticks)
		return;
	/* Which of the thread's own tags were in force for that time is not known. */
	write_with_all_tags(thread, &trace, clock_ns - thread->accounted_ns, NULL);
}
