/*
 * Each call to the eval function leaves an anchor on the C stack (see frames.h). We replace the
 * native frame that contains the anchor by the Python frames that the call runs, so no symbols are
 * needed.
 */
#include "collector/bindings/python/sampler.h"
#include "collector/bindings/python/context.h"
#include "collector/bindings/python/greenlets.h"
#include "collector/bindings/python/lines.h"
#include "collector/bindings/python/names.h"
#include "collector/bindings/python/native_walk.h"
#include "collector/bindings/python/threads.h"

#include <pthread.h>

#if PYTHON_MINOR < 13
#define Py_IsFinalizing _Py_IsFinalizing
#endif

#define PUBLISHES_CALLS_EARLY (PYTHON_MINOR == 11 || PYTHON_MINOR == 12)
#define WITHOUT_GIL "[without the GIL]"
/* A reader is done in microseconds, unless its thread has been stopped. */
#define CLOSE_TIMEOUT_MS 1000

struct splice {
	struct interpreter_sample *sample;
	uint32_t capacity;
	uint32_t call_start; /* where the frames of the current eval call begin */
	struct native_walk native;
	bool is_full;
};

static struct {
	_Atomic bool gil_only;
	_Atomic uint32_t heap_depth;
} sampling_options;

static _Atomic bool is_closed;
static _Atomic uint32_t readers_inside;

/* Returns 1 if the leaf is our allocator wrapper, which does not belong in an allocation's stack,
 * and otherwise 0. */
static uint32_t count_own_frames(const struct interpreter_sample *sample)
{
	return sample->type == RECORD_ALLOC && sample->native_count > 1 &&
	       frame_module(sample->native_frames[0]) == module_of(count_own_frames);
}

/* If the stack is full, this drops the frame nearest to the root. */
static void insert_frame(struct splice *splice, uint32_t at, uint64_t frame)
{
	struct interpreter_sample *sample = splice->sample;

	splice->is_full |= sample->count == splice->capacity;
	if (at == splice->capacity)
		return;
	sample->count += sample->count < splice->capacity;
	for (uint32_t i = sample->count - 1; i > at; i--)
		sample->frames[i] = sample->frames[i - 1];
	sample->frames[at] = frame;
}

/* The interpreter's own frames are left out: most only pass a call on, and they would take the self
 * time of every Python function. */
static void insert_natives(struct splice *splice, struct native_range range)
{
	struct interpreter_sample *sample = splice->sample;
	uint32_t at = splice->call_start;

	for (uint32_t i = range.first; i < range.end && at < splice->capacity; i++)
		if (frame_module(sample->native_frames[i]) != splice->native.interpreter_module)
			insert_frame(splice, at++, sample->native_frames[i]);
}

static void end_call(struct splice *splice, uintptr_t anchor)
{
	if (splice->sample->wants_native && anchor)
		insert_natives(splice, native_walk_to_anchor(&splice->native, anchor));
	splice->call_start = splice->sample->count;
}

/* The CPU's caches are cold in a handler. Prefetching for all frames at once makes the misses
 * overlap. */
static void prefetch_names(struct frame_walk walk, uint32_t count)
{
	struct python_frame frame;

	while (count-- > 0 && walk.next && frame_walk_step(&walk, &frame)) {
		names_prefetch(frame.code);
		lines_prefetch(&frame);
	}
}

/* Adds the Python frames, with the native ones between them. Returns false if the frame chain is
 * broken. */
static bool splice_python(struct splice *splice, struct frame_walk *walk)
{
	struct interpreter_sample *sample = splice->sample;

	if (sample->is_own_thread)
		prefetch_names(*walk, splice->capacity);
	/* Bound the steps: entry frames and hidden frames take no room, and garbage links may form
	 * a loop. */
	for (uint32_t steps = 0; walk->next && !splice->is_full; steps++) {
		struct python_frame frame;
		uint32_t id;

		if (steps > 4 * splice->capacity || !frame_walk_step(walk, &frame) ||
		    (frame.code && !names_look_up(frame.code, &id)))
			return false;

		uint32_t line = frame.code ? lines_find(walk->peek, &frame, id) : LINE_HIDDEN;
		if (line != LINE_HIDDEN)
			insert_frame(splice, sample->count, name_frame(id, line));
		if (frame.anchor && sample->count > 0)
			end_call(splice, frame.anchor);
	}
	return true;
}

