#include "collector/sampling/sample.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/tags/process_tags.h"
#include "shm/hot_path.h"

#include <alloca.h>
#include <sys/prctl.h>

#define THREAD_NAME_BYTES 16
#define MAX_ROOT_FRAMES 7
/* Timers fire on the kernel's tick, which is this long at most. */
#define LONGEST_TICK_NS (10 * NS_PER_MS)

/* What lies under every start routine, after a place for the routine itself. */
static uint64_t root_frames[1 + MAX_ROOT_FRAMES];
static uint32_t root_frame_count;

static size_t put_own_name(uint8_t *out)
{
	char name[THREAD_NAME_BYTES + 1] = "";

	raw_syscall(SYS_prctl, PR_GET_NAME, name);
	struct tag_header header = {TAG_THREAD_NAME, 0, (uint16_t)strlen(name)};
	memcpy(out, &header, sizeof header);
	memcpy(out + sizeof header, name, header.value_bytes);
	return sizeof header + header.value_bytes;
}

/* Out of line, so that the usual sample touches none of this stack. `own` may be NULL. */
static __attribute__((noinline)) void write_with_all_tags(struct thread *thread,
							  const struct stack_trace *trace,
							  uint64_t weight_ns,
							  const struct tag_set *own)
{
	uint8_t tags[2 * RINGPROF_TAGS_MAX_BYTES + sizeof(struct tag_header) + THREAD_NAME_BYTES];
	int copied = process_tags_copy(tags);

	if (copied < 0) { /* better lost than under the wrong tags */
		thread->booked_ns += weight_ns;
		writer_count(&recording.writer, COUNTER_DROPPED_RECORDS, 1);
		writer_count(&recording.writer, COUNTER_DROPPED_CPU_NS, weight_ns);
		return;
	}
	size_t size = (size_t)copied;
	if (own) {
		memcpy(tags + size, own->bytes, own->size);
		size += own->size;
	}
	if (recording.wants_thread_name && kernel_tid() == thread->tid)
		size += put_own_name(tags + size);
	recording_write(thread, trace, weight_ns, tags, size);
}

HOT_CODE void sample_take(struct thread *thread, const ucontext_t *context, uint32_t overruns)
{
	uint64_t late_ns = overruns * recording.interval_ns;
	uint64_t weight_ns = thread->next_weight_ns + late_ns;
	const struct tag_set *tags = thread_tags_current(&thread->tags);
	struct registers registers;
	struct stack_trace trace = {.frames = thread->recent_frames,
				    .capacity = recording.max_depth};

	/* At the default depth, all that a sample needs of the thread lies in one page. */
	if (trace.capacity > THREAD_RECENT_FRAMES)
		trace.frames = alloca(trace.capacity * sizeof *trace.frames);

	unwind_prefetch(thread->recent_frames, thread->recent_frame_count);
	thread->next_weight_ns = recording.interval_ns;
	registers_from_context(&registers, context);
	unwind_stack(recording.unwinder, &registers, thread->stack, &trace);
	thread->recent_frame_count = trace.frames == thread->recent_frames ? trace.count : 0;
	/* The signal was blocked until now, so the time went to other code than this. */
	if (late_ns > LONGEST_TICK_NS && arch_was_changing_mask(context))
		trace.flags |= RECORD_UNSAMPLED;

	if (recording.wants_thread_name || process_tags_exist())
		write_with_all_tags(thread, &trace, weight_ns, tags);
	else
		recording_write(thread, &trace, weight_ns, tags->bytes, tags->size);
}

void sample_learn_thread_root(const struct registers *caller, struct stack_bounds stack)
{
	struct stack_trace trace = {.frames = root_frames + 1, .capacity = MAX_ROOT_FRAMES};

	if (root_frame_count)
		return;
	unwind_stack(UNWINDER_EH_FRAME, caller, stack, &trace);
	root_frame_count = trace.flags ? 0 : trace.count;
}

void sample_book_remainder(struct thread *thread, uint64_t clock_ns)
{
	struct stack_trace trace = {.frames = root_frames, .flags = RECORD_UNSAMPLED};

	if (clock_ns <= thread->booked_ns)
		return;
	root_frames[0] = thread->start_frame;
	if (thread->start_frame)
		trace.count = 1 + (thread->is_first ? 0 : root_frame_count);
	/* Which of the thread's own tags were in force for that time is not known. */
	write_with_all_tags(thread, &trace, clock_ns - thread->booked_ns, NULL);
}
