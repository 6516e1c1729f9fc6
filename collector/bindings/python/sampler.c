/*
 * Each call to the eval function leaves an anchor on the C stack. The native frame that holds the
 * anchor gives way to the Python frames which that call runs, so no symbols are needed.
 */
#include "collector/bindings/python/sampler.h"
#include "collector/bindings/python/context.h"
#include "collector/bindings/python/lines.h"
#include "collector/bindings/python/names.h"
#include "collector/bindings/python/threads.h"

#include <pthread.h>

#if PYTHON_MINOR < 13
#define Py_IsFinalizing _Py_IsFinalizing
#endif

#define WITHOUT_GIL "[without the GIL]"
/* A reader is done in microseconds, unless its thread has been stopped. */
#define CLOSE_PATIENCE_MS 1000

struct splice {
	struct interpreter_sample *sample;
	uint32_t capacity;
	uint32_t next_native;
	uint32_t call_start; /* where the frames of the current eval call begin */
	uint32_t interpreter_module;
	bool is_full;
};

static _Atomic bool is_closed;
static _Atomic uint32_t readers_inside;

static uint32_t module_of(const void *function)
{
	return frame_module(binding.services->frame_at((uintptr_t)function));
}

/* Our wrapper of the allocator is no part of an allocation's stack. */
static uint32_t count_own_frames(const struct interpreter_sample *sample)
{
	return sample->type == RECORD_ALLOC && sample->native_count > 1 &&
	       frame_module(sample->native_frames[0]) == module_of(count_own_frames);
}

/* At the cost of the frame nearest to the root, if there is no room. */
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
static void end_call(struct splice *splice, uintptr_t anchor)
{
	struct interpreter_sample *sample = splice->sample;
	uint32_t at = splice->call_start;

	for (; splice->next_native < sample->native_count &&
	       sample->native_sps[splice->next_native + 1] <= anchor;
	     splice->next_native++) {
		uint64_t frame = sample->native_frames[splice->next_native];

		if (sample->wants_native && at < splice->capacity &&
		    frame_module(frame) != splice->interpreter_module)
			insert_frame(splice, at++, frame);
	}
	splice->call_start = sample->count;
}

/* Whether there is more under the first Python frame than what starts any process or thread. */
static bool has_native_caller(const struct splice *splice)
{
	const struct interpreter_sample *sample = splice->sample;

	for (uint32_t i = splice->next_native; i + 1 < sample->native_count; i++) {
		uint32_t module = frame_module(sample->native_frames[i]);

		/* Functions whose address no program is likely to take, and so to make its own. */
		if (module != splice->interpreter_module && module != module_of(lldiv) &&
		    module != module_of(pthread_getconcurrency))
			return true;
	}
	return false;
}

/* A handler's caches are cold. Asked for together, the misses overlap. */
static void prefetch_names(struct frame_walk walk, uint32_t count)
{
	struct python_frame frame;

	while (count-- > 0 && walk.next && frame_walk_step(&walk, &frame)) {
		names_prefetch(frame.code);
		lines_prefetch(&frame);
	}
}