/* For a sample in the first instructions of an eval call, before it has linked its frames. Its time
 * is charged to the caller. */
static bool splice_callers(struct splice *splice, struct frame_walk *walk)
{
	struct interpreter_sample *sample = splice->sample;
	const uint64_t *sps = sample->native_sps;

	if (sample->native_count == 0 || walk->cframe < sps[0] || walk->cframe >= sps[1])
		return false;
	if (frame_walk_skip_call(walk, native_walk_skip_call(&splice->native)) &&
	    splice_python(splice, walk))
		return true;
	if (sample->count == 0)
		sample->unwind(sample, SEGMENT_MAX_DEPTH);
	return false;
}

/* Whether the thread is in greenlet's own code, and that has not called back into Python. It may
 * then be half way through a switch. When greenlet allocates, it has not touched the stack yet, but
 * from Python 3.12 on it may already have unlinked the anchors from the chain. */
static bool may_be_switching(const struct interpreter_sample *sample, struct frame_walk walk)
{
	uint32_t own = greenlets_find_frame(sample, 0);

	if (own == sample->native_count)
		return false;

	uintptr_t anchor = frame_walk_next_anchor(&walk);
	if (sample->type == RECORD_ALLOC)
		return anchor == 0;
	return !native_walk_call_fits(anchor, sample->native_sps[0], sample->native_sps[own]);
}

static enum interpreter_answer build_stack(struct interpreter_sample *sample, struct peek *peek,
					   const PyThreadState *state)
{
	uint32_t heap_depth = sample->type == RECORD_ALLOC ? sampling_options.heap_depth : 0;
	struct splice splice = {
		.sample = sample,
		.capacity = heap_depth ? Py_MIN(heap_depth, sample->capacity) : sample->capacity,
	};
	struct frame_walk walk;

	sample->count = 0;
	if (!frame_walk_begin(&walk, peek, state, sample) || may_be_switching(sample, walk))
		return INTERPRETER_NATIVE;
	native_walk_begin(&splice.native, sample, peek, state, count_own_frames(sample));

	struct frame_walk from_leaf = walk;
	bool is_whole = splice_python(&splice, &walk);
	if (sample->count == 0 && PUBLISHES_CALLS_EARLY && sample->context) {
		walk = from_leaf;
		is_whole = splice_callers(&splice, &walk);
	}
	if (sample->count == 0)
		return INTERPRETER_NATIVE;

	/* Keep the native leaf despite deep recursion. */
	if (splice.is_full && splice.call_start == 0)
		end_call(&splice, frame_walk_next_anchor(&walk));
	if (is_whole && !splice.is_full && sample->wants_native) {
		splice.call_start = sample->count;
		insert_natives(&splice, native_walk_to_root(&splice.native));
	}
	sample->flags = splice.is_full ? RECORD_TRUNCATED : is_whole ? 0 : RECORD_INCOMPLETE;
	return INTERPRETER_ANSWERED;
}

/* `known_id` keeps the name's id from one sample to the next. */
static uint64_t marker_frame(const char *name, _Atomic uint32_t *known_id)
{
	uint32_t id = *known_id;

	if (!collector->name_is_current(id)) {
		id = collector->name_reserve();
		collector->name_define(id, &(struct name_text){name, strlen(name), "", 0, 0});
		*known_id = id;
	}
	return name_frame(id, 0);
}

/* The time stays in the total, but is charged to no function. */
static enum interpreter_answer mark_without_gil(struct interpreter_sample *sample)
{
	static _Atomic uint32_t known_id;

