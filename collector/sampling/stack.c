#include "collector/sampling/stack.h"
#include "collector/base/kernel.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/tags/assigned_tags.h"
#include "collector/tags/process_tags.h"
#include "shm/base/hot_path.h"

#include <alloca.h>
#include <sys/prctl.h>

HOT_DATA const struct interpreter *_Atomic stack_interpreter;

static void keep_native(const struct stack_trace *native, struct stack_trace *trace)
{
	trace->count = native->count < trace->capacity ? native->count : trace->capacity;
	trace->flags = native->flags | (native->count > trace->count ? RECORD_TRUNCATED : 0);
	memcpy(trace->frames, native->frames, trace->count * sizeof *trace->frames);
}

struct interpreted {
	struct interpreter_sample sample; /* first: unwind_native() gets from it to the rest */
	const struct stack_request *request;
	struct stack_trace native;
	uint32_t room;
};

/* Removes the binding's frames, as the unwinder removes the collector's. A removed frame's part of
 * the stack is added to its callee's. */
static void leave_out_binding(struct stack_trace *native)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < native->count; i++) {
		if (own_time_is_bindings_frame(native->frames[i]))
			continue;
		native->frames[kept] = native->frames[i];
		native->sps[kept++] = native->sps[i];
	}
	native->sps[kept] = native->sps[native->count];
	native->count = kept;
}

static void unwind_native(struct interpreter_sample *sample, uint32_t depth)
{
	struct interpreted *whole = (struct interpreted *)sample;
	const struct stack_request *request = whole->request;
	struct stack_trace *native = &whole->native;

	native->capacity = depth < whole->room ? depth : whole->room;
	if (request->registers)
		unwind_stack(recording.unwinder, request->registers, request->bounds, native);
	if (!(native->flags & RECORD_TRUNCATED))
		native->sps[native->count] = native->count ? native->sps[native->count - 1] : 0;
	leave_out_binding(native);
	sample->native_count = native->count;
	sample->flags = native->flags;
}

static bool take_with(const struct interpreter *interpreter, struct stack_request *request,
		      struct stack_trace *trace)
{
	/* Some interpreters spend several native frames on each of their own. */
	uint32_t room =
		2 * trace->capacity < SEGMENT_MAX_DEPTH ? 2 * trace->capacity : SEGMENT_MAX_DEPTH;
	const struct thread *thread = request->thread;
	struct interpreted whole = {.request = request,
				    .native = {.frames = alloca(room * sizeof(uint64_t)),
					       .sps = alloca((room + 1) * sizeof(uint64_t))},
				    .room = room};
	struct interpreter_sample *sample = &whole.sample;

	*sample = (struct interpreter_sample){
		.type = request->type,
		.weight = request->weight,
		.context = request->context,
		.is_own_thread = request->is_own_thread,
		.is_in_kernel = request->is_in_kernel,
		.tid = thread->tid,
		.pthread = thread->pthread,
		.stack_low = thread->stack.low,
		.stack_high = thread->stack.high,
		.signal_stack = thread_signal_stack_range(thread),
		.thread_word = thread->interpreter_word,
		.native_frames = whole.native.frames,
		.native_sps = whole.native.sps,
		.wants_native = recording.wants_native_frames,
		.unwind = unwind_native,
		.frames = trace->frames,
		.capacity = trace->capacity,
		.tags = (const struct ringprof_saved_tags *)request->tags,
		.scratch_tags = request->scratch_tags,
	};
	if (!interpreter->unwinds_on_demand)
		unwind_native(sample, room);

	int saved_errno = errno;
	enum interpreter_answer answer = interpreter->add_frames(sample);
	errno = saved_errno;

	request->tags = (const struct tag_set *)sample->tags;
	request->is_provisional = sample->is_provisional;
	trace->count = sample->count;
	trace->flags = sample->flags;
	if (answer == INTERPRETER_ANSWERED)
		return true;
	if (whole.native.capacity < room)
		unwind_native(sample, room);
	keep_native(&whole.native, trace);
	return answer != INTERPRETER_DEFERRED || request->type != RECORD_CPU;
}

/* The binding may be attached before the first start, when modules have no numbers yet. */
void stack_find_binding(void)
{
	const struct interpreter *interpreter = atomic_load(&stack_interpreter);

	if (interpreter && recording_is_open())
		own_time_add_binding((uintptr_t)interpreter->add_frames);
}

bool stack_take(struct stack_request *request, struct stack_trace *trace)
{
	/* Acquire: all that the binding set up. Partner: ringprof_private_attach(). */
	const struct interpreter *interpreter =
		atomic_load_explicit(&stack_interpreter, memory_order_acquire);

	if (interpreter)
		return take_with(interpreter, request, trace);
	trace->count = 0;
	trace->flags = 0;
	if (request->registers)
		unwind_stack(recording.unwinder, request->registers, request->bounds, trace);
	return true;
}

static size_t put_name(uint8_t *out, const char *name)
{
	struct tag_header header = {TAG_THREAD_NAME, 0, (uint16_t)strlen(name)};

	memcpy(out, &header, sizeof header);
	memcpy(out + sizeof header, name, header.value_bytes);
	return sizeof header + header.value_bytes;
}

static size_t put_own_name(uint8_t *out)
{
	char name[STACK_THREAD_NAME_BYTES + 1] = "";

	raw_syscall(SYS_prctl, PR_GET_NAME, name);
	return put_name(out, name);
}

int stack_join_named_tags(uint32_t tid, const char name[STACK_THREAD_NAME_BYTES],
			  const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES])
{
	int copied = process_tags_copy(out);

	if (copied < 0)
		return -EAGAIN;
	size_t size = (size_t)copied;
	/* Before the thread's tags, so that an interpreter's name for it wins. */
	if (recording.wants_thread_name && kernel_tid() == tid)
		size += put_own_name(out + size);
	else if (name[0])
		size += put_name(out + size, name);
	copied = own ? assigned_tags_copy(tid, out + size)
		     : assigned_tags_copy_name(tid, out + size);
	if (copied < 0)
		return -EAGAIN;
	size += (size_t)copied;
	if (own) {
		memcpy(out + size, own->bytes, own->size);
		size += own->size;
		span_slots_add_sample(recording_span_slots(), own->bytes, own->size, 0);
	}
	return (int)size;
}

int stack_join_tags(uint32_t tid, const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES])
{
	static const char no_name[STACK_THREAD_NAME_BYTES];

	return stack_join_named_tags(tid, no_name, own, out);
}
