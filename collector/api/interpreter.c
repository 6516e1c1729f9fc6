/* What the collector does for a language binding. */
#include "collector/interpreter.h"
#include "collector/base/kernel.h"
#include "collector/control/launch.h"
#include "collector/control/notice.h"
#include "collector/control/sibling.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"
#include "collector/unwind/memory_view.h"

static uint32_t name_reserve(void)
{
	return recording_is_open() ? names_reserve(&recording.names) : 0;
}

static void name_define(uint32_t id, const struct name_text *text)
{
	if (!recording_enter())
		return;
	names_define(&recording.names, &recording.writer, id, text);
	recording_leave();
}

static bool name_is_current(uint32_t id)
{
	return names_is_current(&recording.names, id);
}

static void write_deferred(const struct interpreter_sample *sample)
{
	static _Atomic uint32_t turns;
	uint32_t rotation = atomic_fetch_add_explicit(&turns, 1, memory_order_relaxed);
	uint8_t tags[STACK_MAX_TAG_BYTES];

	if (!recording_enter())
		return;

	int tag_bytes = stack_join_tags(sample->tid, (const struct tag_set *)sample->tags, tags);
	struct writer_record record = {
		.type = RECORD_CPU,
		.flags = sample->flags,
		.frame_count = (uint16_t)sample->count,
		.tag_bytes = (uint16_t)tag_bytes,
		.tid = sample->tid,
		.time_ns = kernel_wall_time_ns(),
		.weight = sample->weight,
		.frames = sample->frames,
		.tags = tags,
	};
	if (tag_bytes < 0)
		writer_count_drop(&recording.writer, &record);
	else
		writer_append(&recording.writer, &record, &rotation);
	recording_leave();
}

static void register_thread(void)
{
	struct thread *thread = self_register();

	if (thread && stack_interpreter->frees_signal_stacks)
		thread_impose_signal_stack(thread, NULL);
}

static void set_thread_word(void *word)
{
	struct thread *thread = self_register();

	if (thread)
		thread->interpreter_word = word;
}

static uint32_t profiles(void)
{
	return recording_is_open() ? recording.profiles : 0;
}

static const char *ring_folder(void)
{
	return recording_is_open() ? sibling_folder() : NULL;
}

const struct interpreter_services *ringprof_private_attach(const struct interpreter *interpreter)
{
	static const struct interpreter_services services = {
		.name_reserve = name_reserve,
		.name_define = name_define,
		.name_is_current = name_is_current,
		.copy = view_copy,
		.frame_at = unwind_frame_at,
		.write = write_deferred,
		.register_thread = register_thread,
		.set_thread_word = set_thread_word,
		.profiles = profiles,
		.ring_folder = ring_folder,
	};
	const struct interpreter *earlier = NULL;

	if (interpreter->abi != INTERPRETER_ABI) {
		error_set_fixed(-EPROTO, "this binding is of another release than the collector in "
					 "the process, which is " RINGPROF_VERSION);
		return NULL;
	}
	if (!launch_once()) {
		error_set_fixed(-ECANCELED, "ringprof is turned off");
		return NULL;
	}
	if (!atomic_compare_exchange_strong(&stack_interpreter, &earlier, interpreter) &&
	    earlier != interpreter) {
		error_set_fixed(-EBUSY, "another interpreter in this process is being profiled");
		return NULL;
	}
	return &services;
}

void ringprof_private_notice(const char *text)
{
	launch_once();
	notice_say(text);
}