	sample->frames[0] = marker_frame(WITHOUT_GIL, &known_id);
	sample->count = 1;
	sample->flags = 0;
	return INTERPRETER_ANSWERED;
}

/* Adds the context's tags after those that C code set on the thread, so that the context's override
 * them. */
static void join_tags(struct interpreter_sample *sample, struct peek *peek,
		      const PyThreadState *state)
{
	static const struct tag_set none;
	const struct tag_set *own = sample->tags ? (const struct tag_set *)sample->tags : &none;
	struct tag_set *joined = (struct tag_set *)sample->scratch_tags;

	memmove(joined->bytes, own->bytes, own->size);
	joined->size = own->size;
	context_append_tags(peek, state, joined);
	sample->tags = sample->scratch_tags;
}

static enum interpreter_answer read_thread(struct interpreter_sample *sample)
{
	struct python_thread thread;
	struct peek peek;
	bool is_python = threads_find(sample, &thread);

	peek.is_own_thread = sample->is_own_thread;
	peek.window_start = 0;
	if (is_python)
		join_tags(sample, &peek, thread.state);
	if (sampling_options.gil_only && sample->type != RECORD_ALLOC &&
	    !(is_python && threads_holds_gil(&thread)))
		return mark_without_gil(sample);
	return is_python ? build_stack(sample, &peek, thread.state) : INTERPRETER_NATIVE;
}

/* For a thread that runs no Python code, and for all threads while the interpreter is
 * finalizing. */
static enum interpreter_answer keep_native_stack(struct interpreter_sample *sample)
{
	static _Atomic uint32_t marker_id;
	uint32_t first = count_own_frames(sample);
	uint32_t last = greenlets_find_frame(sample, first);
	bool is_in_greenlet = last < sample->native_count;
	uint32_t count = last + is_in_greenlet - first;

	if (first == 0 && !is_in_greenlet)
		return INTERPRETER_NATIVE;
	if (is_in_greenlet)
		sample->flags = 0;
	sample->count = Py_MIN(count, sample->capacity);
	memcpy(sample->frames, sample->native_frames + first,
	       sample->count * sizeof *sample->frames);
	if (count + is_in_greenlet > sample->capacity)
		sample->flags |= RECORD_TRUNCATED;
	else if (is_in_greenlet)
		sample->frames[sample->count++] = marker_frame(GREENLET_MARKER, &marker_id);
	return INTERPRETER_ANSWERED;
}

static enum interpreter_answer add_python_frames(struct interpreter_sample *sample)
{
	enum interpreter_answer answer = INTERPRETER_NATIVE;

	if (!collector)
		return answer;
	/* Sequentially consistent: either we see is_closed, or sampler_close() sees our count. */
	atomic_fetch_add(&readers_inside, 1);
	if (!is_closed && !Py_IsFinalizing())
		answer = read_thread(sample);
	atomic_fetch_sub(&readers_inside, 1);
	return answer == INTERPRETER_NATIVE ? keep_native_stack(sample) : answer;
}

static void forget_readers(void)
{
	readers_inside = 0;
}

bool sampler_attach(void)
{
	static const struct interpreter interpreter = {.abi = INTERPRETER_ABI,
						       .add_frames = add_python_frames};

	is_closed = false;
	if (collector) /* the program has started the interpreter anew */
		return true;

	const struct interpreter_services *services = ringprof_private_attach(&interpreter);
	if (!services)
		return false;
	names_watch_code();
	pthread_atfork(NULL, NULL, forget_readers);
	collector = services;
	return true;
}

void sampler_set_options(bool gil_only, uint32_t heap_depth)
{
	sampling_options.gil_only = gil_only;
	sampling_options.heap_depth = heap_depth;
}

void sampler_close(void)
{
	is_closed = true;
	for (int waited_ms = 0; readers_inside > 0 && waited_ms < CLOSE_TIMEOUT_MS; waited_ms++)
		nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}