/* False when the chain broke. */
static bool splice_python(struct splice *splice, struct frame_walk *walk)
{
	struct interpreter_sample *sample = splice->sample;

	if (sample->is_own_thread)
		prefetch_names(*walk, splice->capacity);
	/* Anchors and hidden frames take no room, and garbage may run in a circle. */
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

static enum interpreter_answer build_stack(struct interpreter_sample *sample, struct peek *peek,
					   const PyThreadState *state)
{
	uint32_t heap_depth = sample->type == RECORD_ALLOC ? binding.heap_depth : 0;
	struct splice splice = {
		.sample = sample,
		.capacity = heap_depth ? Py_MIN(heap_depth, sample->capacity) : sample->capacity,
		.next_native = count_own_frames(sample),
		.interpreter_module = module_of(_PyEval_EvalFrameDefault),
	};
	struct frame_walk walk;

	sample->count = 0;
	bool is_whole =
		frame_walk_begin(&walk, peek, state, sample) && splice_python(&splice, &walk);
	if (sample->count == 0)
		return INTERPRETER_NATIVE;

	if (splice.is_full && splice.call_start == 0) /* deep recursion must not cost the leaf */
		end_call(&splice, frame_walk_next_anchor(&walk));
	if (is_whole && !splice.is_full &&
	    !(sample->flags & (RECORD_TRUNCATED | RECORD_INCOMPLETE)) && has_native_caller(&splice))
		end_call(&splice, UINTPTR_MAX);
	sample->flags = splice.is_full ? RECORD_TRUNCATED : is_whole ? 0 : RECORD_INCOMPLETE;
	return INTERPRETER_ANSWERED;
}

/* The time stays in the total, but is charged to no function. */
static enum interpreter_answer mark_without_gil(struct interpreter_sample *sample)
{
	static const struct name_text text = {WITHOUT_GIL, sizeof WITHOUT_GIL - 1, "", 0, 0};
	static _Atomic uint32_t known_id;
	uint32_t id = known_id;

	if (!binding.services->name_is_current(id)) {
		id = binding.services->name_reserve();
		binding.services->name_define(id, &text);
		known_id = id;
	}
	sample->frames[0] = name_frame(id, 0);
	sample->count = 1;
	sample->flags = 0;
	return INTERPRETER_ANSWERED;
}

/* Those that C code set on the thread come first, so that the context's hide them. */
static void join_tags(struct interpreter_sample *sample, struct peek *peek,
		      const PyThreadState *state)
{
	static const struct tag_set none;
	const struct tag_set *own = sample->tags ? (const struct tag_set *)sample->tags : &none;
	const struct earlier_thread *earlier = threads_find_earlier(sample->tid);
	struct tag_set *joined = (struct tag_set *)sample->scratch_tags;
	size_t name_bytes =
		earlier && earlier->pthread == state->thread_id ? strlen(earlier->name) : 0;
	struct tag_header header = {TAG_TEXT, sizeof THREAD_NAME_TAG - 1, (uint16_t)name_bytes};
	uint8_t *end = joined->bytes + own->size;

	memmove(joined->bytes, own->bytes, own->size);
	if (name_bytes > 0 &&
	    own->size + sizeof header + header.key_bytes + name_bytes <= sizeof joined->bytes) {
		end = mempcpy(end, &header, sizeof header);
		end = mempcpy(end, THREAD_NAME_TAG, header.key_bytes);
		end = mempcpy(end, earlier->name, name_bytes);
	}
	joined->size = (uint64_t)(end - joined->bytes);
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
	if (binding.gil_only && sample->type != RECORD_ALLOC &&
	    !(is_python && threads_holds_gil(&thread)))
		return mark_without_gil(sample);
	return is_python ? build_stack(sample, &peek, thread.state) : INTERPRETER_NATIVE;
}

/* For a thread that runs no Python code, and while the interpreter is taken apart. */
static enum interpreter_answer keep_native_stack(struct interpreter_sample *sample)
{
	uint32_t own = binding.services ? count_own_frames(sample) : 0;
	uint32_t count = sample->native_count - own;

	if (!own)
		return INTERPRETER_NATIVE;
	sample->count = Py_MIN(count, sample->capacity);
	sample->flags |= count > sample->capacity ? RECORD_TRUNCATED : 0;
	memcpy(sample->frames, sample->native_frames + own, sample->count * sizeof *sample->frames);
	return INTERPRETER_ANSWERED;
}

static enum interpreter_answer add_python_frames(struct interpreter_sample *sample)
{
	enum interpreter_answer answer = INTERPRETER_NATIVE;

	/* Sequentially consistent: we see the flag, or sampler_close() sees us. */
	atomic_fetch_add(&readers_inside, 1);
	if (binding.services && !is_closed && !Py_IsFinalizing())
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
	if (binding.services) /* the program has started the interpreter anew */
		return true;

	const struct interpreter_services *services = ringprof_private_attach(&interpreter);
	if (!services)
		return false;
	names_watch_code();
	pthread_atfork(NULL, NULL, forget_readers);
	binding.services = services;
	return true;
}

void sampler_close(void)
{
	is_closed = true;
	for (int waited_ms = 0; readers_inside > 0 && waited_ms < CLOSE_PATIENCE_MS; waited_ms++)
		nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}
